//! What comes back from a job, and how it is taken out again.

use super::*;
use crate::workspace::disk::Tree;
use crate::workspace::landing::Planned;

const AWKWARD: &str = r#"
    mv a.txt renamed.txt; rm b.txt; chmod +x src/lib.txt; chmod 600 notes.txt
    ln -s src/lib.txt link; ln -s /nowhere/at/all absolute
    printf '\0\1\377' > binary; : > empty; printf 'no newline' > bare
    printf 'one\r\ntwo\r\n' > crlf.txt; printf 'mixed\r\nends\n$Id$\n' > mixed.txt
    echo x > 'with space'; echo x > 中文.txt; echo x > $'new\nline'; echo x > $'bad\xff\xfe'
    echo x > '"quoted\'; echo x > ./-dash; echo x > ':(glob)*'; echo x > 'git~1'
    rm file; mkdir -p file/now; echo x > file/now/folder
    rm -r folder; echo x > folder
    rm was-link; echo x > was-link; rm was-file; ln -s bare was-file
    mkdir -p hollow/deep; rmdir vacant; mkdir -m 700 private; echo x > private/key; chmod 640 private/key
"#;

fn awkward_rig() -> Rig {
    Rig::new(&format!(
        "{DIRTY}
        echo x > file; mkdir -p folder/sub vacant; echo y > folder/sub/inner; ln -s a.txt was-link; echo z > was-file
        git config core.autocrlf true; printf '* text eol=crlf ident\\n' > .gitattributes"
    ))
}

#[test]
fn every_kind_of_change_comes_back_byte_for_byte() {
    let changes = awkward_rig().round_trip(AWKWARD);
    assert_eq!(changes.uncaptured, [""; 0]);
}

#[test]
fn every_kind_of_change_in_place_can_be_undone_and_redone() {
    let rig = awkward_rig();
    let before = rig.contents();
    rig.in_place("job", AWKWARD);
    let after = rig.contents();
    rig.undo("job");
    assert_eq!(rig.contents(), before);
    rig.apply("job");
    assert_eq!(rig.contents(), after);
}

#[test]
fn git_apply_takes_the_patch() {
    let rig = Rig::new(DIRTY);
    let script = r"mv a.txt c.txt; echo 31 >> c.txt; printf '\0\1' > bin; printf 'caf\351\n' > 中文; rm notes.txt";
    let changes = rig.hold("job", script);
    assert_eq!((changes.files, changes.added, changes.removed), (4, 2, 1));
    assert!(
        changes
            .paths
            .contains(&rig.cwd.join("a.txt").display().to_string())
    );
    fs::write(rig.top.join("patch"), rig.patch("job")).unwrap();
    rig.user("git apply ../patch");
    assert_eq!(rig.contents(), contents(&changes.copy.unwrap().root));
    let mut narrowed = rig.checkout.diff("job", b"notes.txt", true).unwrap();
    assert_eq!(narrowed.file_count, 1);
    assert_eq!(
        narrowed.read(narrowed.patch_bytes - 7, 100).unwrap(),
        b"-notes\n"
    );
}

#[test]
fn the_users_edits_are_not_in_the_diff_and_survive_landing_and_undo() {
    let rig = Rig::new(DIRTY);
    let copy = rig.prepare("job");
    rig.user("sed -i s/^2$/user/ a.txt; echo mine > mine.txt");
    sh(&copy, "sed -i s/^20$/job/ a.txt");
    assert_eq!(rig.changed("job"), ["a.txt"]);
    rig.hold("job", "");
    assert!(!rig.patch("job").contains_str("user"));
    rig.apply("job");
    assert_eq!(
        rig.user("grep [a-z] a.txt; sed -i s/^29$/later/ a.txt"),
        "user\njob"
    );
    rig.undo("job");
    assert_eq!(
        rig.user("grep [a-z] a.txt; cat mine.txt"),
        "user\nlater\nmine"
    );
}

#[test]
fn an_undo_leaves_a_change_that_the_user_had_made_too() {
    let rig = Rig::new(DIRTY);
    rig.hold("job", "umask 077; echo same > same.txt; echo x > x.txt");
    rig.user("umask 077; echo same > same.txt");
    let before = rig.contents();
    rig.apply("job");
    rig.undo("job");
    assert_eq!(rig.contents(), before);
}

#[test]
fn a_conflict_with_the_user_writes_nothing() {
    let cases = [
        (
            "sed -i s/^2$/job/ a.txt",
            "sed -i s/^2$/user/ a.txt",
            "a.txt",
        ),
        ("echo job > new", "echo user > new", "new"),
        (
            "echo job > new",
            "echo new >> .gitignore; echo user > new",
            "new",
        ),
        ("echo job > new", "mkdir new; echo user > new/file", "new"),
        ("echo job > new", "mkfifo new", "new"),
        (
            "mkdir new; echo job > new/file",
            "echo user > new",
            "new/file",
        ),
        ("rm b.txt", "echo user >> b.txt", "b.txt"),
        ("echo job >> b.txt", "rm b.txt", "b.txt"),
        ("rm -r src; echo job > src", "echo user > src/x.log", "src"),
    ];
    for (job, user, path) in cases {
        let rig = Rig::new(DIRTY);
        rig.hold("job", &format!("{job}; echo other > other.txt"));
        rig.user(user);
        let before = rig.contents();
        let changes = rig.checkout.apply("job").unwrap();
        assert_eq!(
            (changes.state, changes.conflicts),
            (State::Held, vec![path.into()]),
            "{job}"
        );
        assert_eq!(rig.contents(), before, "{job}");
    }
}

