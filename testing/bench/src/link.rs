//! A slow network: a relay on loopback that passes on every byte, late.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use plumb_testkit::block_on;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

const CHUNK: usize = 16 << 10;

/// Returns an address that leads to `server` with a longer round trip, for the rest of this program's life.
pub(crate) fn lengthen(server: SocketAddr, round_trip: Duration) -> SocketAddr {
    block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, server, round_trip / 2));
            }
        });
        address
    })
}

async fn relay(near: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let far = TcpStream::connect(server).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
    tokio::join!(carry(from_near, to_far, delay), carry(from_far, to_near, delay));
    Ok(())
}

/// Reading goes on while earlier bytes wait, so the link is slow but not narrow.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (wire, mut arrivals) = mpsc::unbounded_channel();
    let read = async move {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = from.read(&mut chunk).await {
            let _ = wire.send((Instant::now() + delay, chunk[..length].to_vec()));
        }
    };
    let write = async move {
        while let Some((due, bytes)) = arrivals.recv().await {
            sleep_until(due).await;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(read, write);
}
