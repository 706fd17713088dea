//! What a folder held when it was last read, so that the next snapshot or copy reads only what has changed.

use super::disk::Stat;
use super::store;
use crate::base::home::replace_file;
use crate::domain::changes::Snapshot;
use anyhow::Result;
use bstr::{BStr, BString, ByteSlice};
use foldhash::HashMap;
use std::path::Path;

const FORMAT: &[u8] = b"rice index 1\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Class {
    /// A tracked or untracked file or link.
    File,
    /// A small ignored file or link.
    Loose,
    Folder,
    /// An ignored folder, or a large ignored file. It is copied, but is in no snapshot.
    Bulk,
    /// Something inside an ignored folder.
    Inside,
    /// A `.git`.
    Repository,
    /// Hidden, unreadable, or neither file, link nor folder.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: BString,
    pub class: Class,
    pub stat: Stat,
    /// `stat` does not vouch for the content: the file could change again within one tick of the clock.
    pub unsure: bool,
    /// In a copy, the stamp of the file that this one was made from. For a `.git`, the stamp of its rules.
    pub origin: u64,
}

impl Entry {
    /// Whether a file that now has `stat` is still the one that was read.
    pub fn vouches_for(&self, stat: &Stat) -> bool {
        !self.unsure && self.stat == *stat
    }
}

/// A cache: one that is missing or damaged reads as empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Index {
    /// Holds the content of `entries`.
    pub snapshot: Snapshot,
    /// A folder comes just before what it holds.
    pub entries: Vec<Entry>,
}

pub type Known<'a> = HashMap<&'a BStr, &'a Entry>;

pub fn by_path(entries: &[Entry]) -> Known<'_> {
    entries
        .iter()
        .map(|entry| (entry.path.as_bstr(), entry))
        .collect()
}

impl Default for Index {
    fn default() -> Self {
        Self {
            snapshot: store::empty_snapshot(),
            entries: Vec::new(),
        }
    }
}

impl Index {
    pub fn load(file: &Path) -> Option<Self> {
        let content = std::fs::read(file).ok()?;
        let (head, mut rest) = content.strip_prefix(FORMAT)?.split_once_str("\n")?;
        let (snapshot, count): (Snapshot, usize) = serde_json::from_slice(head).ok()?;
        let mut entries = Vec::with_capacity(count.min(rest.len()));
        for _ in 0..count {
            let [class, unsure] = take(&mut rest)?;
            let stat = Stat {
                mode: u32::from_le_bytes(take(&mut rest)?),
                size: u64::from_le_bytes(take(&mut rest)?),
                identity: u64::from_le_bytes(take(&mut rest)?),
                changed: i64::from_le_bytes(take(&mut rest)?),
            };
            let origin = u64::from_le_bytes(take(&mut rest)?);
            let length = u32::from_le_bytes(take(&mut rest)?);
            entries.push(Entry {
                path: rest.split_off(..length as usize)?.into(),
                class: Class::from_repr(class)?,
                stat,
                unsure: unsure != 0,
                origin,
            });
        }
        (rest == FORMAT).then_some(Self { snapshot, entries })
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let mut content = FORMAT.to_vec();
        serde_json::to_writer(&mut content, &(&self.snapshot, self.entries.len()))?;
        content.push(b'\n');
        for entry in &self.entries {
            content.extend_from_slice(&[entry.class as u8, entry.unsure.into()]);
            content.extend_from_slice(&entry.stat.mode.to_le_bytes());
            content.extend_from_slice(&entry.stat.size.to_le_bytes());
            content.extend_from_slice(&entry.stat.identity.to_le_bytes());
            content.extend_from_slice(&entry.stat.changed.to_le_bytes());
            content.extend_from_slice(&entry.origin.to_le_bytes());
            content.extend_from_slice(&(entry.path.len() as u32).to_le_bytes());
            content.extend_from_slice(&entry.path);
        }
        content.extend_from_slice(FORMAT);
        Ok(replace_file(file, &content)?)
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}
