//! Kubernetes' libraries for IP addresses and CIDR ranges.

use std::net::IpAddr;

use cel::common::types::STRING_TYPE;
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};

use super::declare::{
    Declared, EnvExt, Returned, argument, boolean, integer, invalid, opaque_type, string, string_argument, value,
};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ip(IpAddr);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Cidr {
    /// As it is written, with any bits after the prefix.
    address: IpAddr,
    prefix_length: u32,
}

opaque_type!(IP, Ip, "net.IP", |_| 0);
opaque_type!(CIDR, Cidr, "net.CIDR", |_| 0);

pub(super) fn declare(env: &mut Env) -> Declared {
    env.function("isIP", [STRING_TYPE], |args| boolean(ip(&args, 0).is_ok()))?;
    env.function("ip", [STRING_TYPE], |args| value(Ip(ip(&args, 0)?)))?;
    env.function("ip.isCanonical", [STRING_TYPE], |args| {
        boolean(ip(&args, 0)?.to_string() == string_argument(&args, 0)?)
    })?;
    env.function("string", [IP], |args| string(ip(&args, 0)?.to_string()))?;
    env.method(IP, "family", [], |args| integer(if ip(&args, 0)?.is_ipv4() { 4 } else { 6 }))?;
    env.method(IP, "isUnspecified", [], |args| boolean(ip(&args, 0)?.is_unspecified()))?;
    env.method(IP, "isLoopback", [], |args| boolean(ip(&args, 0)?.is_loopback()))?;
    env.method(IP, "isLinkLocalUnicast", [], |args| boolean(is_link_local_unicast(ip(&args, 0)?)))?;
    env.method(IP, "isLinkLocalMulticast", [], |args| boolean(is_link_local_multicast(ip(&args, 0)?)))?;
    env.method(IP, "isGlobalUnicast", [], |args| boolean(is_global_unicast(ip(&args, 0)?)))?;

    env.function("isCIDR", [STRING_TYPE], |args| boolean(cidr(&args, 0).is_ok()))?;
    env.function("cidr", [STRING_TYPE], |args| value(cidr(&args, 0)?))?;
    env.function("string", [CIDR], |args| {
        let Cidr { address, prefix_length } = cidr(&args, 0)?;
        string(format!("{address}/{prefix_length}"))
    })?;
    env.method(CIDR, "ip", [], |args| value(Ip(cidr(&args, 0)?.address)))?;
    env.method(CIDR, "prefixLength", [], |args| integer(cidr(&args, 0)?.prefix_length.into()))?;
    env.method(CIDR, "masked", [], |args| {
        let range = cidr(&args, 0)?;
        value(Cidr { address: range.mask(range.address), ..range })
    })?;
    env.method(CIDR, "containsIP", [IP], contains_ip)?;
    env.method(CIDR, "containsIP", [STRING_TYPE], contains_ip)?;
    env.method(CIDR, "containsCIDR", [CIDR], contains_cidr)?;
    env.method(CIDR, "containsCIDR", [STRING_TYPE], contains_cidr)
}

/// An argument that is an address, or the text of one.
fn ip(args: &[CowVal<'_, '_>], index: usize) -> Result<IpAddr, ExecutionError> {
    match argument::<Ip>(args, index) {
        Ok(Ip(address)) => Ok(*address),
        Err(_) => parse_address(string_argument(args, index)?).ok_or_else(|| invalid("ip")),
    }
}

/// An argument that is a range, or the text of one.
fn cidr(args: &[CowVal<'_, '_>], index: usize) -> Result<Cidr, ExecutionError> {
    match argument::<Cidr>(args, index) {
        Ok(range) => Ok(*range),
        Err(_) => Cidr::parse(string_argument(args, index)?).ok_or_else(|| invalid("cidr")),
    }
}

fn contains_ip<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    boolean(cidr(&args, 0)?.contains(ip(&args, 1)?))
}

fn contains_cidr<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let outer = cidr(&args, 0)?;
    let inner = cidr(&args, 1)?;
    boolean(outer.prefix_length <= inner.prefix_length && outer.contains(inner.address))
}

/// Kubernetes refuses an IPv4 address in IPv6 form, which programs read in different ways.
fn parse_address(text: &str) -> Option<IpAddr> {
    let address: IpAddr = text.parse().ok()?;
    (address.to_canonical() == address).then_some(address)
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

/// Private addresses count as global.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
    !(is_broadcast
        || address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(address))
}

impl Cidr {
    fn parse(text: &str) -> Option<Self> {
        let (address, length) = text.split_once('/')?;
        let range = Self { address: parse_address(address)?, prefix_length: length.parse().ok()? };
        let longest = if range.address.is_ipv4() { 32 } else { 128 };
        // The length may have no sign and no leading zero.
        (range.prefix_length <= longest && range.prefix_length.to_string() == length).then_some(range)
    }

    /// The address without its bits after the prefix.
    fn mask(self, address: IpAddr) -> IpAddr {
        match address {
            IpAddr::V4(address) => {
                let host_bits = u32::MAX.checked_shr(self.prefix_length).unwrap_or(0);
                IpAddr::V4((address.to_bits() & !host_bits).into())
            }
            IpAddr::V6(address) => {
                let host_bits = u128::MAX.checked_shr(self.prefix_length).unwrap_or(0);
                IpAddr::V6((address.to_bits() & !host_bits).into())
            }
        }
    }

    fn contains(self, address: IpAddr) -> bool {
        self.mask(address) == self.mask(self.address)
    }
}
