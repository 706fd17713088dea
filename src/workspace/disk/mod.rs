//! Files under one folder, through a handle that no link can lead out of. Paths are bytes, relative, with `/`.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use super::limits;
use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString, ByteSlice};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

pub use platform::{clone_file, each_child, free_bytes, set_mode};

const KIND: u32 = 0o170_000;
pub const FILE: u32 = 0o100_000;
pub const LINK: u32 = 0o120_000;
pub const FOLDER: u32 = 0o040_000;
pub const PERMISSIONS: u32 = 0o777;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub mode: u32,
    pub size: u64,
    /// Changes when the file is written or replaced, but not when it is moved or linked.
    pub identity: u64,
    /// When it last changed in any way, in epoch nanoseconds. No program can set this.
    pub changed: i64,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let (mode, inode, modified, changed) = platform::numbers(metadata);
        Self::new(mode, inode, metadata.len(), modified, changed)
    }

    fn new(mode: u32, inode: u64, size: u64, modified: i64, changed: i64) -> Self {
        let parts = [inode, modified as u64, size, u64::from(mode)];
        let mix = |hash: u64, part: u64| {
            (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        Self {
            mode,
            size,
            identity: parts.into_iter().fold(0, mix),
            changed,
        }
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self::of(&Metadata::from_file(file)?))
    }

    pub fn kind(&self) -> u32 {
        self.mode & KIND
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FOLDER
    }

    /// Whether git can hold it as a blob.
    pub fn is_content(&self) -> bool {
        matches!(self.kind(), FILE | LINK)
    }

    pub fn stamp(&self) -> u64 {
        self.identity ^ self.changed as u64
    }

    /// Roughly what it takes on disk.
    pub fn footprint(&self) -> u64 {
        self.size.next_multiple_of(4096)
    }
}

pub struct Tree {
    pub dir: Dir,
}

impl Tree {
    /// `root` is a real path. If it no longer is, a link has been put in its way.
    pub fn open(root: &Path) -> Result<Self> {
        let cannot = || format!("cannot open {}", root.display());
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority()).with_context(cannot)?;
        let is_real = dunce::canonicalize(root).with_context(cannot)? == root;
        ensure!(is_real, "{} now leads through a link", root.display());
        Ok(Self { dir })
    }

    /// What is at `path`. There is nothing below a link or a file.
    pub fn stat(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        for parent in parents(path) {
            if !self.stat_last(parent)?.is_some_and(|stat| stat.is_folder()) {
                return Ok(None);
            }
        }
        self.stat_last(path)
    }

    fn stat_last(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        let metadata = if_present(self.dir.symlink_metadata(os(path)))?;
        Ok(metadata.as_ref().map(Stat::of))
    }

    pub fn read_link(&self, path: &[u8]) -> io::Result<BString> {
        Ok(bytes(&self.dir.read_link_contents(os(path))?))
    }

    /// Makes a file that does not exist yet, with exactly these permissions.
    pub fn create(&self, path: &[u8], mode: u32) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        let file = self.dir.open_with(os(path), &options)?.into_std();
        platform::set_file_mode(&file, mode & PERMISSIONS)?;
        Ok(file)
    }

    pub fn link(&self, path: &[u8], target: &[u8]) -> io::Result<()> {
        platform::symlink(&self.dir, os(target), os(path))
    }

    /// Makes a file or a link, as `mode` says, out of a blob. Returns the file.
    pub fn put(&self, path: &[u8], mode: u32, blob: &mut dyn Read) -> io::Result<Option<File>> {
        if mode & KIND == LINK {
            let mut target = Vec::new();
            blob.read_to_end(&mut target)?;
            self.link(path, &target)?;
            return Ok(None);
        }
        let mut file = self.create(path, mode)?;
        io::copy(blob, &mut file)?;
        Ok(Some(file))
    }

    pub fn make_parents(&self, path: &[u8]) -> io::Result<()> {
        match parents(path).next_back() {
            Some(parent) => self.dir.create_dir_all(os(parent)),
            None => Ok(()),
        }
    }

    /// Removes whatever is at `path`, even below folders that a job made read-only.
    pub fn remove(&self, path: &[u8]) -> io::Result<()> {
        let Some(stat) = self.stat(path)? else {
            return Ok(());
        };
        if !stat.is_folder() {
            return self.dir.remove_file(os(path));
        }
        if self.dir.remove_dir_all(os(path)).is_ok() {
            return Ok(());
        }
        set_mode(&self.dir, os(path), 0o700)?;
        for child in self.children(path)? {
            self.remove(&child)?;
        }
        self.dir.remove_dir(os(path))
    }

    pub fn children(&self, path: &[u8]) -> io::Result<Vec<BString>> {
        self.dir
            .read_dir(os(path))?
            .map(|child| Ok(join(path, child?.file_name().as_encoded_bytes())))
            .collect()
    }
}

