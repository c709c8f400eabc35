//! Image references, checked so that no part of one can change a URL.
//!
//! `plumb_api::package::PackageName` reads only the last parts of a reference, and takes ones without a registry.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::Digest;
use crate::error::{Error, Result, quoted};

const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;
pub(crate) const DOCKER_HUB: &str = "index.docker.io";

/// `REGISTRY/REPOSITORY[:TAG][@DIGEST]`. There is no default registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Reference {
    /// The host, with its port if it has one.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The path within the registry.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag, if one is written.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The digest, if one is written.
    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// The registry and the repository.
    pub fn source(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// The digest, else the tag, else `latest`.
    pub fn identifier(&self) -> &str {
        self.digest().map(Digest::as_str).or(self.tag()).unwrap_or("latest")
    }

    /// Its repository at a tag or a digest.
    pub fn with_version(&self, tag_or_digest: &str) -> Result<Self> {
        let separator = if tag_or_digest.contains(':') { '@' } else { ':' };
        let other: Self = format!("{}{separator}{tag_or_digest}", self.source()).parse()?;
        let problem = || Error::invalid(format!("{} is neither a tag nor a digest", quoted(tag_or_digest)));
        if other.identifier() == tag_or_digest { Ok(other) } else { Err(problem()) }
    }

    /// Its repository at a digest.
    pub fn with_digest(&self, digest: &Digest) -> Self {
        Self { tag: None, digest: Some(digest.clone()), ..self.clone() }
    }

    /// The host and the repository to ask for. Only Docker Hub's differ from what is written.
    pub(crate) fn address(&self) -> (&str, String) {
        let host = canonical_host(&self.registry);
        let library = if host == DOCKER_HUB && !self.repository.contains('/') { "library/" } else { "" };
        (host, format!("{library}{}", self.repository))
    }

    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let (name, digest) = split(text, '@');
        let digest = digest.map(str::parse).transpose();
        let digest = digest.map_err(|_| "a digest is `sha256:` and 64 hexadecimal digits")?;
        if name.contains("://") {
            return Err("leave out the scheme");
        }
        let is_host = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
        let (registry, rest) = (name.split_once('/').filter(is_host))
            .ok_or("it must start with a registry, as in xpkg.crossplane.io/crossplane-contrib/provider-nop:v0.5.0")?;
        let (repository, tag) = split(rest, ':');
        if !is_authority(registry) {
            return Err("a registry is a host name or an address, with an optional port");
        }
        if repository.len() > MAX_NAME || !repository.split('/').all(is_component) {
            return Err(
                "a repository has at most 255 lower-case letters and digits, with `.`, `_`, `-` or `/` between",
            );
        }
        if !tag.is_none_or(is_tag) {
            return Err(
                "a tag has 1 to 128 letters, digits, `_`, `.` and `-`, and starts with neither of the last two",
            );
        }
        Ok(Self { registry: registry.into(), repository: repository.into(), tag: tag.map(Into::into), digest })
    }
}

/// The host to connect to. Only Docker Hub goes by several names.
pub(crate) fn canonical_host(host: &str) -> &str {
    if matches!(host, "docker.io" | "registry-1.docker.io") { DOCKER_HUB } else { host }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_authority(text: &str) -> bool {
    let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, "443"));
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.len() <= MAX_NAME && host.strip_suffix('.').unwrap_or(host).split('.').all(is_label),
    };
    is_host && !port.starts_with('+') && port.parse::<u16>().is_ok()
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "._-".contains(c))
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= MAX_TAG && text.starts_with(is_word) && text.chars().all(|c| is_word(c) || ".-".contains(c))
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|why| Error::invalid(format!("{} is not an image reference: {why}", quoted(text))))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source())?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_read_back_as_written() {
        let digest = Digest::of(b"");
        for (text, source, identifier) in [
            ("xpkg.example.org/a/b:v1.2.3".into(), "xpkg.example.org/a/b", "v1.2.3"),
            ("localhost/a".into(), "localhost/a", "latest"),
            ("[::1]:5000/a_b:X_1".into(), "[::1]:5000/a_b", "X_1"),
            (format!("registry:5000/a:v1@{digest}"), "registry:5000/a", digest.as_str()),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!((reference.source().as_str(), reference.identifier()), (source, identifier));
            assert_eq!(reference.to_string(), text);
        }
        let official: Reference = "docker.io/nginx".parse().unwrap();
        assert_eq!(official.address(), (DOCKER_HUB, "library/nginx".into()));
        assert_eq!(official.with_version(digest.as_str()), Ok(official.with_digest(&digest)));
        assert!(official.with_version(">=1").is_err());
    }

    #[test]
    fn what_could_change_a_url_is_refused() {
        let tag = |length| format!("a.b/c:{}", "t".repeat(length));
        assert!(tag(MAX_TAG).parse::<Reference>().is_ok());
        for (text, problem) in [
            ("acme/provider:v1", "must start with a registry"),
            ("https://a.b/c", "leave out the scheme"),
            ("a.b:99999/c", "a registry is"),
            ("a.b#x/c", "a registry is"),
            ("a.b/../c", "a repository has"),
            ("a.b/Upper", "a repository has"),
            ("a.b/c:..", "a tag has"),
            ("a.b/c:v1?x", "a tag has"),
            (&tag(MAX_TAG + 1), "a tag has"),
            ("a.b/c@sha256:abc", "a digest is"),
        ] {
            assert!(text.parse::<Reference>().unwrap_err().to_string().contains(problem), "{text}");
        }
    }
}
