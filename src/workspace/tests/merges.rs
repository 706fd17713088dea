//! The merge queue, and follow-ups.

use super::*;
use crate::domain::changes::Turn;

fn turn(rig: &Rig, job: &str) -> Turn {
    rig.checkout.catch_up(job).unwrap().0
}

#[test]
fn other_jobs_changes_come_into_the_copy_and_the_users_do_not() {
    let rig = Rig::new(DIRTY);
    rig.work(
        "first",
        "sed -i s/^2$/first/ a.txt; echo x > first.gen; mv src/lib.txt src/moved.txt",
    );
    let second = rig.work(
        "second",
        "sed -i s/^20$/second/ a.txt; echo '*.gen' >> .gitignore; echo more >> src/lib.txt",
    );
    rig.user("echo user > user.txt");
    assert_eq!(turn(&rig, "first"), Turn::Ready);
    rig.apply("first");
    assert_eq!(turn(&rig, "second"), Turn::Merged);
    assert_eq!(turn(&rig, "second"), Turn::Ready);
    let look = "grep [a-z] a.txt; cat first.gen src/*";
    let seen = sh(
        &second.copy.unwrap().root,
        &format!("test ! -e user.txt; {look}"),
    );
    assert_eq!(seen, "first\nsecond\nx\ncode\nmore");
    rig.hold("second", "");
    assert_eq!(
        rig.changed("second"),
        [".gitignore", "a.txt", "src/moved.txt"]
    );
    rig.apply("second");
    assert_eq!(rig.user(look), seen);
    rig.undo("second");
    assert_eq!(rig.user(look), "first\nx\ncode");
}

#[test]
fn a_conflict_goes_back_to_the_copy_and_markers_never_land() {
    let rig = Rig::new(DIRTY);
    rig.work("first", "sed -i s/^2$/first/ a.txt");
    rig.work("second", "sed -i s/^2$/second/ a.txt");
    rig.apply("first");
    assert_eq!(turn(&rig, "second"), Turn::Conflict);
    rig.work("second", "grep -q '^<<<<<<<' a.txt");
    assert_eq!(turn(&rig, "second"), Turn::Conflict);
    assert_eq!(rig.checkout.apply("second").unwrap().conflicts, ["a.txt"]);
    rig.work("second", "sed -i '/^[<=>]/d' a.txt");
    assert_eq!(turn(&rig, "second"), Turn::Ready);
    rig.apply("second");
    assert_eq!(rig.user("head -n4 a.txt"), "1\nfirst\nsecond\n3");
}

#[test]
fn what_is_written_after_the_capture_does_not_land() {
    let rig = Rig::new(DIRTY);
    let copy = rig.work("job", "echo job > new").copy.unwrap().root;
    sh(&copy, "echo check > report; echo check >> new");
    assert_eq!(turn(&rig, "job"), Turn::Ready);
    rig.apply("job");
    assert_eq!(rig.user("test ! -e report; cat new"), "job");
}

#[test]
fn a_follow_up_has_the_same_path_its_held_changes_and_the_folders_present_state() {
    let rig = Rig::new(DIRTY);
    let follow = |job: &str, earlier: &str| {
        let order = Order {
            session: "first".into(),
            follows: Some(earlier.into()),
            ..rig.order(job)
        };
        rig.checkout.prepare(&order).unwrap()
    };
    let first = rig.hold(
        "first",
        "sed -i s/^20$/first/ a.txt; echo key > key; chmod 600 key",
    );
    rig.prepare("takes the copy");
    rig.user("sed -i s/^2$/user/ a.txt");
    assert_eq!(follow("second", "first").copy, first.copy);
    rig.hold(
        "second",
        "test \"$(grep -c [a-z] a.txt) $(stat -c %a key)\" = '2 600'; echo second > new",
    );
    assert_eq!(rig.changed("second"), ["a.txt", "key", "new"]);

    rig.user("sed -i s/^20$/clash/ a.txt");
    assert_eq!(follow("third", "second").conflicts, ["a.txt"]);
    rig.hold("third", "sed -i '/^[<=>]/d' a.txt");
    rig.apply("third");
    assert_eq!(rig.user("grep [a-z] a.txt"), "user\nclash\nfirst");

    rig.undo("third");
    assert_eq!(
        contents(&follow("fourth", "third").copy.unwrap().root),
        rig.contents()
    );
}

#[test]
fn a_job_in_place_says_when_another_landed_meanwhile() {
    let rig = Rig::new(DIRTY);
    assert!(!rig.in_place("alone", "echo x > x").shared);
    rig.hold("other", "echo y > y");
    rig.checkout.begin(&rig.order("job")).unwrap();
    rig.apply("other");
    assert!(rig.in_place("job", "echo z > z").shared);
}

#[test]
fn a_delegated_job_lands_in_the_copy_that_it_was_sent_to() {
    let rig = Rig::new(DIRTY);
    let mut order = rig.order("child");
    order.cwd = rig.prepare("parent");
    order.reach.hidden.push(rig.top.join("copies"));
    let root = rig.workspace.place(&mut order).unwrap();
    let inner = rig.workspace.checkout(&root);
    let copy = inner.prepare(&order).unwrap().copy.unwrap();
    sh(&copy.cwd, "git log > log");
    inner.capture("child", false).unwrap();
    inner.apply("child").unwrap();
    assert_eq!(rig.changed("parent"), ["log"]);
}

#[test]
fn a_job_in_a_subfolder_never_changes_what_others_landed_outside_it() {
    let rig = Rig::within(&format!("{DIRTY} seq 50 > src/moves.txt"), "src");
    rig.work("inner", "echo inner >> lib.txt; echo inner >> moves.txt");
    let outer = Order::example("outer", &rig.checkout.root);
    let copy = rig.checkout.prepare(&outer).unwrap().copy.unwrap();
    sh(
        &copy.root,
        "echo outer >> a.txt; mv src/moves.txt moved.txt",
    );
    rig.checkout.capture("outer", false).unwrap();
    rig.apply("outer");
    let (turn, changes) = rig.checkout.catch_up("inner").unwrap();
    assert_eq!(
        (turn, changes.conflicts),
        (Turn::Conflict, vec!["moved.txt".into()])
    );
    assert_eq!(
        rig.hold("inner", "grep -q outer ../a.txt").uncaptured,
        [""; 0]
    );
    assert_eq!(rig.changed("inner"), ["src/lib.txt"]);
    rig.apply("inner");
    assert_eq!(
        rig.user("tail -qn1 ../a.txt ../moved.txt lib.txt"),
        "outer\n50\ninner"
    );
}
