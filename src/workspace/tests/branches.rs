//! A job's changes as a branch.

use super::*;
use crate::base::error::Code;

#[test]
fn a_branch_has_one_commit_with_only_the_jobs_changes() {
    let rig = Rig::new(&format!("{DIRTY} sed -i s/^2$/user/ a.txt; git add b.txt"));
    rig.hold(
        "job",
        "sed -i s/^20$/job/ a.txt; rm -r src; mkdir new; echo x > new/x; echo job >> notes.txt",
    );
    let look = "git status --short --branch; git rev-parse HEAD";
    let before = (rig.contents(), rig.user(look));
    for _ in 0..2 {
        let changes = rig
            .checkout
            .branch("job", "fix/it", "Fix it", &rig.reach)
            .unwrap();
        assert_eq!(
            (changes.state, changes.branch),
            (State::Held, Some("fix/it".into()))
        );
    }
    assert_eq!((rig.contents(), rig.user(look)), before);
    fs::remove_dir_all(rig.top.join("stores")).unwrap();
    assert_eq!(
        rig.user("git fsck; git log --format=%s --name-status main..fix/it; git show fix/it:a.txt fix/it:notes.txt | grep [a-z]"),
        "Fix it\n\nM\ta.txt\nA\tnew/x\nA\tnotes.txt\nD\tsrc/lib.txt\njob\nnotes\njob"
    );
}

#[test]
fn a_commit_has_gits_line_ends() {
    let rig = Rig::new(&format!(
        "{DIRTY} git config core.autocrlf true; rm a.txt; git checkout a.txt"
    ));
    rig.hold("job", r"printf 'job\r\n' | tee new >> a.txt");
    rig.checkout
        .branch("job", "job", "Job", &rig.reach)
        .unwrap();
    assert_eq!(
        rig.user("git diff --numstat main job; git cat-file -s job:new"),
        "1\t0\ta.txt\n1\t0\tnew\n4"
    );
}

#[test]
fn a_repository_with_no_commit_gets_a_first_one() {
    let rig = Rig::new("git init -q -b main");
    rig.hold("job", "echo x > x");
    assert!(
        rig.checkout
            .branch("job", "main", "Job", &rig.reach)
            .is_err()
    );
    rig.checkout
        .branch("job", "job", "Job", &rig.reach)
        .unwrap();
    assert_eq!(rig.user("git show job:x"), "x");
}

#[test]
fn what_cannot_be_a_branch_is_refused() {
    let rig = Rig::new(&format!(
        "{DIRTY} echo '*.bin filter=lfs' > .gitattributes; git init -q nested"
    ));
    let refusal = |job, name| {
        explain(
            rig.checkout
                .branch(job, name, "Job", &rig.reach)
                .unwrap_err(),
        )
        .code
    };
    rig.hold("plain", "echo x > x");
    rig.hold("lfs", "echo x > x.bin");
    rig.hold("nested", "echo x > nested/x");
    assert_eq!(refusal("plain", "main"), Code::Conflict);
    for (job, name) in [
        ("plain", "a..b"),
        ("plain", "-f"),
        ("plain", ""),
        ("lfs", "b"),
        ("nested", "b"),
    ] {
        assert_eq!(refusal(job, name), Code::InvalidArgument, "{job} {name}");
    }
    assert_eq!(rig.user("git branch"), "* main");
}
