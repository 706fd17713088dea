//! What git would ignore. Rules are read only when a path has to be judged, which a warm scan rarely needs.

use super::disk;
use super::repository::{self, Repository};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use cap_std::fs::Dir;
use gix_ignore::glob::pattern::Case;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

/// One file in the syntax of `.gitignore`.
pub struct Patterns(gix_ignore::Search);

impl Patterns {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut search = gix_ignore::Search::default();
        search.add_patterns_buffer(text, "", None, Default::default())?;
        Ok(Self(search))
    }

    /// What the last pattern that matches says.
    pub fn verdict(&self, path: &[u8], is_folder: bool) -> Option<bool> {
        let path = path.as_bstr();
        let found =
            self.0
                .pattern_matching_relative_path(path, Some(is_folder), Case::Sensitive)?;
        Some(!found.pattern.is_negative())
    }

    /// Whether the path or a folder above it matches.
    pub fn cover(&self, path: &[u8], is_folder: bool) -> bool {
        let above = || {
            disk::parents(path)
                .rev()
                .find_map(|parent| self.verdict(parent, true))
        };
        self.verdict(path, is_folder).or_else(above) == Some(true)
    }
}

/// The rules in one folder, on the way down from the top of a work tree.
pub struct Rules<'a> {
    above: Above<'a>,
    dir: &'a Dir,
    path: &'a [u8],
    own: Cached<Patterns>,
    is_ignored: Cached<bool>,
}

enum Above<'a> {
    Folder(&'a Rules<'a>),
    Top(Top),
}

struct Top {
    repository: Option<Repository>,
    excludes: Cached<Patterns>,
    tracked: Cached<BTreeSet<BString>>,
}

impl<'a> Rules<'a> {
    /// The rules of an outer repository stop at a nested one.
    pub fn top(dir: &'a Dir, path: &'a [u8], repository: Option<Repository>) -> Self {
        let top = Top {
            repository,
            excludes: Cached::default(),
            tracked: Cached::default(),
        };
        Self::new(Above::Top(top), dir, path)
    }

    pub fn below(&'a self, dir: &'a Dir, path: &'a [u8]) -> Self {
        Self::new(Above::Folder(self), dir, path)
    }

    fn new(above: Above<'a>, dir: &'a Dir, path: &'a [u8]) -> Self {
        Self {
            above,
            dir,
            path,
            own: Cached::default(),
            is_ignored: Cached::default(),
        }
    }

    /// Whether a pattern ignores `path`, which is in this folder.
    pub fn ignore(&self, path: &[u8], is_folder: bool) -> Result<bool> {
        let is_ignored = cached(&self.is_ignored, || match &self.above {
            Above::Folder(above) => above.ignore(self.path, true),
            Above::Top(_) => Ok(false),
        })?;
        Ok(*is_ignored || self.verdict(path, is_folder)? == Some(true))
    }

    fn verdict(&self, path: &[u8], is_folder: bool) -> Result<Option<bool>> {
        let own = cached(&self.own, || {
            Patterns::parse(&disk::read_small(self.dir, ".gitignore"))
        })?;
        if let Some(verdict) = own.verdict(self.relative(path), is_folder) {
            return Ok(Some(verdict));
        }
        match &self.above {
            Above::Folder(above) => above.verdict(path, is_folder),
            Above::Top(top) => {
                let read = || Patterns::parse(&repository::excludes(top.repository.as_ref())?);
                Ok(cached(&top.excludes, read)?.verdict(self.relative(path), is_folder))
            }
        }
    }

    /// Whether the repository tracks `path`, or anything below it.
    pub fn track(&self, path: &[u8]) -> Result<bool> {
        let top = match &self.above {
            Above::Folder(above) => return above.track(path),
            Above::Top(top) => top,
        };
        let Some(repository) = &top.repository else {
            return Ok(false);
        };
        let tracked = cached(&top.tracked, || repository.tracked())?;
        Ok(holds(&tracked, self.relative(path)))
    }

    fn relative<'p>(&self, path: &'p [u8]) -> &'p [u8] {
        match self.path {
            b"" => path,
            folder => &path[folder.len() + 1..],
        }
    }
}

/// Whether `paths` has `path`, or anything below it.
pub fn holds(paths: &BTreeSet<BString>, path: &[u8]) -> bool {
    let below = disk::join(path, b"");
    let next = paths.range::<BString, _>(&below..).next();
    paths.contains(path.as_bstr()) || next.is_some_and(|next| next.starts_with(&below))
}

/// Made on first use. Other threads wait for it, so that git is asked only once.
type Cached<T> = Mutex<Option<Arc<T>>>;

fn cached<T>(cell: &Cached<T>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = cell.lock();
    match &*cell {
        Some(value) => Ok(value.clone()),
        None => Ok(cell.insert(Arc::new(make()?)).clone()),
    }
}
