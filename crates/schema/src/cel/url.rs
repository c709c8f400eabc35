//! Kubernetes' URL library.
//!
//! It reads URLs as Go does. The `url` crate follows browsers, which refuse a bare path, drop a default port and
//! rewrite hosts and paths.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv6Addr;

use cel::Env;
use cel::common::types::{CelMap, CelMapKey, STRING_TYPE};
use cel::common::value::Val;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::declare::{
    Declared, EnvExt, argument, boolean, invalid, opaque_type, string, string_argument, string_list, value,
};

/// The punctuation that any part of a URL may hold unescaped.
const PUNCTUATION: &str = "-._~!$&'()*+,;=:%";
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

/// The parts of a URL, each with its escapes.
#[derive(Clone, Debug, Default, PartialEq)]
struct Url {
    scheme: String,
    user: String,
    /// With the port.
    host: String,
    /// What follows the scheme if that is no path, as in `mailto:a@example.com`.
    opaque: String,
    path: String,
    query: String,
    fragment: String,
}

opaque_type!(URL, Url, "kubernetes.URL", |url| {
    let Url { scheme, user, host, opaque, path, query, fragment } = url;
    [scheme, user, host, opaque, path, query, fragment].map(String::len).iter().sum()
});

pub(super) fn declare(env: &mut Env) -> Declared {
    env.function("isURL", [STRING_TYPE], |args| boolean(is_url(string_argument(&args, 0)?)))?;
    env.function("url", [STRING_TYPE], |args| {
        let url = Url::parse(string_argument(&args, 0)?).ok_or_else(|| invalid("url"))?;
        value(url)
    })?;
    env.method(URL, "getScheme", [], |args| string(&argument::<Url>(&args, 0)?.scheme))?;
    env.method(URL, "getHost", [], |args| string(unescape(&argument::<Url>(&args, 0)?.host)))?;
    env.method(URL, "getHostname", [], |args| {
        let (name, _) = split_port(&argument::<Url>(&args, 0)?.host);
        string(unescape(without_brackets(name).unwrap_or(name)))
    })?;
    env.method(URL, "getPort", [], |args| string(split_port(&argument::<Url>(&args, 0)?.host).1))?;
    env.method(URL, "getEscapedPath", [], |args| string(argument::<Url>(&args, 0)?.escaped_path()))?;
    env.method(URL, "getQuery", [], |args| {
        let mut entries: HashMap<CelMapKey<'_>, Box<dyn Val>> = HashMap::new();
        for (name, values) in argument::<Url>(&args, 0)?.parameters() {
            entries.insert(name.into(), Box::new(string_list(values)));
        }
        value(CelMap::from(entries))
    })
}

/// Whether an HTTP request could ask for it: it is an absolute URL or an absolute path.
pub(super) fn is_url(text: &str) -> bool {
    Url::split(text, false).is_some()
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let (located, fragment) = text.split_once('#').unwrap_or((text, ""));
        if !is_url(text) || !has_valid_escapes(fragment) {
            return None;
        }
        Some(Self { fragment: fragment.into(), ..Self::split(located, true)? })
    }

    /// In a request `//a` is a path. With `host_needs_no_scheme`, it is a host.
    fn split(text: &str, host_needs_no_scheme: bool) -> Option<Self> {
        if text.contains(|character: char| character.is_ascii_control()) {
            return None;
        }
        if text == "*" {
            return Some(Self { path: text.into(), ..Self::default() });
        }
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query: query.into(), ..Self::default() };
        if !path.starts_with('/') {
            url.opaque = path.into();
            return (!scheme.is_empty()).then_some(url);
        }
        if let Some(rest) = path.strip_prefix("//")
            && (!scheme.is_empty() || (host_needs_no_scheme && !rest.starts_with('/')))
        {
            let (authority, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            if !is_user(user) || !is_host(host) {
                return None;
            }
            url.user = user.into();
            url.host = host.into();
            path = after;
        }
        url.path = path.into();
        has_valid_escapes(path).then_some(url)
    }

    /// The path as it is written, unless something in it has to be escaped.
    fn escaped_path(&self) -> String {
        if self.path.chars().all(|character| is_plain(character) || "/@[]".contains(character)) {
            return self.path.clone();
        }
        let bytes: Vec<u8> = percent_decode_str(&self.path).collect();
        percent_encode(&bytes, ESCAPED_IN_PATH).to_string()
    }

    /// The values of each query parameter. A malformed one is skipped.
    fn parameters(&self) -> BTreeMap<String, Vec<String>> {
        let mut parameters: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for pair in self.query.replace('+', " ").split('&') {
            if !pair.is_empty() && !pair.contains(';') && has_valid_escapes(pair) {
                let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
                parameters.entry(unescape(name)).or_default().push(unescape(value));
            }
        }
        parameters
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || PUNCTUATION.contains(character)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "+-.".contains(character))
}

fn is_user(text: &str) -> bool {
    text.chars().all(|character| is_plain(character) || character == '@') && has_valid_escapes(text)
}

fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    if !port.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    if name.starts_with('[') {
        let address = without_brackets(name).and_then(|inner| inner.split("%25").next());
        return address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    }
    // Only `%` itself, and what is not ASCII, may be escaped.
    let may_be_escaped =
        |digits: &str| digits.starts_with("25") || !digits.starts_with(|first| ('0'..'8').contains(&first));
    name.chars().all(|character| is_plain(character) || !character.is_ascii() || "[]<>\"".contains(character))
        && has_valid_escapes(name)
        && name.split('%').skip(1).all(may_be_escaped)
}

fn split_port(host: &str) -> (&str, &str) {
    match host.rsplit_once(':') {
        Some(parts) if without_brackets(host).is_none() => parts,
        _ => (host, ""),
    }
}

fn without_brackets(name: &str) -> Option<&str> {
    name.strip_prefix('[')?.strip_suffix(']')
}

fn has_valid_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
