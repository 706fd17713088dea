//! The process's standard input and output as async streams.

use tokio::io::{AsyncRead, AsyncWrite};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// tokio's own stdio crosses to a blocking thread for each read and write, which costs more than a whole call.
/// Pipes and sockets go on the event loop instead; files and terminals cannot.
#[cfg(unix)]
pub fn streams() -> (Input, Output) {
    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
    use tokio::net::unix::pipe::{Receiver, Sender};

    fn pollable(fd: BorrowedFd) -> Option<OwnedFd> {
        let (FileType::Fifo | FileType::Socket) = FileType::from_raw_mode(fstat(fd).ok()?.st_mode)
        else {
            return None;
        };
        fcntl_setfl(fd, fcntl_getfl(fd).ok()? | OFlags::NONBLOCK).ok()?;
        fd.try_clone_to_owned().ok()
    }

    let input = pollable(std::io::stdin().as_fd())
        .and_then(|fd| Receiver::from_owned_fd_unchecked(fd).ok());
    let output =
        pollable(std::io::stdout().as_fd()).and_then(|fd| Sender::from_owned_fd_unchecked(fd).ok());
    (
        input.map_or_else(
            || Box::new(tokio::io::stdin()) as Input,
            |pipe| Box::new(pipe),
        ),
        output.map_or_else(
            || Box::new(tokio::io::stdout()) as Output,
            |pipe| Box::new(pipe),
        ),
    )
}

#[cfg(not(unix))]
pub fn streams() -> (Input, Output) {
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}
