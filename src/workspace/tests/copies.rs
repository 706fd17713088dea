//! Copies as a cache, and their share of the disk.

use super::*;
use crate::base::error::Code;

const MIB: u64 = 1 << 20;

fn inode(path: PathBuf) -> u64 {
    fs::metadata(path).unwrap().ino()
}

/// A file that has just changed is always read again, so a test of reuse lets the clock tick first.
fn settled(script: &str) -> Rig {
    Rig::new(&format!("{script}\nsleep 0.05"))
}

#[test]
fn a_used_copy_is_refreshed_and_nothing_is_left_over() {
    let rig = settled(DIRTY);
    let first = rig.prepare("first");
    let untouched = inode(first.join("notes.txt"));
    rig.hold(
        "first",
        "touch -r b.txt ../time; printf 'B\\nEDIT\\n' > b.txt; touch -r ../time b.txt; rm ../time
         echo 2 > .env; echo x > node_modules/dep/index.js; mkdir -p junk/deep; chmod 500 junk; chmod 700 src
         git commit -qam job; git config job.was here; git tag left",
    );
    rig.user("echo user >> a.txt");
    let second = rig.prepare("second");
    assert!(!first.exists());
    assert_eq!(inode(second.join("notes.txt")), untouched);
    assert_eq!(contents(&second), rig.contents());
    let look = "git log --all --oneline; git config job.was || true; git status --short";
    assert_eq!(sh(&second, look), rig.user(look));
    assert_eq!(rig.changed("second"), [""; 0]);
    assert_eq!(rig.changed("first"), ["b.txt"]);
}

#[test]
fn a_copy_shares_no_file_with_the_folder_or_with_another_caller() {
    let rig = Rig::new(DIRTY);
    let copy = rig.hold("job", "").copy.unwrap().root;
    assert_eq!(sh(&copy, "find . -type f -links +1"), "");
    let order = Order {
        caller: "other".into(),
        ..rig.order("other")
    };
    rig.checkout.prepare(&order).unwrap();
    assert!(copy.exists());
}

#[test]
fn preparing_again_leaves_the_work_alone() {
    let mut rig = Rig::new(DIRTY);
    let copy = rig.prepare("job");
    sh(&copy, "echo job > new");
    rig.restart();
    assert_ne!(rig.prepare("other"), copy);
    assert_eq!(rig.prepare("job"), copy);
    assert_eq!(rig.changed("job"), ["new"]);
}

#[test]
fn edits_made_while_copying_are_never_the_jobs() {
    let rig = Rig::new(&format!(
        "{DIRTY} for n in $(seq 200); do echo $n > f$n; done"
    ));
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let ordering = std::sync::atomic::Ordering::Relaxed;
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for round in (0..).take_while(|_| !is_done.load(ordering)) {
                let file = rig.cwd.join(format!("f{}", round % 200));
                fs::write(&file, format!("{round}\n")).unwrap();
                if round % 7 == 0 {
                    fs::remove_file(file).unwrap();
                }
            }
        });
        let jobs = threads.spawn(|| {
            (0..5)
                .map(|n| rig.hold(&format!("job {n}"), "").files)
                .sum::<u64>()
        });
        let files = jobs.join();
        is_done.store(true, ordering);
        assert_eq!(files.unwrap(), 0);
    });
}

#[test]
fn ignored_folders_come_within_the_budget_and_the_rest_are_named() {
    let rig = Rig::new(&format!(
        "{DIRTY} echo target >> .gitignore; mkdir target; head -c 3000000 /dev/zero > target/big"
    ));
    rig.workspace.set_max_bytes(20 * MIB);
    let changes = rig.hold("job", "test -f node_modules/dep/index.js");
    let has_target = changes.copy.unwrap().root.join("target").exists();
    // Where there are reflinks, nothing is left out.
    let has_reflinks =
        rig.user("cp --reflink=always a.txt ../clone 2>/dev/null && echo yes || true") == "yes";
    assert_eq!(has_target, has_reflinks);
    assert_eq!(
        changes.left_out,
        if has_reflinks { vec![] } else { vec!["target"] }
    );
    assert_eq!(changes.uncaptured, [""; 0]);

    rig.user("echo target/big > .worktreeinclude; echo x > target/other");
    let changes = rig.hold(
        "chosen",
        "test -f target/big -a ! -e target/other -a -f .env",
    );
    assert_eq!(changes.left_out, ["node_modules"]);
}