#[test]
fn an_undo_that_conflicts_writes_nothing() {
    let rig = Rig::new(DIRTY);
    rig.in_place("job", "echo job > new; echo job >> a.txt");
    rig.user("echo user >> new");
    let before = rig.contents();
    let changes = rig.checkout.undo("job").unwrap();
    assert_eq!(
        (changes.state, changes.conflicts),
        (State::Applied, vec!["new".into()])
    );
    assert_eq!(rig.contents(), before);
}

#[test]
fn both_writes_are_safe_to_repeat() {
    let rig = Rig::new(DIRTY);
    rig.hold("job", "echo job >> a.txt");
    rig.apply("job");
    rig.user("sed -i s/job/reworded/ a.txt");
    rig.apply("job");
    assert_eq!(
        rig.user("tail -n1 a.txt; sed -i s/reworded/job/ a.txt"),
        "reworded"
    );
    rig.undo("job");
    rig.user("echo job >> a.txt");
    rig.undo("job");
    assert_eq!(rig.user("tail -n2 a.txt"), "30\njob");
}

#[test]
fn a_clean_in_place_can_be_undone_and_no_secret_is_shown() {
    let rig = Rig::new(DIRTY);
    let mut before = rig.contents();
    let changes = rig.in_place("job", "git checkout -- . && git clean -fdxq");
    assert_eq!(rig.changed("job"), ["b.txt", "notes.txt"]);
    assert_eq!(changes.uncaptured, ["node_modules"]);
    rig.undo("job");
    before.retain(|path, _| !path.starts_with("node_modules"));
    assert_eq!(rig.contents(), before);
}

#[test]
fn a_log_that_has_grown_does_not_block_an_undo() {
    let rig = Rig::new(&format!(
        "{DIRTY} echo 1 > app.log; head -c 2000000 /dev/zero > big.log"
    ));
    rig.in_place(
        "job",
        "echo 2 >> app.log; echo job >> a.txt; echo small > big.log",
    );
    rig.user("echo 3 >> app.log");
    assert_eq!(rig.undo("job").uncaptured, ["app.log", "big.log"]);
    assert_eq!(
        rig.user("cat app.log big.log; tail -n1 a.txt"),
        "1\n2\n3\nsmall\n30"
    );
}

#[test]
fn editing_the_ignore_rules_neither_shows_nor_deletes_anything() {
    let rig = Rig::new(DIRTY);
    let script = "echo notes.txt > .gitignore; echo MORE=2 >> .env";
    let changes = rig.hold("isolated", script);
    assert_eq!(changes.uncaptured, [".env"]);
    assert_eq!(rig.changed("isolated"), [".gitignore"]);
    rig.in_place("in place", script);
    assert_eq!(rig.changed("in place"), [".gitignore"]);
    // The next job goes by the new rules.
    rig.hold("next", "echo x >> .env; echo x >> notes.txt");
    assert_eq!(rig.changed("next"), [".env"]);
}

#[test]
fn what_cannot_come_back_is_named() {
    let rig = Rig::new(DIRTY);
    let changes = rig.hold(
        "job",
        "echo 2 > .env; echo x > new.log; echo patched > node_modules/dep/index.js; mkfifo pipe
         git init -q inner; echo x > inner/file",
    );
    assert_eq!(
        changes.uncaptured,
        [".env", "inner/.git", "new.log", "node_modules", "pipe"]
    );
    rig.apply("job");
    assert_eq!(
        rig.user("cat .env inner/file; ls -A inner"),
        "SECRET=1\nx\nfile"
    );
}

#[test]
fn a_crash_after_any_step_is_rolled_back_or_finished() {
    let mut rig = awkward_rig();
    let before = rig.contents();
    let after = contents(&rig.hold("job", AWKWARD).copy.unwrap().root);
    let tree = Tree::open(&rig.cwd).unwrap();
    let crash_after = |rig: &Rig, steps: usize| {
        let ledger = rig.checkout.ledger("job").unwrap();
        let (base, result) = ledger.ends().unwrap();
        let Planned::Clean(mut plan) = rig.checkout.plan(&tree, &ledger, &base, &result).unwrap()
        else {
            panic!("a conflict");
        };
        rig.checkout.stage(&tree, &mut plan).unwrap();
        for at in (0..plan.journal.steps.len()).take(steps) {
            assert!(plan.journal.take_step(&tree, at).unwrap());
        }
        plan.journal.steps.len()
    };
    for steps in 0.. {
        let all = crash_after(&rig, steps);
        rig.restart();
        assert_eq!(rig.contents(), before, "after {steps} steps");
        if steps == all {
            break;
        }
    }
    crash_after(&rig, usize::MAX);
    let mut ledger = rig.checkout.ledger("job").unwrap();
    ledger.landings = 1;
    rig.checkout.save(&mut ledger).unwrap();
    rig.restart();
    assert_eq!(rig.contents(), after);
}

#[test]
fn a_file_written_between_the_merge_and_the_step_is_kept() {
    let mut rig = Rig::new(DIRTY);
    rig.hold("job", "echo job >> a.txt; rm b.txt; echo job > new");
    let ledger = rig.checkout.ledger("job").unwrap();
    let (base, result) = ledger.ends().unwrap();
    let tree = Tree::open(&rig.cwd).unwrap();
    let planned = rig.checkout.plan(&tree, &ledger, &base, &result);
    let Planned::Clean(mut plan) = planned.unwrap() else {
        panic!("a conflict");
    };
    rig.checkout.stage(&tree, &mut plan).unwrap();
    assert!(!rig.user("git status --short").contains("rice"));
    rig.user("for file in a.txt b.txt new; do echo user > $file; done");
    for at in 0..3 {
        assert!(!plan.journal.take_step(&tree, at).unwrap());
    }
    rig.restart();
    assert_eq!(rig.user("cat a.txt b.txt new"), "user\nuser\nuser");
}
