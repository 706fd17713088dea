//! The layers of `docs/architecture.md`, enforced on the source.

use crate::testing::in_checkout;
use std::path::{Path, PathBuf};

/// A folder imports only from the rows before its own.
const ROWS: [&[&str]; 11] = [
    &["base"],
    &["domain"],
    &["store", "host", "workspace"],
    &["actors"],
    &["service"],
    &["tools"],
    &["mcp"],
    &["http", "local"],
    &["server"],
    &["demo"],
    &["cli"],
];

/// What a folder must not name, although it lies before it or outside the crate.
const UNKNOWN_TO: [(&str, &[&str]); 7] = [
    (
        "domain",
        &[
            "tokio",
            "actix",
            "std::fs",
            "std::process",
            "now_ms",
            "Instant",
        ],
    ),
    ("actors", &["rmcp", "actix_web"]),
    ("service", &["rmcp", "actix_web"]),
    ("tools", &["crate::actors"]),
    ("mcp", &["crate::actors"]),
    ("http", &["crate::actors"]),
    ("local", &["crate::actors"]),
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
    found
}

/// The top-level modules that `code` names: `crate::a`, and both of `crate::{a, b::c}`.
fn named_modules(code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let paths = match path.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![path],
        };
        let first_words = paths.iter().map(|path| path.trim().split(|c| !is_word(c)));
        modules.extend(first_words.filter_map(|mut words| words.next()));
    }
    modules
}

fn row_of(folder: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&folder))
}

fn faults(folder: &str, code: &str) -> Vec<String> {
    let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let points_up = |module: &&str| *module != folder && row_of(module) >= row_of(folder);
    let upward = named_modules(&code).into_iter().filter(points_up);
    let unknown = UNKNOWN_TO.iter().filter(|(each, _)| *each == folder);
    let unknown = unknown.flat_map(|(_, names)| names.iter().copied());
    let known = unknown.filter(|name| code.contains(name));
    upward.chain(known).map(str::to_owned).collect()
}

#[test]
fn each_folder_imports_only_from_the_rows_before_it() {
    let root = in_checkout("src");
    let mut found = Vec::new();
    for file in sources(&root) {
        let path = file.strip_prefix(&root).unwrap();
        let folder = path.iter().next().unwrap().to_str().unwrap();
        if ["lib.rs", "main.rs", "testing"].contains(&folder) || path.ends_with("tests/layers.rs") {
            continue;
        }
        assert!(row_of(folder).is_some(), "{path:?} lies in no layer");
        for fault in faults(folder, &std::fs::read_to_string(&file).unwrap()) {
            found.push(format!("{} names {fault}", path.display()));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_form_of_a_wrong_import_is_seen() {
    assert_eq!(faults("store", "use crate::host::Host;"), ["host"]);
    assert_eq!(faults("host", "use crate::{base, tools::find};"), ["tools"]);
    assert_eq!(faults("base", "let x = crate::cli::main();"), ["cli"]);
    assert_eq!(faults("domain", "let now = now_ms();"), ["now_ms"]);
    assert!(faults("tools", "use crate::{service::Call, tools};").is_empty());
}
