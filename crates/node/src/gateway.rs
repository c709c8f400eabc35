//! The proxy through which the API server calls Services, as it would through Konnectivity on a hosted cluster.
//!
//! So a webhook keeps its reference to a Service, and has to show a certificate for that Service's name.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::routes::Routes;

/// How long a call waits for a pod that is still starting. A webhook has ten seconds by default.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: u64 = 4096;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) fn listen(socket: &Path) -> io::Result<UnixListener> {
    drop(fs::remove_file(socket));
    match (UnixListener::bind(socket), socket.parent().zip(socket.file_name())) {
        // The path is too long for a socket, but Linux has a short one for every open folder.
        (Err(error), Some((folder, name))) if error.kind() == io::ErrorKind::InvalidInput => {
            let folder = File::open(folder)?;
            UnixListener::bind(Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        (bound, _) => bound,
    }
}

pub(crate) async fn serve(listener: UnixListener, routes: Arc<Routes>) {
    let mut calls = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((caller, _)) => {
                calls.spawn(relay(caller, routes.clone()));
            }
            Err(_) => sleep(ACCEPT_BACKOFF).await,
        }
        while calls.try_join_next().is_some() {}
    }
}

async fn relay(mut caller: UnixStream, routes: Arc<Routes>) -> io::Result<()> {
    let target = read_target(&mut caller).await?;
    let Some(mut callee) = timeout(CONNECT_TIMEOUT, connect(&target, &routes)).await.ok().flatten() else {
        return caller
            .write_all(b"HTTP/1.1 503 nothing that plumb up runs is listening behind this Service\r\n\r\n")
            .await;
    };
    callee.set_nodelay(true)?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut caller, &mut callee).await.map(drop)
}

/// Reads `CONNECT host:port` and its headers. The caller sends nothing more until it has an answer.
async fn read_target(caller: &mut UnixStream) -> io::Result<String> {
    let mut lines = BufReader::new(caller.take(MAX_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let target = request.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
    target.map(str::to_owned).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// A Service of the type ExternalName comes here by that name, and is called as it would be without a proxy.
async fn connect(target: &str, routes: &Routes) -> Option<TcpStream> {
    if target.parse::<SocketAddrV4>().is_ok_and(|address| plumb_local::is_service_address(*address.ip())) {
        TcpStream::connect(routes.find(target).await?).await.ok()
    } else {
        TcpStream::connect(target).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_of_any_depth_can_hold_the_socket_again_and_again() {
        let temp = tempfile::tempdir().unwrap();
        let socket = temp.path().join("deep".repeat(40)).join("gateway.sock");
        fs::create_dir(socket.parent().unwrap()).unwrap();
        for _ in 0..2 {
            listen(&socket).unwrap();
            assert!(socket.exists());
        }
    }
}
