//! The names that Crossplane derives for packages and their revisions.

const MAX_LABEL: usize = 63;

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
}
