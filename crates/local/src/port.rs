//! Loopback ports for programs that cannot choose their own and say which.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::error::{Error, Result};

/// Below the ephemeral range, where any outgoing connection could take a port between our choice and its use.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A port that is free now, and that this process has not handed out lately.
pub fn free() -> Result<u16> {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(..)));
    for _ in CANDIDATES {
        let port = CANDIDATES.start + NEXT.fetch_add(1, Ordering::Relaxed) % (CANDIDATES.end - CANDIDATES.start);
        if is_free(port) {
            return Ok(port);
        }
    }
    Err(Error::NoFreePort)
}

pub(crate) fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
