//! Finds out where a program listens. It is offered a free port, but many providers insist on their default one.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// An engine accepts connections before its container does, and then hangs up at once.
const HANG_UP: Duration = Duration::from_millis(200);
const LISTENING: &str = "0A";

/// How to tell a program's socket from that of whatever else may have its default port.
pub(crate) enum Owner {
    /// This process holds it.
    Process(u32),
    /// It is none of these, which were there before. A container's processes are not ours to look into.
    NotAmong(Vec<String>),
}

pub(crate) struct Port {
    pub(crate) offered: u16,
    /// Only for a program that shares this machine's network.
    pub(crate) default_port: Option<(u16, Owner)>,
}

impl Port {
    /// Where it listens, if it does. What is `known` from last time spares it a connection that it would log.
    pub(crate) async fn address(&self, known: Option<SocketAddr>) -> Option<SocketAddr> {
        let offered = SocketAddr::from((Ipv4Addr::LOCALHOST, self.offered));
        if known == Some(offered) || answers(offered).await {
            return Some(offered);
        }
        let (default_port, owner) = self.default_port.as_ref()?;
        listeners(*default_port)
            .iter()
            .any(|socket| owner.has(socket))
            .then(|| SocketAddr::new(offered.ip(), *default_port))
    }
}

async fn answers(address: SocketAddr) -> bool {
    let Ok(mut connection) = TcpStream::connect(address).await else { return false };
    timeout(HANG_UP, connection.read_u8()).await.map_or(true, |read| read.is_ok())
}

impl Owner {
    fn has(&self, socket: &String) -> bool {
        match self {
            Self::Process(id) => {
                let mut open = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
                open.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == Path::new(socket)))
            }
            Self::NotAmong(before) => !before.contains(socket),
        }
    }
}

/// The sockets that listen on a port, as Linux names them among a process's files.
pub(crate) fn listeners(port: u16) -> Vec<String> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let port = format!(":{port:04X}");
    let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&port) => {
            Some(format!("socket:[{inode}]"))
        }
        _ => None,
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(socket).collect()
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn the_usual_port_counts_only_if_the_program_itself_has_it() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, offered) = (listener.local_addr().unwrap(), plumb_local::free_port().unwrap());
        let found = async |owner| Port { offered, default_port: Some((address.port(), owner)) }.address(None).await;

        assert_eq!(found(Owner::Process(std::process::id())).await, Some(address));
        assert_eq!(found(Owner::Process(std::os::unix::process::parent_id())).await, None);
        assert_eq!(found(Owner::NotAmong(Vec::new())).await, Some(address));
        assert_eq!(found(Owner::NotAmong(listeners(address.port()))).await, None);
    }
}
