//! The copies of every checkout, and their share of the disk. An idle copy is only a cache.

use super::disk::{self, Tree};
use super::{digest, disk_full, scan};
use crate::base::error::Code;
use crate::base::home::replace_file;
use crate::base::now_ms;
use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const RECORD: &str = "copy.json";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    pub root: PathBuf,
    pub caller: String,
    pub session: String,
    /// The job that uses it, or used it last.
    pub job: String,
    pub is_busy: bool,
    pub bytes: u64,
    /// What it shares with the original by reflink, and so does not count.
    pub shared_bytes: u64,
    pub used: i64,
}

pub struct Pool {
    pub path: PathBuf,
    /// What a crash left, moved aside.
    leftovers: Vec<String>,
    /// By the name of the copy's home.
    slots: Mutex<HashMap<String, Slot>>,
}

impl Pool {
    /// Moves aside what a crash left: a copy with no record, or one that was being deleted.
    pub fn open(path: &Path) -> Result<Self> {
        let mut pool = Self {
            path: disk::private_folder(path)?,
            leftovers: Vec::new(),
            slots: Mutex::default(),
        };
        for home in fs::read_dir(&pool.path)?.collect::<Vec<_>>() {
            let name = home?.file_name().to_string_lossy().into_owned();
            match disk::load(&pool.path.join(&name).join(RECORD)) {
                Ok(Some(slot)) if !name.starts_with('.') => {
                    pool.slots.lock().insert(name, slot);
                }
                _ => {
                    let trash = pool.discard(&mut HashMap::new(), &name)?;
                    pool.leftovers.push(trash);
                }
            }
        }
        Ok(pool)
    }

    pub fn delete_leftovers(&self) -> Result<()> {
        self.delete(&self.leftovers)
    }

    /// The home of the copy that `path` is in.
    pub fn home_of(&self, path: &Path) -> Option<PathBuf> {
        let name = path.strip_prefix(&self.path).ok()?.iter().next()?;
        Some(self.path.join(name))
    }

    /// Gives the session's home to a job, with the session's last copy in it, or else an idle one that will do.
    pub fn take(&self, wanted: Slot) -> Result<PathBuf> {
        let name = digest(&wanted.session);
        let home = self.path.join(&name);
        let fits = |slot: &Slot| slot.root == wanted.root && slot.caller == wanted.caller;
        let mut slots = self.slots.lock();
        let mut trash = Vec::new();
        match slots.get(&name) {
            Some(slot) if slot.is_busy && slot.job != wanted.job => bail!(
                Code::Conflict
                    .error("another job is still working in this session's copy")
                    .hint("Wait for it to end, then retry.")
            ),
            Some(slot) if !fits(slot) => trash.push(self.discard(&mut slots, &name)?),
            _ => {}
        }
        let mut old = slots.remove(&name);
        let idle = slots.iter().filter(|(_, slot)| !slot.is_busy && fits(slot));
        let warmest = idle
            .max_by_key(|(_, slot)| slot.used)
            .map(|(name, _)| name.clone());
        if let (None, Some(other)) = (&old, warmest) {
            old = slots.remove(&other);
            disk::if_present(fs::rename(self.path.join(other), &home))?;
        }
        disk::private_folder(&home)?;
        let slot = Slot {
            is_busy: true,
            bytes: old.map_or(0, |old| old.bytes),
            used: now_ms(),
            ..wanted
        };
        self.record(&name, &slot)?;
        slots.insert(name, slot);
        drop(slots);
        self.delete(&trash)?;
        Ok(home)
    }

