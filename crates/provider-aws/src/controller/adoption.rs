//! The spec that describes an existing resource. No I/O.

use serde_json::{Map, Value};

use crate::model::{Kind, Live, Referent};
use crate::patterns::set;
use crate::patterns::tags::{self, Tags};

/// The shortest spec under which nothing about `live` would change. What AWS never reports stays as it was `written`.
pub(super) fn spec_of(kind: &Kind, live: &Live, written: &Value, default_tags: &Tags) -> Value {
    let mut spec = Value::Object(Map::new());
    for field in &kind.spec {
        let value = if field.unreported { &written[&field.name] } else { &live.spec[&field.name] };
        if field.is_worth_stating(value) {
            set(&mut spec, &field.name, value.clone());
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
        set(&mut spec, at.field(), at.write(&own));
    }
    spec
}

/// The merge patch that turns one value into another.
pub(super) fn patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    old.keys().chain(new.keys()).map(|name| (name.clone(), patch(&from[name], &to[name]))).collect()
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
    fn a_patch_removes_what_the_resource_does_not_have() {
        let (from, to) = (json!({"policyRef": {}, "tags": {"old": "x"}}), json!({"name": "a", "tags": {"new": "y"}}));
        assert_eq!(patch(&from, &to), json!({"name": "a", "policyRef": null, "tags": {"new": "y", "old": null}}));
    }
}
