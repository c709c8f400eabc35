//! The names that Crossplane derives for packages and their revisions.

use crate::Digest;

const MAX_LABEL: usize = 63;
/// The highest generation of a package that a revision's name is tried against. The package's own is no bound, since a
/// restore sets that back to 1.
const MAX_GENERATION: i64 = 10_000;

/// Text as a DNS label: of its first 63 bytes, separators become dashes, and all but lower case and digits is dropped.
pub fn dns_label(text: &str) -> String {
    let kept = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' => Some(char::from(byte)),
        b'.' | b'/' | b':' | b'-' => Some('-'),
        _ => None,
    };
    text.bytes().take(MAX_LABEL).filter_map(kept).collect::<String>().trim_matches('-').into()
}

/// A DNS label made of at most 50 characters of a name and 12 of a hash.
pub fn friendly_id(name: &str, hash: &str) -> String {
    let start = |text: &str, length| text[..text.floor_char_boundary(length)].to_owned();
    dns_label(&format!("{}-{}", start(name, 50), start(hash, 12)))
}

/// The name that Crossplane gives a revision from v2.4 on. Earlier releases and Plumbline use the digest itself.
pub fn name_by_generation(package: &str, digest: &Digest, generation: i64) -> String {
    friendly_id(package, with_generation(digest, generation).hex())
}

/// Whether a revision's name was derived from a digest, in either way.
pub fn is_named_after(revision: &str, digest: &Digest) -> bool {
    let digits = revision.rsplit('-').next().unwrap_or_default();
    digest.hex().starts_with(digits)
        || (1..=MAX_GENERATION).any(|generation| with_generation(digest, generation).hex().starts_with(digits))
}

fn with_generation(digest: &Digest, generation: i64) -> Digest {
    Digest::of(format!("{}|{generation}", digest.hex()).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_dns_labels() {
        assert_eq!(dns_label("acme/provider_Big.v2/"), "acme-providerig-v2");
        assert_eq!(dns_label(&format!("{}/b", "a".repeat(62))), "a".repeat(62));
        assert_eq!(friendly_id("shop", "0123456789abcdef"), "shop-0123456789ab");
        assert_eq!(friendly_id(&"n".repeat(80), "0123456789abcdef"), format!("{}-0123456789ab", "n".repeat(50)));
    }

    #[test]
    fn a_revision_is_known_by_its_digest_with_or_without_a_generation() {
        let [digest, other] = ["ab", "cd"].map(|pair| format!("sha256:{}", pair.repeat(32)).parse::<Digest>().unwrap());
        assert_eq!(name_by_generation("shop", &digest, 3), "shop-d1e212fb9ee6");
        for name in [friendly_id("shop", digest.hex()), name_by_generation("shop", &digest, 3)] {
            assert!(is_named_after(&name, &digest) && !is_named_after(&name, &other), "{name}");
        }
    }
}
