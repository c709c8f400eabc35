//! Keeps a provider's resolver from removing what it has resolved before.
//!
//! The resolver applies only what it has just resolved, so the server removes its earlier fields unless somebody else
//! owns them too. The provider would then update the cloud from a spec that has lost, say, its subnets.

use plumb_object::resolved::{self, RESOLVED_EARLIER, RESOLVER};
use serde_json::{Value, json};

use crate::fields::merge_sets;

/// Gives a second owner to what has been resolved for the references that `manifest` states.
///
/// The values of a reference that it drops go back to the resolver alone, which removes them as it resolves the one
/// that takes its place. Lists need no second owner, since the manifest restates them.
pub(crate) fn share_resolved(entries: &mut Vec<Value>, manifest: &Value, live: &Value) {
    let position = |manager: &str| entries.iter().position(|entry| entry["manager"] == manager);
    let (resolver, earlier) = (position(RESOLVER), position(RESOLVED_EARLIER));
    let Some(newest) = resolver.or(earlier) else { return };
    let version = entries[newest]["apiVersion"].clone();
    let mut shared = json!({});
    for owner in resolver.into_iter().chain(earlier) {
        merge_sets(&mut shared, entries[owner]["fieldsV1"].clone());
    }
    for pointer in resolved::lists_with_references(manifest) {
        split_off(&mut shared, &members(&pointer));
    }
    let mut given_back = json!({});
    for pointer in resolved::abandoned(manifest, live) {
        if let Some(abandoned) = split_off(&mut shared, &members(&pointer)) {
            merge_sets(&mut given_back, abandoned);
        }
    }
    match resolver {
        _ if given_back == json!({}) => {}
        Some(resolver) => merge_sets(&mut entries[resolver]["fieldsV1"], given_back),
        // Its entry has gone with the last field that it owned.
        None => entries.push(entry(RESOLVER, &version, &given_back)),
    }

    let is_empty = shared == json!({});
    match earlier {
        Some(earlier) if is_empty => drop(entries.remove(earlier)),
        Some(earlier) => {
            entries[earlier]["apiVersion"] = version;
            entries[earlier]["fieldsV1"] = shared;
        }
        None if is_empty => {}
        None => entries.push(entry(RESOLVED_EARLIER, &version, &shared)),
    }
}

fn entry(manager: &str, version: &Value, fields: &Value) -> Value {
    json!({"manager": manager, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": fields})
}

/// The path in a field set to the field at a JSON pointer.
fn members(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|name| format!("f:{name}")).collect()
}

/// Removes a field from a set, with the structs that this leaves empty. Returns the set of just that field.
fn split_off(set: &mut Value, path: &[String]) -> Option<Value> {
    let (member, rest) = path.split_first()?;
    let set = set.as_object_mut()?;
    if rest.is_empty() {
        return Some(json!({member: set.remove(member)?}));
    }
    let inner = split_off(set.get_mut(member)?, rest)?;
    // Either would stand for the struct itself, which needs no second owner.
    if set[member] == json!({}) || set[member] == json!({".": {}}) {
        set.remove(member);
    }
    Some(json!({member: inner}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_references_value_goes_back_to_a_resolver_whose_entry_has_gone() {
        let stating = |fields: Value| json!({"spec": {"forProvider": fields}});
        let live = stating(json!({"keySelector": {"matchControllerRef": true}, "keyRef": {"name": "k"}, "key": "1"}));
        let fields = json!({"f:spec": {"f:forProvider": {"f:key": {}, "f:keyRef": {"f:name": {}}}}});
        let version = json!("example.org/v1");
        let mut entries = vec![entry(RESOLVED_EARLIER, &version, &fields)];
        share_resolved(&mut entries, &stating(json!({"roleSelector": {"matchControllerRef": true}})), &live);
        assert_eq!(entries, [entry(RESOLVER, &version, &fields)]);
    }
}
