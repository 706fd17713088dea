//! What only Unix has: modes, inodes and reflinks.

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions};
use rustix::fs::OFlags;
use std::os::unix::fs::PermissionsExt;
use std::{fs::File, io, path::Path};

/// The mode, the inode, and the times of the last write and the last change.
pub fn numbers(of: &Metadata) -> (u32, u64, i64, i64) {
    let time = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
    let modified = time(of.mtime(), of.mtime_nsec());
    (
        of.mode(),
        of.ino(),
        modified,
        time(of.ctime(), of.ctime_nsec()),
    )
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
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn clone_file(from: &File, to: &File) -> bool {
    cfg_select! {
        target_os = "linux" => rustix::fs::ioctl_ficlone(to, from).is_ok(),
        _ => false,
    }
}