/// Opens a regular file. It neither follows a link nor waits on a pipe.
pub fn open_file(dir: &Dir, path: &[u8]) -> io::Result<(File, Stat)> {
    let file = dir.open_with(os(path), &platform::reading())?.into_std();
    let stat = Stat::of_file(&file)?;
    if stat.kind() != FILE {
        return Err(ErrorKind::NotFound.into());
    }
    Ok((file, stat))
}

/// A small regular file that a job may have planted. Anything else reads as empty.
pub fn read_small(dir: &Dir, path: &str) -> Vec<u8> {
    let mut content = Vec::new();
    let read = open_file(dir, path.as_bytes())
        .and_then(|(file, _)| file.take(limits::RULES_BYTES).read_to_end(&mut content));
    read.map_or_else(|_| Vec::new(), |_| content)
}

/// Replaces one of rice's own files in one step, and so that it outlasts a loss of power.
pub fn save(path: &Path, content: &impl serde::Serialize) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
    file.write_all(&serde_json::to_vec(content)?)?;
    file.as_file().sync_data()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

/// Flushes files side by side, so that the disk can take several in one go.
pub fn sync_all(files: &[File]) -> io::Result<()> {
    const THREADS: usize = 16;
    std::thread::scope(|threads| {
        let shares = files.chunks(files.len().div_ceil(THREADS).max(1));
        let flushing: Vec<_> = shares
            .map(|share| threads.spawn(|| share.iter().try_for_each(File::sync_data)))
            .collect();
        flushing
            .into_iter()
            .try_for_each(|share| share.join().expect("flushing does not panic"))
    })
}

pub fn load<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(content) = if_present(std::fs::read(path))? else {
        return Ok(None);
    };
    serde_json::from_slice(&content).with_context(|| format!("cannot read {}", path.display()))
}

/// Makes one of rice's own folders, private to the user, and returns its real path.
pub fn private_folder(path: &Path) -> Result<std::path::PathBuf> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))?;
    Ok(dunce::canonicalize(path)?)
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) => Err(cause),
    }
}

pub fn os(path: &[u8]) -> &Path {
    match path {
        b"" => Path::new("."),
        _ => path.to_path().unwrap_or(Path::new("\0")),
    }
}

pub fn bytes(path: &Path) -> BString {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.replace(std::path::MAIN_SEPARATOR_STR, "/").into()
}

pub fn join(folder: &[u8], name: &[u8]) -> BString {
    match folder {
        b"" => name.into(),
        _ => [folder, b"/", name].concat().into(),
    }
}

/// The folders above `path`, outermost first.
pub fn parents(path: &[u8]) -> impl DoubleEndedIterator<Item = &BStr> {
    (0..path.len())
        .filter(|at| path[*at] == b'/')
        .map(|at| path[..at].as_bstr())
}

/// Whether `path` is `folder` or below it.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    let rest = path.strip_prefix(folder);
    folder.is_empty() || matches!(rest, Some([] | [b'/', ..]))
}
