use super::*;
use proptest::prelude::*;

const HEAD: &str = "- id: dsh-rice-on-a-stick\n  config:\n";

fn sources(text: &str) -> Sources {
    Sources {
        files: vec![Written::read("file", &text.replace('@', HEAD))],
        ..Sources::default()
    }
}

fn judged(sources: &Sources) -> (Verdict, String) {
    let verdict = sources.judge(&Config::default());
    let problems: Vec<_> = verdict.problems.iter().map(Error::to_string).collect();
    (verdict, problems.join("\n"))
}

#[test]
fn a_lost_list_of_models_stops_jobs_and_names_its_line() {
    for (text, line) in [
        ("@    allowedModels: [a/b]\n@    port: 1", 3),
        ("@    allowedModels: [a/b]\n@    allowedModels: [c/d]", 3),
        ("@  allowedModels: [a/b]", 3),
        ("@    port: 1\n  allowedModels: [a/b]", 4),
        ("@    allowedModel: [a/b]", 3),
        ("@    allowed_models: [a/b]", 3),
        ("@    models: [a/b]", 3),
        ("@    allowedModels: {a: b}", 3),
        ("@    allowedModels:[a/b]", 3),
        ("@    - allowedModels: [a/b]", 3),
        ("@    config:\n      allowedModels: [a/b]", 4),
        ("@    allowedModels: [a/b", 3),
        ("@    allowedModels:\n- a/b", 3),
        ("@\tallowedModels: [a/b]", 3),
        ("@    allowedModels: !!js process.env.MODELS", 3),
        ("[]\n@    allowedModels: [a/b]", 4),
        ("@    port: 1\n---\n@    allowedModels: [a/b]", 7),
        ("@    allowedModels: [a/b]\n  config:\n    port: 1", 3),
        ("@    allowedModels: [a/b]\n  name: rice", 3),
        (
            "- id: dsh-rice-on-a-stik\n  config: {allowedModels: a/b}",
            2,
        ),
        (
            "- id: dsh-rice-on-a-stick\n  configs: {allowedModels: a/b}",
            2,
        ),
        (
            "- id: dsh-rice-on-a-stick\n- config: {allowedModels: a/b}",
            2,
        ),
        ("id: dsh-rice-on-a-stick\nconfig: {allowedModels: a/b}", 2),
    ] {
        let (verdict, problems) = judged(&sources(text));
        assert!(verdict.refusal.is_some(), "{text}\n{problems}");
        let place = format!("file, line {line}: ");
        assert!(problems.contains(&place), "{text}\n{problems}");
    }
}

#[test]
fn sound_files_have_no_problem() {
    for text in [
        "@    allowedModels: [a/b] # why",
        "\u{feff}@    allowedModels:\r\n    - a/b\r\n",
        "@    allowedModels: [\n      a/b,\n    ]",
        "---\n@    allowedModels: a/b\n    defaultWaitMs: 25_000\n...",
        "@    allowedModels: [a/b]\n@    allowedModels: a/b\n    port: 1",
        "- {id: other, config: {host: &m a/b, models: 1}}\n@    allowedModels: [*m]",
        r#"[{"id": "dsh-rice-on-a-stick", "config": {"allowedModels": ["a/b"]}}]"#,
    ] {
        let (verdict, problems) = judged(&sources(text));
        assert_eq!(problems, "", "{text}");
        assert_eq!(verdict.in_force.allowed_models, ["a/b"], "{text}");
    }
}

#[test]
fn other_restrictions_take_their_strictest_value() {
    let text = "@    maxDelegationDepth: none\n    selfToolEnabled: false\n    prot: 1";
    let (
        Verdict {
            in_force, refusal, ..
        },
        problems,
    ) = judged(&sources(text));
    assert_eq!(in_force.max_delegation_depth, 0);
    assert!(!in_force.self_tools_enabled && refusal.is_none());
    assert_eq!(problems.lines().count(), 3, "{problems}");
}

#[test]
fn a_broken_file_closes_only_what_was_changed_in_it() {
    let mut broken = sources("@    http: true\n    allowedModels:\n      - a/b\n    port: [1");
    broken.given.insert("allowedModels".into(), json!(["a/b"]));
    let (verdict, problems) = judged(&broken);
    assert!(
        verdict.refusal.is_none() && verdict.in_force.http,
        "{problems}"
    );
    assert!(problems.contains("cannot start"), "{problems}");
}

#[test]
fn an_overlay_and_an_expression_are_dshs_to_give() {
    let mut known = sources("@    allowedModels: !!js process.env.M");
    known.given.insert("allowedModels".into(), json!("a/b"));
    let source = json!({yaml::EXPRESSION: "process.env.M"});
    known.origin.source.insert("allowedModels".into(), source);
    assert_eq!(judged(&known).0.in_force.allowed_models, ["a/b"]);

    let mut overlaid = sources("@    allowedModels: [a/b]");
    overlaid.origin.is_overlaid = true;
    let (verdict, problems) = judged(&overlaid);
    assert!(verdict.refusal.is_some() && problems.contains("--patch"));
}

#[test]
fn no_problem_quotes_a_token() {
    for text in [
        "@  authToken: s3cret",
        "@    authToken: s3cret\n@    port: 1",
        "@    authToken: \"s3cret",
        "@    authToken:s3cret",
        "@    {authToken:s3cret}",
    ] {
        let (_, problems) = judged(&sources(text));
        assert!(
            problems.contains("authToken") && !problems.contains("s3cret"),
            "{problems}"
        );
    }
}

#[test]
fn an_edit_keeps_the_rest_of_the_file() {
    for (before, after) in [
        ("# top\n[]\n", "# top\n@    port: 7\n"),
        (
            "@    port: 1 # why\n    # more\n",
            "@    port: 7 # why\n    # more\n",
        ),
        (
            "@    host:\n      a\n\n# b\n- id: b\n",
            "@    host:\n      a\n    port: 7\n\n# b\n- id: b\n",
        ),
        (
            "@    prot: 1\n    http: no\n",
            "@    port: 7\n    http: no\n",
        ),
        ("@  port: 1\n- id: b # c\n", "@    port: 7\n- id: b # c\n"),
        (
            "- id: b\n  x: !!js a + 1\n",
            "- id: b\n  x: !!js a + 1\n@    port: 7\n",
        ),
        (
            "[{id: b, x: !!js a}]",
            "- id: b\n  x: !!js \"a\"\n@    port: 7\n",
        ),
    ] {
        let edited = edit::set("file", &before.replace('@', HEAD), "port", Some(&json!(7)));
        assert_eq!(edited.unwrap(), after.replace('@', HEAD));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn any_text_that_is_set_reads_back(token in "\\PC{1,12}|[ -~\n]{1,6}") {
        let before = format!("{HEAD}    port: 1\n");
        let text = edit::set("file", &before, "authToken", Some(&json!(token))).unwrap();
        let files = vec![Written::read("file", &text)];
        let values = Sources { files, ..Sources::default() }.values();
        prop_assert_eq!(json!(values), json!({"port": 1, "authToken": token}));
    }

    #[test]
    fn no_damage_to_a_file_panics(at in 0usize..90, cut in 0usize..4, put in "[-:\\[\\]{}#&*!\"' \t\r\né]{0,3}") {
        let mut text = format!("{HEAD}    port: 1\n    allowedModels:\n      - a/b\n- id: other\n    ");
        text.replace_range(at..at + cut, &put);
        judged(&sources(&text));
        let _ = edit::set("file", &text, "port", Some(&json!(2)));
    }
}
