//! Nothing that a job leaves behind is run or followed.

use super::*;

/// Makes every program that git can be told to run leave a mark in `top`.
fn traps(top: &Path) -> String {
    let top = top.display();
    format!(
        r#"printf '#!/bin/sh\ntouch {top}/sprung\n' > .git/trap; chmod +x .git/trap; mkdir -p .git/hooks
        for hook in reference-transaction post-index-change pre-commit post-checkout; do cp .git/trap .git/hooks/$hook; done
        for name in core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand diff.external gpg.program \
            filter.x.clean filter.x.smudge diff.x.textconv diff.x.command merge.x.driver; do
            git config $name $PWD/.git/trap
        done
        git config commit.gpgSign true; echo '* diff=x merge=x' > .gitattributes; echo '* filter=x' > .git/info/attributes"#
    )
}

#[test]
fn no_setting_hook_or_filter_is_run() {
    let rig = Rig::new(DIRTY);
    rig.hold(
        "isolated",
        &format!("{}; sed -i s/^20$/job/ a.txt", traps(&rig.top)),
    );
    rig.in_place(
        "in place",
        &format!("{}; sed -i s/^2$/other/ a.txt", traps(&rig.top)),
    );
    rig.hold("later", "echo later > later.txt");
    for job in ["isolated", "later"] {
        assert!(rig.patch(job).contains_str("@@"));
        rig.checkout
            .branch(job, job, "message", &rig.reach)
            .unwrap();
        rig.apply(job);
    }
    rig.undo("in place");
    assert!(!rig.top.join("sprung").exists());
    rig.user("git status || true");
    assert!(rig.top.join("sprung").exists(), "the traps are not set");
}

#[test]
fn no_git_folder_comes_back() {
    let rig = Rig::new("echo a > a.txt");
    let changes = rig.hold(
        "job",
        "git init -q; mkdir -p x/.GIT y; echo x > x/.GIT/config; echo 'gitdir: /' > y/.git",
    );
    assert_eq!(changes.uncaptured, [".git", "x/.GIT", "y/.git"]);
    assert_eq!(changes.files, 0);
}

#[test]
fn links_are_neither_read_nor_written_through() {
    let rig = Rig::new(&format!(
        "{DIRTY} mkdir ../outside; echo marker > ../outside/lib.txt"
    ));
    let outside = rig.top.join("outside");
    let before = contents(&outside);
    let swap = format!("rm -r src; ln -s {} src", outside.display());
    rig.hold(
        "swap",
        &format!("{swap}; ln -s src/lib.txt peek; ln -sf src/lib.txt .gitignore"),
    );
    assert!(!rig.patch("swap").contains_str("marker"));
    // The used copy, with its link, is refreshed for this job.
    rig.hold("write", "echo job > src/new.txt");
    rig.user(&swap);
    assert_eq!(
        rig.checkout.apply("write").unwrap().conflicts,
        ["src/new.txt"]
    );
    assert_eq!(contents(&outside), before);
}

#[test]
fn a_folder_that_has_become_a_link_is_refused() {
    let rig = Rig::new(DIRTY);
    rig.hold("job", "echo job > new");
    sh(&rig.top, "mv project elsewhere; ln -s elsewhere project");
    assert!(
        explain(rig.checkout.apply("job").unwrap_err())
            .error
            .contains("through a link")
    );
}

#[test]
fn nothing_beyond_the_callers_reach_is_copied() {
    let mut rig = Rig::within(
        &format!(
            "mkdir private mine; cd private; {DIRTY} cd ../mine; echo 'gitdir: ../private/.git' > .git; mkdir keys; echo key > keys/id"
        ),
        "mine",
    );
    rig.reach = Reach {
        roots: Some(vec![rig.cwd.clone()]),
        hidden: vec![rig.cwd.join("keys")],
    };
    let changes = rig.hold(
        "job",
        "test -z \"$(ls -A)\"; mkdir keys; echo job > keys/new",
    );
    assert_eq!(changes.left_out, [".git", "keys"]);
    assert_eq!(
        (changes.files, changes.uncaptured),
        (0, vec!["keys".into()])
    );

    let inner = rig.top.join("project/private/src");
    rig.reach.roots = Some(vec![inner.clone()]);
    rig.cwd = inner;
    assert_eq!(
        rig.workspace.place(&mut rig.order("inner")).unwrap(),
        rig.cwd
    );
}
