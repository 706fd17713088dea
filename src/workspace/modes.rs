//! What a git tree cannot hold: permissions other than 644 and 755, and empty folders.

use super::disk::{self, PERMISSIONS};
use super::git;
use super::index::{Class, Entry};
use super::store::{EMPTY_BLOB, Store};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Kind {
    File = b'f',
    Loose = b'i',
    Folder = b'd',
    EmptyFolder = b'e',
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub kind: Kind,
    pub permissions: u32,
}

pub type Modes = BTreeMap<BString, Mode>;

/// The blob of a snapshot's `modes`: a record such as `f600path` for each entry that needs one.
pub fn encode(entries: &[Entry]) -> Vec<u8> {
    let records = entries.iter().enumerate().filter_map(|(at, entry)| {
        let permissions = entry.stat.mode & PERMISSIONS;
        let is_odd = entry.stat.kind() != disk::LINK && !matches!(permissions, 0o644 | 0o755);
        let is_child = |next: &Entry| disk::is_within(&next.path, &entry.path);
        let kind = match entry.class {
            Class::Folder if !entries.get(at + 1).is_some_and(is_child) => Kind::EmptyFolder,
            Class::Folder if is_odd => Kind::Folder,
            Class::File if is_odd => Kind::File,
            Class::Loose if is_odd => Kind::Loose,
            _ => return None,
        };
        let head = format!("{}{permissions:03o}", char::from(kind as u8));
        Some([head.as_bytes(), &entry.path].concat())
    });
    git::joined(records)
}

pub fn read(store: &Store, id: &str) -> Result<Modes> {
    let mut blob = Vec::new();
    if id != EMPTY_BLOB {
        blob = store.git().args(["cat-file", "blob", id]).run()?;
    }
    let decode = |record: &[u8]| {
        let (head, path) = record.split_at_checked(4)?;
        let mode = Mode {
            kind: Kind::from_repr(head[0])?,
            permissions: u32::from_str_radix(head[1..].to_str().ok()?, 8).ok()?,
        };
        Some((path.into(), mode))
    };
    let modes: Option<Modes> = git::fields(&blob).map(decode).collect();
    modes.context("a snapshot's modes are damaged")
}
