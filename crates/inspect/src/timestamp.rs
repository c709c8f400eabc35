//! Timestamps as Kubernetes objects hold them.

use jiff::Timestamp;
use plumb_object::ObjectExt;
use plumb_object::json::text;
use serde_json::Value;

/// Parses a timestamp. Go writes an unset time as the year 1, which counts as none.
pub(crate) fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

/// When anything outside the status was last written, as `managedFields` has it.
pub(crate) fn last_spec_write(object: &Value) -> Option<Timestamp> {
    let entries = object.managed_fields().iter().filter(|entry| entry["subresource"] != "status");
    entries.filter_map(|entry| parse_time(text(&entry["time"]))).max()
}
