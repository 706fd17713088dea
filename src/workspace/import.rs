//! Writing objects with `git fast-import`, which takes bytes as they are and builds trees with no index.

use super::disk::{self, Stat, Tree};
use super::git;
use super::store::{EMPTY_TREE, Store};
use anyhow::{Context, Result};
use bstr::ByteSlice;
use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::process::ChildStdin;

/// The branch that commits are made on. It is dropped before the end, so no ref is ever written or locked.
const BRANCH: &str = "refs/heads/import";
/// How often a file is read again because it changed while it was read.
const REREADS: usize = 3;

pub struct Import {
    input: BufWriter<ChildStdin>,
    marks: usize,
}

impl Store {
    /// Returns the ids that `write` asked for, in order.
    pub fn import<const N: usize>(
        &self,
        write: impl FnOnce(&mut Import) -> Result<()>,
    ) -> Result<[String; N]> {
        let options = ["--quiet", "--done", "--depth=0", "--big-file-threshold=16m"];
        let mut child = self.git().args(["fast-import"]).args(options).spawn()?;
        let input = child.stdin.take().context("git has no input")?;
        let mut import = Import {
            input: BufWriter::with_capacity(1 << 16, input),
            marks: 0,
        };
        let written = write(&mut import);
        let alone = self.naming.lock();
        // Either way the input is closed here. Without `done`, git keeps nothing.
        let written = written.and_then(move |()| {
            self.free_pack_names()?;
            import.end()
        });
        let printed = git::finish(child);
        drop(alone);
        // If git stopped first, its complaint says why.
        let kind = written
            .as_ref()
            .err()
            .and_then(|cause| cause.downcast_ref().map(io::Error::kind));
        if kind != Some(io::ErrorKind::BrokenPipe) {
            written?;
        }
        let ids: Vec<String> = printed?.lines().map(id_in).collect();
        ids.try_into().ok().context("git printed too few ids")
    }

    /// git holds a pack's name with a file beside it, which it leaves if it is killed.
    fn free_pack_names(&self) -> io::Result<()> {
        for file in fs::read_dir(self.path.join("objects/pack"))? {
            let file = file?.path();
            if file.extension().is_some_and(|kind| kind == "keep") {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }
}

/// The answer to `get-mark` is an id, and that to `ls` is `040000 tree ID\t`, or `missing` for no files.
fn id_in(line: &[u8]) -> String {
    let mut words = line.trim_ascii().split_str(" ");
    let id = words.find(|word| word.len() == EMPTY_TREE.len());
    id.map_or(EMPTY_TREE.into(), |id| id.to_str_lossy().into_owned())
}

impl Import {
    /// Starts a commit that holds `tree`. Commits and blobs are numbered from 1.
    pub fn start(&mut self, tree: &str, parent: Option<usize>) -> io::Result<()> {
        self.marks += 1;
        writeln!(
            self.input,
            "reset {BRANCH}\ncommit {BRANCH}\nmark :{}",
            self.marks
        )?;
        writeln!(self.input, "committer rice <> 0 +0000\ndata 0")?;
        if let Some(parent) = parent {
            writeln!(self.input, "from :{parent}")?;
        }
        writeln!(self.input, "deleteall")?;
        self.graft(b"", tree)
    }

    pub fn graft(&mut self, path: &[u8], tree: &str) -> io::Result<()> {
        if tree == EMPTY_TREE {
            return Ok(());
        }
        self.command(&format!("M 040000 {tree}"), path)
    }

    pub fn refer(&mut self, path: &[u8], mode: u32, blob: &str) -> io::Result<()> {
        self.command(&format!("M {mode:o} {blob}"), path)
    }

    pub fn delete(&mut self, path: &[u8]) -> io::Result<()> {
        self.command("D", path)
    }

    /// Adds the file or link that `seen` describes. Returns how it stood before it was read.
    pub fn add(&mut self, tree: &Tree, path: &[u8], seen: &Stat) -> io::Result<Stat> {
        if seen.kind() == disk::LINK {
            let target = tree.read_link(path)?;
            self.command("M 120000 inline", path)?;
            self.data(target.len() as u64, target.as_slice())?;
            return Ok(*seen);
        }
        let mut rereads = 0..REREADS;
        loop {
            let (file, stat) = disk::open_file(&tree.dir, path)?;
            let is_program = stat.mode & 0o100 != 0;
            self.command(
                if is_program {
                    "M 100755 inline"
                } else {
                    "M 100644 inline"
                },
                path,
            )?;
            self.data(stat.size, &file)?;
            if Stat::of_file(&file)? == stat || rereads.next().is_none() {
                return Ok(stat);
            }
        }
    }

    pub fn blob(&mut self, content: &[u8]) -> io::Result<()> {
        self.marks += 1;
        writeln!(self.input, "blob\nmark :{}", self.marks)?;
        self.data(content.len() as u64, content)
    }

    /// Asks for the id of the open commit's tree.
    pub fn ask_tree(&mut self) -> io::Result<()> {
        self.command("ls", b"")
    }

    /// Asks for the id of the last commit or blob.
    pub fn ask_id(&mut self) -> io::Result<()> {
        writeln!(self.input, "get-mark :{}", self.marks)
    }

    /// The size is sent first, so a file that shrinks meanwhile is padded, and then read again.
    fn data(&mut self, size: u64, content: impl Read) -> io::Result<()> {
        writeln!(self.input, "data {size}")?;
        io::copy(
            &mut content.chain(io::repeat(0)).take(size),
            &mut self.input,
        )?;
        writeln!(self.input)
    }

    fn command(&mut self, command: &str, path: &[u8]) -> io::Result<()> {
        write!(self.input, "{command} \"")?;
        for byte in path {
            match byte {
                b'"' | b'\\' | ..b' ' => write!(self.input, "\\{byte:03o}")?,
                _ => self.input.write_all(&[*byte])?,
            }
        }
        self.input.write_all(b"\"\n")
    }

    fn end(mut self) -> Result<()> {
        writeln!(self.input, "reset {BRANCH}\ndone")?;
        Ok(self.input.flush()?)
    }
}