    /// Makes room for `needed` bytes, and for as many of `optional` as fit. Returns how many do.
    pub fn reserve(
        &self,
        job: &str,
        needed: u64,
        optional: &[u64],
        shared: u64,
        max: u64,
    ) -> Result<usize> {
        let mut slots = self.slots.lock();
        let others = slots
            .values()
            .filter(|slot| slot.is_busy && slot.job != job);
        let room = max.saturating_sub(others.map(|slot| slot.bytes).sum());
        if needed > room {
            let code = if needed > max {
                Code::TooLarge
            } else {
                Code::Overloaded
            };
            bail!(
                code.error(format!(
                    "a copy needs {needed} bytes, and copiesMaxBytes leaves {room}"
                ))
                .hint("Wait for other jobs to end, raise copiesMaxBytes, or pass isolate: false.")
            );
        }
        let reusable: u64 = slots
            .values()
            .filter(|slot| !slot.is_busy || slot.job == job)
            .map(|slot| slot.bytes)
            .sum();
        let free = disk::free_bytes(&self.path)?.saturating_add(reusable);
        if needed > free {
            bail!(disk_full(&format!(
                "a copy needs {needed} bytes, and {free} are free"
            )));
        }
        let room = room.min(free);
        let mut bytes = needed;
        let mut granted = 0;
        while let Some(more) = optional.get(granted).filter(|more| bytes + **more <= room) {
            bytes += more;
            granted += 1;
        }
        self.update(&mut slots, job, |slot| {
            slot.bytes = bytes;
            slot.shared_bytes = shared;
        })?;
        let busy: u64 = slots
            .values()
            .filter(|slot| slot.is_busy)
            .map(|slot| slot.bytes)
            .sum();
        drop(slots);
        self.shrink_to(max.min(busy.saturating_add(free - bytes)))?;
        Ok(granted)
    }

    pub fn release(&self, job: &str) -> Result<()> {
        self.update(&mut self.slots.lock(), job, |slot| {
            slot.is_busy = false;
            slot.used = now_ms();
        })
    }

    /// Counts what a job has built in its copy.
    pub fn weigh(&self, job: &str, root: &Path) -> Result<()> {
        let mut bytes = 0;
        // The next job may have taken it already.
        let Ok(tree) = Tree::open(root) else {
            return Ok(());
        };
        scan::walk(&tree, b"", &mut |entry| {
            bytes += entry.stat.footprint();
            true
        })?;
        self.update(&mut self.slots.lock(), job, |slot| {
            slot.bytes = bytes.saturating_sub(slot.shared_bytes);
        })
    }

    pub fn free(&self, is_unwanted: impl Fn(&Slot) -> bool) -> Result<()> {
        let mut slots = self.slots.lock();
        let unwanted = slots.iter().filter(|(_, slot)| is_unwanted(slot));
        let names: Vec<String> = unwanted.map(|(name, _)| name.clone()).collect();
        let trash: Result<Vec<_>> = names
            .iter()
            .map(|name| self.discard(&mut slots, name))
            .collect();
        drop(slots);
        self.delete(&trash?)
    }

    /// Deletes idle copies, the longest unused first.
    pub fn shrink_to(&self, max: u64) -> Result<()> {
        let mut slots = self.slots.lock();
        let mut trash = Vec::new();
        while slots.values().map(|slot| slot.bytes).sum::<u64>() > max {
            let idle = slots.iter().filter(|(_, slot)| !slot.is_busy);
            let Some(name) = idle
                .min_by_key(|(_, slot)| slot.used)
                .map(|(name, _)| name.clone())
            else {
                break;
            };
            trash.push(self.discard(&mut slots, &name)?);
        }
        drop(slots);
        self.delete(&trash)
    }

    fn update(
        &self,
        slots: &mut HashMap<String, Slot>,
        job: &str,
        change: impl FnOnce(&mut Slot),
    ) -> Result<()> {
        let Some((name, slot)) = slots.iter_mut().find(|(_, slot)| slot.job == job) else {
            return Ok(());
        };
        change(slot);
        self.record(name, slot)
    }

    fn record(&self, name: &str, slot: &Slot) -> Result<()> {
        Ok(replace_file(
            &self.path.join(name).join(RECORD),
            &serde_json::to_vec(slot)?,
        )?)
    }

    /// Moves a copy aside, so that the slow part of deleting it needs no lock. Returns its new name.
    fn discard(&self, slots: &mut HashMap<String, Slot>, name: &str) -> Result<String> {
        let trash = format!(".{}", crate::base::new_id());
        disk::if_present(fs::rename(self.path.join(name), self.path.join(&trash)))?;
        slots.remove(name);
        Ok(trash)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        for name in names {
            Tree::open(&self.path)?.remove(name.as_bytes())?;
        }
        Ok(())
    }
}
