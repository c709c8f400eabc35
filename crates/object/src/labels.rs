//! What Kubernetes accepts as a label.

use std::collections::BTreeMap;

/// The longest value that a label can have, and so the longest name for an object that labels refer to.
pub const MAX_LABEL_VALUE: usize = 63;
const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;

/// Refuses a selector with a label that no object can have, which would otherwise just never match.
pub fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), String> {
    const RULE: &str = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    for (key, value) in labels {
        let (prefix, name) = key.split_once('/').map_or((None, key.as_str()), |(prefix, name)| (Some(prefix), name));
        if !is_name(name) || !prefix.is_none_or(is_domain) {
            return Err(format!("{key:?} is not a label key: after an optional domain and '/', it is {RULE}"));
        }
        if !value.is_empty() && !is_name(value) {
            return Err(format!("{value:?}, given for {key}, is not a label value, which is {RULE}"));
        }
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    let is_part = |part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    text.len() <= MAX_PREFIX && text.split('.').all(is_part)
}

fn is_word(text: &str, anywhere: fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(anywhere) && text.ends_with(anywhere) && text.chars().all(|c| anywhere(c) || inside.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labels_that_can_exist_pass() {
        let passes = |key: &str, value: &str| check_labels(&[(key.into(), value.into())].into()).is_ok();
        assert!(passes("example.org/A_b", "v1.2") && passes("a", ""));
        for (key, value) in [("", "a"), ("/a", "a"), ("A.org/a", "a"), ("a/b/c", "a"), ("a", "x,y"), ("a", "*")] {
            assert!(!passes(key, value), "{key}={value}");
        }
        assert!(!passes("a", &"v".repeat(64)));
    }
}
