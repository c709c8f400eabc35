//! URLs, as Go's `net/url` splits and escapes them.

use std::net::Ipv6Addr;
use std::rc::Rc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::call::Library;
use crate::go::strings;
use crate::value::{Map, Value};
use crate::{CallResult, unsupported};

/// What each part escapes.
const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const USER: &AsciiSet = &QUERY.remove(b'$').remove(b'&').remove(b'+').remove(b',').remove(b';').remove(b'=');
const PATH: &AsciiSet = &USER.remove(b'/').remove(b':').remove(b'@');
const FRAGMENT: &AsciiSet = &PATH.remove(b'?').remove(b'!').remove(b'(').remove(b')').remove(b'*');
const HOST: &AsciiSet = &USER
    .remove(b'!')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b'\'')
    .remove(b':')
    .remove(b'[')
    .remove(b']')
    .remove(b'<')
    .remove(b'>')
    .remove(b'"');

pub(super) fn add(library: &mut Library) {
    library.add("urlParse", |url: String| parse(&url));
    library.add("urlJoin", |parts: Rc<Map>| join(&parts));
}

pub(super) fn escape_query(text: &[u8]) -> String {
    escape(text, QUERY).replace("%20", "+")
}

fn escape(text: impl AsRef<[u8]>, set: &'static AsciiSet) -> String {
    percent_encode(text.as_ref(), set).to_string()
}

fn unescape(text: &str) -> CallResult<Vec<u8>> {
    let is_byte =
        |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
    if text.split('%').skip(1).all(is_byte) {
        Ok(percent_decode_str(text).collect())
    } else {
        Err("a `%` escape is malformed".into())
    }
}

fn parse(url: &str) -> CallResult<Value> {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    if url.contains(|character: char| character.is_ascii_control()) {
        return Err("the URL has a control character".into());
    }
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", url));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            ("", authority, path)
        }
        _ if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        _ if starts_like_a_scheme(rest) => return Err("the URL has no valid scheme before its colon".into()),
        _ => ("", "", rest),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    Ok(Value::dict([
        ("scheme", scheme.to_ascii_lowercase().into()),
        ("opaque", opaque.into()),
        ("userinfo", user_info(user)?.into()),
        ("host", host.into()),
        ("hostname", host_name(host)?.into()),
        ("path", unescape(path)?.into()),
        ("query", query.into()),
        ("fragment", unescape(fragment)?.into()),
    ]))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn starts_like_a_scheme(path: &str) -> bool {
    path.split('/').next().is_some_and(|first| first.contains(':'))
}

/// The user and the password, escaped anew.
fn user_info(text: &str) -> CallResult<String> {
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c)) {
        return Err("the user or the password has a character that must be escaped".into());
    }
    let parts = text.splitn(2, ':').map(|part| unescape(part).map(|part| escape(part, USER)));
    Ok(parts.collect::<CallResult<Vec<_>>>()?.join(":"))
}

/// The host without its port and brackets.
fn host_name(host: &str) -> CallResult<&str> {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => name,
        _ => host,
    };
    let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    let is_plain = |c: char| !c.is_ascii() || (!":[]".contains(c) && escape([c as u8], HOST).len() == 1);
    match address {
        Some(address) if address.parse::<Ipv6Addr>().is_ok() => Ok(address),
        None if name.chars().all(is_plain) => Ok(name),
        _ => Err(unsupported("this host or port, which is malformed or unusual")),
    }
}

fn join(parts: &Map) -> CallResult<String> {
    let part = |name| -> CallResult<Vec<u8>> {
        match parts.get(name) {
            None => Ok(Vec::new()),
            Some(ref value) if let Some(text) = value.as_text() => Ok(text.to_vec()),
            Some(other) => Err(format!("{name} must be a string, and is {}", other.describe_type()).into()),
        }
    };
    let marked =
        |before: &str, text: String, after: &str| if text.is_empty() { text } else { [before, &text, after].concat() };
    let verbatim = |name| part(name).map(|text| strings::lossy(&text));
    let scheme = marked("", verbatim("scheme")?, ":");
    let authority = marked("", user_info(&verbatim("userinfo")?)?, "@") + &escape(part("host")?, HOST);
    let (opaque, path) = (verbatim("opaque")?, part("path")?);
    let path = if path == b"*" { "*".into() } else { escape(path, PATH) };
    let middle = match (scheme.is_empty() && authority.is_empty(), authority.is_empty() && path.is_empty()) {
        _ if !opaque.is_empty() => opaque,
        (true, _) if starts_like_a_scheme(&path) => format!("./{path}"),
        (true, _) | (_, true) => path,
        _ if path.is_empty() || path.starts_with('/') || part("host")?.is_empty() => format!("//{authority}{path}"),
        _ => format!("//{authority}/{path}"),
    };
    Ok([scheme, middle, marked("?", verbatim("query")?, ""), marked("#", escape(part("fragment")?, FRAGMENT), "")]
        .concat())
}
