//! What outlasts a clean-up.

use super::*;
use crate::base::error::Code;
use crate::base::now_ms;

#[test]
fn held_changes_outlast_a_restart_a_clean_up_and_the_users_gc() {
    let mut rig = Rig::new(&format!("{DIRTY} git gc -q"));
    let old = rig.hold("old", "echo old > old").result.unwrap();
    let cutoff = now_ms() + 1;
    rig.hold("job", "sed -i s/^20$/job/ a.txt; chmod 600 b.txt");
    let patch = rig.patch("job");
    rig.user("git checkout -q --orphan fresh; git rm -rqf --cached .; git branch -qD main; git reflog expire --expire=now --all; git gc -q --prune=now");
    rig.workspace.prune_copies(i64::MAX).unwrap();
    rig.checkout.prune(cutoff).unwrap();
    rig.restart();
    assert_eq!(
        explain(rig.checkout.apply("old").unwrap_err()).code,
        Code::NotFound
    );
    assert!(
        rig.checkout
            .store
            .git()
            .args(["cat-file", "-e", &old.files])
            .run()
            .is_err()
    );
    assert_eq!(rig.patch("job"), patch);
    rig.apply("job");
    assert_eq!(rig.user("grep [a-z] a.txt; stat -c %a b.txt"), "job\n600");
    rig.round_trip("echo more >> a.txt");
}

#[test]
fn a_store_goes_with_its_last_job_and_comes_back_with_the_next() {
    let rig = Rig::new(DIRTY);
    rig.hold("job", "echo x > x");
    assert_eq!(
        rig.workspace.roots().unwrap(),
        std::slice::from_ref(&rig.cwd)
    );
    rig.checkout.prune(i64::MAX).unwrap();
    assert_eq!(fs::read_dir(rig.top.join("stores")).unwrap().count(), 0);
    rig.round_trip("echo y > y");
}

#[test]
fn packs_are_joined_and_nothing_is_lost() {
    let rig = Rig::new(&format!("{DIRTY} git gc -q"));
    for n in 0..50 {
        rig.in_place(&format!("job {n}"), &format!("echo {n} > f{n}"));
    }
    rig.checkout.tidy("job 49").unwrap();
    assert!(
        fs::read_dir(rig.checkout.store.path.join("objects/pack"))
            .unwrap()
            .count()
            < 20
    );
    rig.undo("job 0");
    assert_eq!(rig.changed("job 25"), ["f25"]);
}

#[test]
fn equal_imports_do_not_get_in_each_others_way_even_after_a_crash() {
    let rig = Rig::new("");
    rig.hold("job", "echo 1 > f");
    let store = &rig.checkout.store;
    let import = |content: String| {
        let [id] = store
            .import(|import| {
                import.blob(content.as_bytes())?;
                Ok(import.ask_id()?)
            })
            .unwrap();
        id
    };
    for round in 0..10 {
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| import(format!("round {round}")));
            }
        });
    }

    let packs = store.path.join("objects/pack");
    sh(&packs, "rm *");
    let id = import("cut short".into());
    sh(
        &packs,
        "for pack in *.pack; do touch ${pack%pack}keep; done; rm *.pack *.idx",
    );
    assert_eq!(import("cut short".into()), id);
}

#[test]
fn the_copies_of_a_deleted_profile_are_deleted() {
    let rig = Rig::new("");
    let copies = rig.top.join("shared");
    let open = |name| Workspace::of_profile(&rig.top.join(name), &copies).unwrap();
    open("kept");
    open("deleted");
    assert_eq!(fs::read_dir(&copies).unwrap().count(), 4);
    fs::remove_dir(rig.top.join("deleted")).unwrap();
    let workspace = open("kept");
    assert_eq!(
        fs::read_dir(&copies).unwrap().count(),
        4,
        "no job waits for that"
    );
    workspace.sweep().unwrap();
    assert_eq!(fs::read_dir(&copies).unwrap().count(), 2);
}
