//! The person at the terminal. Standard input may have carried the task, so answers come from the terminal itself.

use crate::base::text;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(30);

/// Its reads never block, so a prompt can be given up when somebody else answers first.
pub struct Terminal(File);

impl Terminal {
    /// `None` where nobody would see a prompt.
    pub fn open() -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits() as i32,
        );
        options.read(true).open("/dev/tty").ok().map(Self)
    }

    /// The line that is typed after `prompt` is shown, or `None` at the end of the input. Lines typed before are
    /// dropped: they were no answer to it.
    pub async fn ask(&self, prompt: &str) -> Option<String> {
        let mut chunk = [0; 1024];
        while (&self.0).read(&mut chunk).is_ok_and(|count| count > 0) {}
        let _ = write!(std::io::stderr(), "{} ", text::printable(prompt));
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            match (&self.0).read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tokio::time::sleep(LOOK_EVERY).await
                }
                Ok(0) | Err(_) => return None,
                Ok(count) => line.extend(&chunk[..count]),
            }
        }
        Some(String::from_utf8_lossy(&line).trim().to_owned())
    }
}
