//! The UIDs and timestamps that an API server would assign. They are deterministic, so that output can be compared.

use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;
use sha1::{Digest, Sha1};

/// The value of every timestamp. `crossplane render` uses the same.
pub(crate) const NOW: &str = "2024-01-01T00:00:00Z";

/// An object's own UID, or else the version 5 UUID that Crossplane's rendering gives it. Children's names depend on it.
pub(crate) fn uid_of(object: &Value) -> String {
    if !object.uid().is_empty() {
        return object.uid().to_owned();
    }
    let ObjectRef { r#type, namespace, name } = ObjectRef::to(object);
    let namespace = namespace.unwrap_or_default();
    let seed = format!("{}/{}, Kind={}\0{namespace}\0{name}", r#type.group(), r#type.version(), r#type.kind);
    let mut bytes = Sha1::new().chain_update([0; 16]).chain_update(seed).finalize();
    bytes[6] = bytes[6] & 0x0f | 0x50;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_uid_is_a_name_based_uuid() {
        let app = json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": {"name": "a", "namespace": "n"}});
        assert_eq!(uid_of(&app), "5b9be70f-e581-5613-9762-20e8421451e8");
        assert_eq!(uid_of(&json!({"metadata": {"uid": "own"}})), "own");
    }
}
