//! Windows has no modes, and only the time of the last write tells that a file changed.

use super::{Stat, if_present};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use std::{fs::File, io, path::Path, time::UNIX_EPOCH};

pub fn numbers(of: &Metadata) -> (u32, u64, i64, i64) {
    let mode = match of.file_type() {
        kind if kind.is_symlink() => super::LINK,
        kind if kind.is_dir() => super::FOLDER | 0o755,
        _ => super::FILE | 0o644,
    };
    let modified = of.modified().ok();
    let age = modified.and_then(|time| time.into_std().duration_since(UNIX_EPOCH).ok());
    let time = age.unwrap_or_default().as_nanos() as i64;
    (mode, 0, time, time)
}

/// Opens a folder that is directly in `parent`.
pub fn each_child(
    parent: &Dir,
    name: &Path,
    mut visit: impl FnMut(&[u8], Stat),
) -> io::Result<Dir> {
    let folder = parent.open_dir(name)?;
    for child in folder.entries()? {
        let child = child?;
        if let Some(metadata) = if_present(child.metadata())? {
            visit(child.file_name().as_encoded_bytes(), Stat::of(&metadata));
        }
    }
    Ok(folder)
}

pub fn reading() -> OpenOptions {
    OpenOptions::new().read(true).clone()
}

pub fn set_mode(_: &Dir, _: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn set_file_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn symlink(dir: &Dir, target: &Path, path: &Path) -> io::Result<()> {
    dir.symlink_file(target, path)
}

pub fn free_bytes(_: &Path) -> io::Result<u64> {
    Ok(u64::MAX)
}

pub fn clone_file(_: &File, _: &File) -> bool {
    false
}
