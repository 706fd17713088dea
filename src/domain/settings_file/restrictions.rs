//! What is done about a setting that is written but not in force.

use crate::base::text;
use crate::domain::config::{Config, Toolset};
use serde_json::{Value, json};

/// How like a setting's name an unknown key must be to count as a slip of it.
const LIKENESS: f64 = 0.88;

/// Words that give away which restriction an unknown key was to be.
const TELLING_WORDS: [(&str, &str); 6] = [
    ("models", "allowedModels"),
    ("modelallow", "allowedModels"),
    ("depth", "maxDelegationDepth"),
    ("delegat", "maxDelegationDepth"),
    ("hidden", "hiddenPaths"),
    ("denied", "hiddenPaths"),
];

/// The setting that a key is, or is a slip of.
pub fn meant(key: &str) -> Option<&'static str> {
    let key = key.split([':', '=', ' ']).next().unwrap_or_default();
    let key = key.replace(['_', '-'], "").to_lowercase();
    let nearest = text::nearest(&key, Config::fields().keys().map(String::as_str))?;
    if strsim::jaro_winkler(&key, &nearest.to_lowercase()) >= LIKENESS {
        return Some(nearest);
    }
    let telling = TELLING_WORDS.iter().find(|(word, _)| key.contains(word));
    telling.map(|(_, setting)| *setting)
}

/// Whether a setting judges every job, so that none starts while it is in doubt.
pub fn judges_jobs(key: &str) -> bool {
    matches!(
        key,
        "allowedModels"
            | "allowedModelsEnabled"
            | "hiddenPaths"
            | "readablePaths"
            | "maxJobSeconds"
            | "maxJobTokens"
            | "maxRunningJobs"
    )
}

/// The value that lets the least through, for the other settings that restrict something.
pub fn strictest(key: &str) -> Option<Value> {
    Some(match key {
        "http" | "selfToolsEnabled" => json!(false),
        "authEnabled" | "requireConfinement" => json!(true),
        "host" => json!("127.0.0.1"),
        "authToken" => json!(""),
        "selfToolset" => json!(Toolset::Jobs),
        "maxDelegationDepth" => json!(0),
        "approvalControl" => json!("off"),
        "allowedHosts" | "bridgeWriteAllowlist" | "attachmentAllowedHosts" => json!([]),
        _ => return None,
    })
}
