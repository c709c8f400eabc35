//! Timestamps as Kubernetes objects hold them.

use jiff::Timestamp;

/// Go writes an unset time as the year 1, which counts as none.
pub(crate) fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}
