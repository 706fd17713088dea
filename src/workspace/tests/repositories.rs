//! The kinds of checkout that a job may be sent to.

use super::*;

const EDIT: &str = "echo job >> a.txt; echo new > new.txt";
const COMMIT: &str = "git add -A; git commit -qm job; git fsck --no-dangling";

#[test]
fn outside_git() {
    Rig::new("echo a > a.txt").round_trip(EDIT);
}

#[test]
fn an_empty_folder() {
    Rig::new("").round_trip(EDIT);
}

#[test]
fn a_repository_with_no_commit() {
    Rig::new("git init -q; echo a > a.txt").round_trip(&format!("{EDIT}; {COMMIT}"));
}

#[test]
fn the_copy_has_the_users_history_index_and_branch() {
    let rig = Rig::new(&format!(
        "{DIRTY} git stash -q; git stash apply -q; git add notes.txt; git gc -q"
    ));
    let look = "git status --short --branch; git log --oneline";
    assert_eq!(sh(&rig.prepare("look"), look), rig.user(look));
    rig.round_trip(&format!("{EDIT}; {COMMIT}; git checkout -qb other"));
}

#[test]
fn a_detached_head() {
    Rig::new(&format!("{DIRTY} git checkout -q --detach")).round_trip(&format!("{EDIT}; {COMMIT}"));
}

#[test]
fn the_middle_of_a_merge() {
    let rig = Rig::new(&format!(
        "{DIRTY} git commit -qam edit; git checkout -qb side; echo side > a.txt; git commit -qam side
         git checkout -q main; echo main > a.txt; git commit -qam main; ! git merge -q side"
    ));
    rig.round_trip(&format!(
        "echo both > a.txt; {COMMIT}; git rev-parse HEAD^2"
    ));
}

#[test]
fn a_linked_worktree() {
    let rig = Rig::within(
        &format!("mkdir main; cd main; {DIRTY} git worktree add -q ../linked"),
        "linked",
    );
    rig.round_trip(&format!(
        "{EDIT}; {COMMIT}; test $(git branch --show-current) = linked"
    ));
}

#[test]
fn shallow_sparse_partial_and_borrowing_clones() {
    let clones = [
        "git clone -q --depth 1 file://$PWD/origin clone",
        "git clone -q --sparse origin clone; git -C clone sparse-checkout set --sparse-index",
        "git clone -q --filter=blob:none file://$PWD/origin clone",
        "git clone -q --shared origin clone",
        "git clone -q origin clone; git -C clone update-index --split-index",
    ];
    for clone in clones {
        let origin = format!(
            "mkdir origin; cd origin; {DIRTY} git commit -qam second; git config uploadpack.allowFilter true; cd .."
        );
        let rig = Rig::within(&format!("{origin}; {clone}"), "clone");
        rig.round_trip(&format!(
            "test -z \"$(git status --short)\"; {EDIT}; {COMMIT}; git cat-file -e HEAD:src/lib.txt"
        ));
    }
}

#[test]
fn a_sha256_repository() {
    let rig = Rig::new(&format!(
        "{} git gc -q",
        DIRTY.replace("init", "init --object-format=sha256")
    ));
    rig.round_trip(&format!("{EDIT}; {COMMIT}"));
}

#[test]
fn a_subfolder_sees_the_repository_and_changes_only_itself() {
    let rig = Rig::within(DIRTY, "src");
    rig.round_trip(&format!("cat ../a.txt > copied; {COMMIT}"));
    let changes = rig.hold(
        "job",
        "echo job >> ../b.txt; echo job >> lib.txt; mkdir ../hollow",
    );
    assert_eq!(changes.uncaptured, ["b.txt"]);
    rig.apply("job");
    assert_eq!(
        rig.user("cat ../b.txt lib.txt; test ! -e ../hollow"),
        "b\nedit\ncode\njob"
    );
    rig.in_place("in place", "echo user >> ../b.txt; rm lib.txt");
    assert_eq!(rig.changed("in place"), ["src/lib.txt"]);
}

#[test]
fn an_ignored_folder_is_a_checkout_of_its_own() {
    let rig = Rig::within(DIRTY, "node_modules/dep");
    assert_eq!(rig.checkout.root, rig.cwd);
    rig.round_trip(EDIT);
}

#[test]
fn submodules_and_nested_repositories() {
    let rig = Rig::within(
        &format!(
            "mkdir lib top; cd lib; {DIRTY} cd ../top; {DIRTY}
             git -c protocol.file.allow=always submodule add -q ../lib sub; git commit -qm sub; echo dirty >> sub/b.txt
             git init -q nested; echo n > nested/outer-rules-stop.log"
        ),
        "top",
    );
    let changes = rig.round_trip(&format!(
        "echo job >> nested/outer-rules-stop.log; git submodule status; cd sub; {EDIT}; {COMMIT}
         test $(git rev-parse --show-toplevel) = $PWD"
    ));
    assert_eq!(changes.files, 3);
}

#[test]
fn filtered_files_such_as_those_of_lfs_are_taken_as_they_are_on_disk() {
    let rig = Rig::new(&format!(
        "{DIRTY} git config filter.lfs.clean sha256sum; git config filter.lfs.required true
         echo '*.bin filter=lfs -text' > .gitattributes; echo content > big.bin; git add -A; git commit -qm lfs"
    ));
    rig.round_trip("grep -q content big.bin; echo more >> big.bin");
}

#[test]
fn tracked_files_count_even_where_a_rule_ignores_them() {
    let rig = Rig::new(&format!(
        "{DIRTY} echo x > kept.log; echo x > node_modules/patched.js; echo local > .git/info/exclude; echo x > local"
    ));
    let script = "for file in kept.log node_modules/patched.js local; do echo job >> $file; done";
    rig.hold("before", script);
    assert_eq!(rig.changed("before"), [""; 0]);
    rig.user("git add -f kept.log node_modules/patched.js");
    rig.hold("after", script);
    assert_eq!(
        rig.changed("after"),
        ["kept.log", "node_modules/patched.js"]
    );
}

#[test]
fn the_users_locks_are_neither_taken_nor_waited_for() {
    let rig = Rig::new(&format!(
        "{DIRTY} touch .git/index.lock .git/HEAD.lock .git/refs/heads/main.lock"
    ));
    rig.round_trip(&format!("{EDIT}; {COMMIT}"));
}

#[test]
fn a_whole_home_is_refused() {
    let rig = Rig::new("");
    for folder in [std::env::home_dir().unwrap(), "/".into()] {
        let refusal = explain(
            rig.workspace
                .place(&mut Order::example("job", &folder))
                .unwrap_err(),
        );
        assert!(refusal.error.contains("whole home"), "{refusal}");
    }
}
