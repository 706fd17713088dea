//! Random trees, job edits and user edits, against a merge that is worked out here line by line.

use super::*;
use crate::testing::seeded;
use proptest::prelude::*;
use std::os::unix::fs::{PermissionsExt, symlink};

const PATHS: [&[u8]; 8] = [
    b"a",
    b"a/x",
    b"a/y z",
    b"b",
    b"b/c/d",
    b"b/c",
    b"e\xff\n",
    "文".as_bytes(),
];
/// A text has this many parts, far enough apart to merge.
const PARTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Text([u8; PARTS]),
    Binary(u8),
    Link(u8),
}

/// Whether it is executable, and what it holds.
type Files = BTreeMap<&'static [u8], (bool, Content)>;

#[derive(Clone, Debug)]
enum Edit {
    Write(Content),
    ChangePart(usize, u8),
    Chmod,
    Delete,
}

fn edits(most: usize) -> impl Strategy<Value = Vec<(&'static [u8], Edit)>> {
    let edit = prop_oneof![
        4 => Just(Edit::Write(Content::Text([0; PARTS]))),
        1 => (0..3u8).prop_map(|n| Edit::Write(Content::Binary(n))),
        1 => (0..3u8).prop_map(|n| Edit::Write(Content::Link(n))),
        8 => (0..PARTS, 1..4u8).prop_map(|(part, n)| Edit::ChangePart(part, n)),
        1 => Just(Edit::Chmod),
        2 => Just(Edit::Delete),
    ];
    prop::collection::vec((prop::sample::select(&PATHS[..]), edit), 1..most)
}

fn overlap(a: &[u8], b: &[u8]) -> bool {
    use crate::workspace::disk::is_within;
    is_within(a, b) || is_within(b, a)
}

fn edited(mut files: Files, edits: &[(&'static [u8], Edit)]) -> Files {
    for (path, edit) in edits {
        match (edit, files.get_mut(path)) {
            (Edit::ChangePart(part, n), Some((_, Content::Text(parts)))) => parts[*part] = *n,
            (Edit::Chmod, Some((is_program, Content::Text(_)))) => *is_program ^= true,
            (Edit::Delete, _) => files.retain(|other, _| other != path),
            (Edit::Write(content), _) => {
                files.retain(|other, _| !overlap(other, path));
                files.insert(path, (false, content.clone()));
            }
            _ => {}
        }
    }
    files
}

/// Replaces what `root` holds. No two paths share a line, so git sees no renames.
fn write(root: &Path, files: &Files) {
    sh(root, "find . -mindepth 1 -delete");
    for (path, (is_program, content)) in files {
        let file = root.join(path.to_path().unwrap());
        let name = hex::encode(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let part =
            |(part, n)| format!("{name} {part} is {n}\r\n{name} {part} a\n{name} {part} b\n");
        let bytes: String = match content {
            Content::Text(parts) => parts.iter().enumerate().map(part).collect(),
            Content::Binary(n) => format!("\0{name}{n}"),
            Content::Link(n) => {
                symlink(format!("{name}{n}"), file).unwrap();
                continue;
            }
        };
        fs::write(&file, bytes).unwrap();
        fs::set_permissions(
            file,
            PermissionsExt::from_mode(if *is_program { 0o755 } else { 0o644 }),
        )
        .unwrap();
    }
}

fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base {
        return Some(theirs);
    }
    (theirs == base || theirs == ours).then_some(ours)
}

/// `None` is a conflict.
fn merged(base: &Files, ours: &Files, theirs: &Files) -> Option<Files> {
    let mut files = Files::new();
    for path in PATHS {
        let sides = (base.get(path), ours.get(path), theirs.get(path));
        if let Some(file) = pick(sides.0, sides.1, sides.2) {
            files.extend(file.map(|file| (path, file.clone())));
            continue;
        }
        let (base, ours, theirs) = (sides.0?, sides.1?, sides.2?);
        let content = match (&base.1, &ours.1, &theirs.1) {
            (Content::Text(base), Content::Text(ours), Content::Text(theirs)) => {
                let parts: Option<Vec<u8>> = (0..PARTS)
                    .map(|at| pick(base[at], ours[at], theirs[at]))
                    .collect();
                Content::Text(parts?.try_into().ok()?)
            }
            (_, Content::Link(_), _) | (_, _, Content::Link(_)) => return None,
            (base, ours, theirs) => pick(base, ours, theirs)?.clone(),
        };
        files.insert(path, (pick(base.0, ours.0, theirs.0)?, content));
    }
    let clashes = |a: &&[u8]| files.keys().any(|b| a != b && overlap(a, b));
    (!files.keys().any(clashes)).then_some(files)
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn applying_is_a_three_way_merge_or_nothing_and_an_undo_restores_every_byte(
        start in edits(30),
        by_job in edits(10),
        by_user in edits(8),
    ) {
        let base = edited(Files::new(), &start);
        let theirs = edited(base.clone(), &by_job);
        let ours = edited(base.clone(), &by_user);
        let rig = Rig::new("mkdir ../expected");
        write(&rig.cwd, &base);
        write(&rig.prepare("job"), &theirs);
        rig.hold("job", "");
        write(&rig.cwd, &ours);
        let before = rig.contents();

        let changes = rig.checkout.apply("job").unwrap();
        let expected = merged(&base, &ours, &theirs);
        prop_assert_eq!(changes.state == State::Applied, expected.is_some());
        if let Some(expected) = expected {
            write(&rig.top.join("expected"), &expected);
            prop_assert_eq!(rig.contents(), contents(&rig.top.join("expected")));
            rig.undo("job");
        }
        prop_assert_eq!(rig.contents(), before);
    }
}
