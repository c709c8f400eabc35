//! How the Operations of a CronOperation or WatchOperation are named and labelled after it.

use plumb_object::MAX_LABEL_VALUE;
use sha2::{Digest, Sha256};

/// Leaves room, in a name of 253 characters, for a dash and a time in seconds.
const MAX_NAME_PREFIX: usize = 242;
const HASH_DIGITS: usize = 10;
/// A WatchOperation's suffix has this many hexadecimal digits. A CronOperation's has more, all decimal.
pub(super) const WATCH_SUFFIX_DIGITS: usize = 7;

/// The value of the label that a trigger of this name puts on its Operations.
pub fn trigger_label(trigger: &str) -> String {
    shortened(trigger, MAX_LABEL_VALUE)
}

/// Whether a trigger could have given an Operation this name. A copy made by hand has the label, and another name.
pub fn is_named_after(trigger: &str, operation: &str) -> bool {
    let suffix = operation.strip_prefix(&operation_name(trigger, "")).unwrap_or_default();
    suffix.len() >= WATCH_SUFFIX_DIGITS && suffix.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub(super) fn operation_name(trigger: &str, suffix: &str) -> String {
    format!("{}-{suffix}", shortened(trigger, MAX_NAME_PREFIX))
}

/// Cuts a name that exceeds the limit, and ends it in a hash that keeps apart two long names that start alike.
fn shortened(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = name[..name.floor_char_boundary(limit - HASH_DIGITS - 1)].trim_end_matches(['.', '-']);
    format!("{start}-{}", &hex::encode(Sha256::digest(name))[..HASH_DIGITS])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_does_not_fit_is_shortened_and_it_stays_distinct() {
        let longest = "a".repeat(63);
        assert_eq!(trigger_label(&longest), longest);
        let [one, other] = ["b", "c"].map(|end| trigger_label(&format!("{longest}{end}")));
        assert!(one != other && one.len() == 63);
        assert!(!trigger_label(&format!("{}.{longest}", "a".repeat(51))).contains(".-"));

        let trigger = "a".repeat(253);
        let operation = operation_name(&trigger, "1800000000");
        assert!(operation.len() == 253 && is_named_after(&trigger, &operation));
        assert!(!is_named_after("backup", "backup-copy") && !is_named_after("backup", "backup-2"));
    }
}
