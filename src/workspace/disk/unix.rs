//! What only Unix has: modes, inodes and reflinks.

use super::{Stat, if_present};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions};
use rustix::fs::{AtFlags, Mode, OFlags};
use std::os::unix::fs::PermissionsExt;
use std::{fs::File, io, path::Path};

/// The mode, the inode, and the times of the last write and the last change.
pub fn numbers(of: &Metadata) -> (u32, u64, i64, i64) {
    let modified = time(of.mtime(), of.mtime_nsec());
    (
        of.mode(),
        of.ino(),
        modified,
        time(of.ctime(), of.ctime_nsec()),
    )
}

fn time(seconds: i64, nanos: i64) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos)
}

/// Opens a folder that is directly in `parent`, and no link. Every scan is made of this, and
/// cap-std would open each folder twice.
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
pub fn each_child(
    parent: &Dir,
    name: &Path,
    mut visit: impl FnMut(&[u8], Stat),
) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    for child in rustix::fs::Dir::new(folder.try_clone()?)? {
        let child = child?;
        let name = child.file_name();
        if matches!(name.to_bytes(), b"." | b"..") {
            continue;
        }
        let found = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        if let Some(of) = if_present(found.map_err(io::Error::from))? {
            let modified = time(of.st_mtime as i64, of.st_mtime_nsec as i64);
            let changed = time(of.st_ctime as i64, of.st_ctime_nsec as i64);
            let stat = Stat::new(
                of.st_mode as u32,
                of.st_ino as u64,
                of.st_size as u64,
                modified,
                changed,
            );
            visit(name.to_bytes(), stat);
        }
    }
    Ok(Dir::from(folder))
}

pub fn reading() -> OpenOptions {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(flags.bits() as i32);
    options
}

pub fn set_mode(dir: &Dir, path: &Path, mode: u32) -> io::Result<()> {
    dir.set_permissions(path, Permissions::from_std(PermissionsExt::from_mode(mode)))
}

pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(mode))
}

pub fn symlink(dir: &Dir, target: &Path, path: &Path) -> io::Result<()> {
    dir.symlink_contents(target, path)
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let volume = rustix::fs::statvfs(path)?;
    Ok(volume.f_bavail.saturating_mul(volume.f_frsize))
}

/// Whether `to` now shares the blocks of `from`.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn clone_file(from: &File, to: &File) -> bool {
    cfg_select! {
        target_os = "linux" => rustix::fs::ioctl_ficlone(to, from).is_ok(),
        _ => false,
    }
}