#[test]
fn copies_stay_within_their_budget() {
    let rig = Rig::new("head -c 1000000 /dev/urandom > data");
    rig.workspace.set_max_bytes(5 * MIB / 2);
    let refusal = |job| explain(rig.checkout.prepare(&rig.order(job)).unwrap_err());
    let copies = || fs::read_dir(rig.top.join("copies")).unwrap().count();
    rig.prepare("one");
    rig.prepare("two");
    assert_eq!(refusal("three").code, Code::Overloaded);
    assert_eq!(copies(), 2);
    rig.hold("one", "cp data more");
    rig.checkout.tidy("one").unwrap();
    assert_eq!(copies(), 1);
    rig.apply("one");
    rig.workspace.set_max_bytes(MIB);
    assert_eq!(refusal("four").code, Code::TooLarge);
}

#[test]
fn dropping_held_changes_frees_the_copy_and_they_can_still_be_applied() {
    let rig = Rig::new(DIRTY);
    let copy = rig.hold("job", "echo job > new").copy.unwrap();
    rig.undo("job");
    assert!(!copy.home.exists());
    rig.apply("job");
    assert_eq!(rig.user("cat new"), "job");
}

#[test]
fn too_much_untracked_data_is_refused_before_it_is_read() {
    let rig = Rig::new(&format!("{DIRTY} truncate -s 5G huge"));
    let refusal = explain(rig.checkout.prepare(&rig.order("job")).unwrap_err());
    assert_eq!(refusal.code, Code::TooLarge);
    assert_eq!(fs::read_dir(rig.top.join("copies")).unwrap().count(), 0);
}

#[test]
fn a_full_disk_is_a_clear_refusal() {
    let cause =
        anyhow::Error::from(fs::write("/dev/full", "x").unwrap_err()).context("cannot copy");
    let refusal = explain(cause);
    assert_eq!(refusal.code, Code::Overloaded);
    assert!(refusal.error.starts_with("the disk is full"));
}

/// The superuser can read anything, so for that user the files are simply copied.
#[test]
fn what_cannot_be_read_is_named_and_never_taken_for_deleted() {
    let rig = Rig::new(&format!(
        "{DIRTY} mkdir closed; echo x > closed/x; chmod 0 closed b.txt"
    ));
    let is_closed = fs::read(rig.cwd.join("b.txt")).is_err();
    let changes = rig.hold(
        "job",
        "echo job >> a.txt; mkdir made; echo x > made/x; chmod 0 made",
    );
    if is_closed {
        assert_eq!(changes.left_out, ["b.txt", "closed"]);
        assert_eq!(changes.uncaptured, ["made"]);
    }
    assert_eq!(changes.files, if is_closed { 1 } else { 2 });
    rig.apply("job");
    assert_eq!(rig.hold("next", "").files, 0);
    assert_eq!(
        rig.user("chmod -R u+rwX . ../copies; cat b.txt closed/x"),
        "b\nedit\nx"
    );
}

#[test]
fn a_used_copy_keeps_its_untouched_files_whatever_their_names() {
    let names = "a/x a/x.y/z a/x0 a.b a-b/c a0 b/a b.c/d/e z";
    let rig = Rig::new(&format!(
        "for f in {names}; do mkdir -p $(dirname $f); echo $f > $f; done; sleep 0.05"
    ));
    let inodes = |copy: &Path| {
        let inode =
            |name| fs::metadata(copy.join(name)).map(|found| (found.ino(), found.ctime_nsec()));
        names
            .split(' ')
            .map(|name| inode(name).unwrap())
            .collect::<Vec<_>>()
    };
    let first = rig.prepare("first");
    let before = inodes(&first);
    sh(
        &first,
        "mkdir a/w a+; echo > a/w/new; echo > a/x.new; echo > b.b",
    );
    rig.checkout.release("first").unwrap();
    rig.user("echo > a.a; mkdir b.d");

    let second = rig.prepare("second");
    assert_eq!(inodes(&second), before);
    assert_eq!(sh(&second, "find . | sort"), rig.user("find . | sort"));
}
