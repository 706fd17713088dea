//! `rice install` and `rice uninstall`: what `dsh plugin add link:...` would do, without pnpm or Node.

use super::dsh::{self, Choice, Dsh};
use super::system::{output, replace_through_link};
use crate::base::NAME;
use crate::base::home::{Home, replace_file};
use crate::base::package::{Package, binary_in, installed_binary, module_path, platform};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const BOM: &str = "\u{feff}";

fn plugin_dir(home: &Home) -> PathBuf {
    home.file("plugin")
}

/// The version of the plugin in the profile, or why dsh cannot run it.
pub fn inspect(home: &Home) -> Result<String> {
    let read = |path: PathBuf| serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok();
    let place = format!("profile {} of {}", home.profile, home.dsh.display());
    let manifest = read(manifest_path(home)).unwrap_or_default();
    let bundles = manifest["dsh"]["profile"]["bundles"].as_array();
    ensure!(
        bundles.is_some_and(|bundles| bundles.contains(&NAME.into())),
        "it is not installed in {place}"
    );
    let package = read(module_path(home).join("package.json"));
    let package =
        package.with_context(|| format!("{place} lists it, but its files are missing"))?;
    let version = package["version"].as_str().unwrap_or_default();
    ensure!(
        installed_binary(home).is_some(),
        "{NAME} {version} in {place} has no rice binary for {}: it is for another platform, or is the original plugin",
        platform()
    );
    Ok(version.to_owned())
}

/// Why dsh cannot read the profile's manifest, and what to do about it.
pub fn manifest_fault(home: &Home) -> Option<(String, &'static str)> {
    let path = manifest_path(home);
    let bytes = fs::read(&path).ok()?;
    let error = serde_json::from_slice::<Value>(&bytes).err()?;
    let (fault, fix) = match bytes.starts_with(BOM.as_bytes()) {
        true => (
            "it starts with a byte order mark".into(),
            "Run `rice install`, which takes that out.",
        ),
        false => (error.to_string(), "Correct it, and save it as UTF-8."),
    };
    Some((format!("dsh cannot read {}: {fault}", path.display()), fix))
}

fn manifest_path(home: &Home) -> PathBuf {
    home.profile_dir().join("package.json")
}

pub fn run(home: &Home, choice: &Choice) -> Result<()> {
    // dsh is needed only to create the profile.
    if !manifest_path(home).exists() {
        create_profile(home, &choice.find_or_fetch(home)?)?;
    }
    install(home)?;
    say!(
        "Installed into profile {} of {}. It runs from dsh's next start.",
        home.profile,
        home.dsh.display()
    );
    if let Some(fault) = dsh::unfit_on_path(home) {
        say!("It stays off in the dsh on PATH: {fault:#}. `rice up` runs one that will do.");
    }
    Ok(())
}

/// Has dsh create the profile, unless it is there.
pub fn create_profile(home: &Home, dsh: &Dsh) -> Result<()> {
    if !manifest_path(home).exists() {
        output(dsh.command(home).arg("--dump-config"))
            .with_context(|| format!("cannot create profile {}", home.profile))?;
    }
    Ok(())
}

pub fn install(home: &Home) -> Result<()> {
    // A manifest that cannot be edited stops the install before it has changed anything.
    edit_manifest(home, |_, _| {})?;
    home.prepare()?;
    let plugin = plugin_dir(home);
    for (name, file) in
        Package::iter().filter_map(|name| Some((name.clone(), Package::get(&name)?)))
    {
        write_if_changed(&plugin.join(&*name), &file.data)?;
    }
    let (source, binary) = (std::env::current_exe()?, binary_in(&plugin.join("bin")));
    write_if_changed(&binary, &fs::read(&source)?)?;
    fs::set_permissions(&binary, fs::metadata(source)?.permissions())?;

    let module = module_path(home);
    if dunce::canonicalize(&module).ok() != Some(dunce::canonicalize(&plugin)?) {
        let modules = home.profile_dir().join("node_modules");
        let was_unpacked = fs::symlink_metadata(&module).is_ok_and(|found| found.is_dir());
        remove(&module)?;
        // While pnpm's records list a tarball here, it would not put that back. It remakes them.
        if was_unpacked {
            for record in [".modules.yaml", ".pnpm/lock.yaml"] {
                let _ = fs::remove_file(modules.join(record));
            }
        }
        fs::create_dir_all(modules)?;
        link(&plugin, &module).with_context(|| format!("cannot link {}", module.display()))?;
    }
    edit_manifest(home, |dependencies, bundles| {
        dependencies.insert(NAME.into(), format!("link:{}", plugin.display()).into());
        if !bundles.contains(&NAME.into()) {
            bundles.push(NAME.into());
        }
    })
}

pub fn uninstall(home: &Home) -> Result<()> {
    if manifest_path(home).exists() {
        edit_manifest(home, |dependencies, bundles| {
            dependencies.shift_remove(NAME);
            bundles.retain(|bundle| bundle != NAME);
        })?;
    }
    remove(&module_path(home))?;
    remove(&plugin_dir(home))?;
    say!(
        "Removed from profile {}. Jobs and tokens are kept in {}.",
        home.profile,
        home.state().display()
    );
    Ok(())
}

fn edit_manifest(
    home: &Home,
    edit: impl FnOnce(&mut serde_json::Map<String, Value>, &mut Vec<Value>),
) -> Result<()> {
    let path = manifest_path(home);
    let unreadable = || {
        format!(
            "{} is not the manifest of a dsh profile; it was left as it is",
            path.display()
        )
    };
    let text = fs::read_to_string(&path).with_context(unreadable)?;
    let before: Value =
        serde_json::from_str(text.trim_start_matches(BOM)).with_context(unreadable)?;
    let mut dependencies = before["dependencies"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    let mut bundles = before["dsh"]["profile"]["bundles"]
        .as_array()
        .cloned()
        .with_context(unreadable)?;
    edit(&mut dependencies, &mut bundles);
    let mut after = before.clone();
    after["dsh"]["profile"]["bundles"] = json!(bundles);
    if !dependencies.is_empty() || before.get("dependencies").is_some() {
        after["dependencies"] = json!(dependencies);
    }
    if after != before || text.starts_with(BOM) {
        replace_through_link(&path, format!("{after:#}\n").as_bytes())?;
    }
    Ok(())
}

/// A running dsh reloads what changes under it, so a file that is already right is not touched.
fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|existing| existing == content) {
        return Ok(());
    }
    replace_file(path, content).with_context(|| {
        format!(
            "cannot write {}. If dsh is running, stop it first",
            path.display()
        )
    })
}

/// Removes a folder, or a link without what it points to.
fn remove(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).context(format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

#[cfg(unix)]
fn link(folder: &Path, at: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(folder, at)
}

/// A junction needs no privilege, as a symbolic link would.
#[cfg(windows)]
fn link(folder: &Path, at: &Path) -> std::io::Result<()> {
    junction::create(folder, at)
}
