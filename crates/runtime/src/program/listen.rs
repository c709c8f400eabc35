//! Opens the ports of probes, metrics and the webhook.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;

/// Opens a port. The address `::` stands for all of IPv4 and IPv6. An error names the flag that chose it.
pub async fn listen(address: impl Into<SocketAddr>, flag: &str) -> Result<TcpListener> {
    let address = address.into();
    let listener = if address.ip() == Ipv6Addr::UNSPECIFIED {
        on_every_address(address.port()).await
    } else {
        TcpListener::bind(address).await
    };
    listener.with_context(|| format!("cannot listen on {}, port {} ({flag})", address.ip(), address.port()))
}

async fn on_every_address(port: u16) -> io::Result<TcpListener> {
    let socket = match TcpSocket::new_v6() {
        // The kernel was built or booted without IPv6.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
        }
        socket => socket?,
    };
    // Otherwise the sysctl `net.ipv6.bindv6only` would decide whether IPv4 is served.
    SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn the_unspecified_address_serves_both_families_on_one_port() {
        let listener = listen((Ipv6Addr::UNSPECIFIED, 0), "--port").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        for loopback in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
            let connected = TcpStream::connect((loopback, port)).await;
            let _client = connected.expect("the test needs ::1, from `sysctl net.ipv6.conf.lo.disable_ipv6=0`");
            assert_eq!(listener.accept().await.unwrap().1.ip().to_canonical(), loopback);
        }
    }

    #[tokio::test]
    async fn a_port_that_is_taken_in_one_family_is_an_error_and_not_half_served() {
        let taken = listen((Ipv6Addr::LOCALHOST, 0), "--port").await.unwrap();
        let port = taken.local_addr().unwrap().port();
        let error = listen((Ipv6Addr::UNSPECIFIED, port), "--port").await.unwrap_err();
        assert_eq!(error.to_string(), format!("cannot listen on ::, port {port} (--port)"));
    }
}
