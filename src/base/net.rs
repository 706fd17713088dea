//! Listening sockets, served on the thread that made them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;

const BACKLOG: u32 = 4096;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // On Windows this flag would let a second server take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub fn bind_loopback(port: u16) -> io::Result<TcpListener> {
    bind((Ipv4Addr::LOCALHOST, port).into())
}

/// Gives `serve` each connection until the task is aborted. Open connections outlive it.
pub fn accept<F: Future + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream, SocketAddr) -> F + 'static,
) -> JoinHandle<()> {
    actix::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let _ = stream.set_nodelay(true);
                    actix::spawn(serve(stream, peer));
                }
                // Usually out of file descriptors. Waiting clients stay in the backlog.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    })
}
