//! The spec that describes an existing resource. No I/O.

use plumb_object::json::fields;
use plumb_object::{Metadata, ObjectExt};
use serde_json::{Map, Value};

use super::options::ADOPTION_POLICY;
use super::ownership;
use super::record::Paths;
use crate::model::{Field, Kind, Live, Referent};
use crate::patterns::set;
use crate::patterns::tags::{self, Tags};

/// The field manager of ACK's controllers, which comes from the name of their binary.
const ACK_MANAGER: &str = "controller";

/// The shortest spec under which nothing about `live` would change. What AWS never reports stays as it was `written`.
pub(super) fn spec_of(kind: &Kind, live: &Live, written: &Value, default_tags: &Tags) -> Value {
    let mut spec = Value::Object(Map::new());
    for field in &kind.spec {
        let value = if field.unreported { &written[&field.name] } else { &live.spec[&field.name] };
        if field.is_worth_stating(value) {
            set(&mut spec, &field.name, named_members(field, value, &written[&field.name]));
        }
    }
    // A value that was put into a Secret is not to be written out.
    for reference in kind.references.iter().filter(|reference| matches!(reference.referent, Referent::Secret)) {
        if let Some(stated) = written.get(&reference.at) {
            set(&mut spec, &reference.at, stated.clone());
            set(&mut spec, &reference.fills, Value::Null);
        }
    }
    if let Some((at, mut own)) = kind.tags.zip(live.tags.clone()) {
        own.retain(|key, _| !(tags::is_reserved(key) || default_tags.contains_key(key)));
        if !written[at.field()].is_null() {
            let named = at.read(written);
            own.retain(|key, _| named.contains_key(key));
        }
        set(&mut spec, at.field(), at.write(&own));
    }
    spec
}

/// Where the manifest lists members, only those are filled in. Applying it again replaces the list, and any other
/// member would then count as dropped.
fn named_members(field: &Field, live: &Value, written: &Value) -> Value {
    let Some(members) = field.members.filter(|_| !written.is_null()) else { return live.clone() };
    let (named, mut filled) = (members.of(written), live.clone());
    members.retain(&mut filled, |name| named.iter().any(|(other, _)| *other == name));
    for (name, stated) in named {
        let Some(member) = members.get_mut(&mut filled, name) else { continue };
        for part in members.parts.iter().filter(|part| stated[**part].is_null()) {
            set(member, part, Value::Null);
        }
    }
    filled
}

/// The fields that filling a spec has added or changed.
pub(super) fn filled_fields(written: &Value, filled: &Value) -> Paths {
    let changed = fields(filled).filter(|(name, value)| written[*name] != **value);
    changed.map(|(name, _)| name.clone()).collect()
}

/// The fields that a controller may have filled in before a record was kept. `object` must have its `managedFields`.
pub(super) fn inherited_fields(metadata: &Metadata, object: &Value) -> Paths {
    let was_filled = ownership::is_adopted(metadata)
        && metadata.annotations.get(ADOPTION_POLICY).is_some_and(|policy| policy == "adopt");
    let is_acks = |name: &str| {
        let mut entries = object.managed_fields().iter();
        entries
            .any(|entry| entry["manager"] == ACK_MANAGER && !entry["fieldsV1"]["f:spec"][format!("f:{name}")].is_null())
    };
    let names = object["spec"].as_object().into_iter().flat_map(Map::keys);
    names.filter(|name| was_filled || is_acks(name)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_stays_a_reference() {
        let kind = crate::kinds::ALL.iter().find(|kind| kind.name == "Subscription").unwrap();
        let live = Live { spec: json!({"protocol": "https", "endpoint": "https://a/hunter2"}), ..Live::default() };
        let written = json!({"protocol": "https", "endpointSecretRef": {"name": "to", "key": "url"}});
        assert_eq!(spec_of(kind, &live, &written, &Tags::new()), written);
    }

    #[test]
    fn what_ack_wrote_into_a_spec_counts_as_filled() {
        let entry = |manager, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let managers = [entry("kubectl", "f:name"), entry("controller", "f:encryption")];
        let object = json!({"metadata": {"managedFields": managers}, "spec": {"name": "a", "encryption": {}}});
        assert_eq!(Vec::from_iter(inherited_fields(&Metadata::default(), &object)), ["encryption"]);

        let annotations = [(ownership::ADOPTED.into(), "true".into()), (ADOPTION_POLICY.into(), "adopt".into())].into();
        assert_eq!(inherited_fields(&Metadata { annotations, ..Metadata::default() }, &object).len(), 2);
    }

    #[test]
    fn a_list_in_the_manifest_gains_no_member() {
        let index = |name| json!({"indexName": name, "onDemandThroughput": {"maxReadRequestUnits": 5}});
        let replicas = json!([{"regionName": "eu"}, {"regionName": "us"}]);
        let spec = json!({"tableReplicas": replicas, "globalSecondaryIndexes": [index("a"), index("b")]});
        let live = Live { spec, tags: Some([("cost".into(), "7".into())].into()), ..Live::default() };
        let written = json!({"tableReplicas": [{"regionName": "eu"}], "globalSecondaryIndexes": [{"indexName": "a"}]});
        let mut with_tags = written.clone();
        with_tags["tags"] = json!([]);
        assert_eq!(spec_of(crate::kinds::named("Table"), &live, &with_tags, &Tags::new()), written);
    }
}
