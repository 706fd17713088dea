//! A job's changes as a list of files and as a patch.

use super::disk;
use super::git::{self, Git};
use super::store::Store;
use crate::base::home::replace_file;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: BString,
    pub change: Change,
    /// The old path of a renamed file.
    pub from: Option<BString>,
    /// Lines added and removed. A binary file has none.
    pub lines: Option<(u64, u64)>,
}

/// A diff that has been written to disk, from where it is read a page at a time.
pub struct Diff {
    pub file_count: u64,
    pub patch_bytes: u64,
    list: PathBuf,
    /// Starts with `file_count`, so that a page of the patch costs the same however many files there are.
    patch: File,
}

const HEADER: u64 = size_of::<u64>() as u64;

impl Diff {
    /// Writes the diff to `cache`, unless an earlier page has.
    pub(super) fn open(
        store: &Store,
        cache: &Path,
        from: &str,
        to: &str,
        path: &[u8],
    ) -> Result<Self> {
        let name = cache.join(super::digest(
            [from.as_bytes(), to.as_bytes(), path].concat(),
        ));
        let list = name.with_extension("json");
        if !name.exists() {
            fs::create_dir_all(cache)?;
            let files = files(store, from, to, path)?;
            replace_file(&list, &serde_json::to_vec(&files)?)?;
            let mut patch = tempfile::NamedTempFile::new_in(cache)?;
            patch.write_all(&(files.len() as u64).to_le_bytes())?;
            compare(store, &["--patch", "--binary"], from, to, path)
                .write_to(patch.as_file().try_clone()?)?;
            patch.persist(&name).map_err(io::Error::from)?;
        }
        let mut patch = File::open(name)?;
        let mut header = [0; HEADER as usize];
        patch.read_exact(&mut header)?;
        Ok(Self {
            file_count: u64::from_le_bytes(header),
            patch_bytes: patch.metadata()?.len() - HEADER,
            list,
            patch,
        })
    }

    pub fn files(&self) -> Result<Vec<FileChange>> {
        disk::load(&self.list)?.context("the list of changed files is gone")
    }

    pub fn read(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut page = Vec::new();
        self.patch
            .seek(SeekFrom::Start(HEADER + offset.min(self.patch_bytes)))?;
        (&self.patch).take(length as u64).read_to_end(&mut page)?;
        Ok(page)
    }
}

fn compare(store: &Store, options: &[&str], from: &str, to: &str, path: &[u8]) -> Git {
    let git = store
        .git()
        .args(["diff-tree", "-r", "-M"])
        .args(options)
        .args([from, to, "--"]);
    git.args((!path.is_empty()).then(|| disk::os(path)))
}

pub fn files(store: &Store, from: &str, to: &str, path: &[u8]) -> Result<Vec<FileChange>> {
    if from == to {
        return Ok(Vec::new());
    }
    let listed = compare(store, &["-z", "--raw", "--numstat"], from, to, path).run()?;
    parse(&listed).context("cannot read git's list of changes")
}

/// git prints a `--raw` record for each file, and then a `--numstat` record for each.
fn parse(listed: &[u8]) -> Option<Vec<FileChange>> {
    let mut fields = git::fields(listed).peekable();
    let mut files = Vec::new();
    while let Some(head) = fields.next_if(|field| field.starts_with(b":")) {
        let change = match head.rsplit_str(" ").next()?.first()? {
            b'A' => Change::Added,
            b'D' => Change::Deleted,
            b'R' => Change::Renamed,
            _ => Change::Modified,
        };
        let from = fields.next_if(|_| change == Change::Renamed);
        files.push(FileChange {
            from: from.map(BString::from),
            path: fields.next()?.into(),
            change,
            lines: None,
        });
    }
    for file in &mut files {
        let mut counts = fields.next()?.split_str("\t");
        let mut count = || counts.next()?.to_str().ok()?.parse().ok();
        file.lines = count().zip(count());
        if file.from.is_some() {
            fields.nth(1)?;
        }
    }
    Some(files)
}
