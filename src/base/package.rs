//! The `plugin/` folder: the shim, the client module and the panel. Release builds embed it; debug builds read it
//! from the checkout, so that editing it needs no rebuild.

use crate::base::NAME;
use crate::base::home::Home;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(rust_embed::Embed)]
#[folder = "plugin/"]
pub struct Package;

/// What the shim and rice must agree on. Both read it from `plugin/shared.json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shared {
    /// Where the binary may be, from the plugin's folder, in the order of looking.
    binary_folders: Vec<String>,
    /// Of the panel's files, by extension.
    pub media_types: HashMap<String, String>,
    pub content_policy: String,
}

pub static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../plugin/shared.json"))
        .expect("every start reads this file")
});

pub fn binary_in(folder: &Path) -> PathBuf {
    folder
        .join("rice")
        .with_extension(std::env::consts::EXE_EXTENSION)
}

/// This machine as Node names it, and so as the packed plugin does.
pub fn platform() -> String {
    let os = std::env::consts::OS
        .replace("macos", "darwin")
        .replace("windows", "win32");
    format!(
        "{os}-{}",
        std::env::consts::ARCH
            .replace("x86_64", "x64")
            .replace("aarch64", "arm64")
    )
}

/// Where a profile has the plugin.
pub fn module_path(home: &Home) -> PathBuf {
    home.profile_dir().join("node_modules").join(NAME)
}

/// The copy of rice that dsh runs. Unless the plugin is linked from a checkout, it stays put when the one that
/// installed it is rebuilt or deleted.
pub fn installed_binary(home: &Home) -> Option<PathBuf> {
    let package = dunce::canonicalize(module_path(home)).ok()?;
    SHARED.binary_folders.iter().find_map(|folder| {
        let folder = package.join(folder.replace("{platform}", &platform()));
        dunce::canonicalize(binary_in(&folder)).ok()
    })
}
