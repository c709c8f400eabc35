//! Which members a collection should have. Nothing here does I/O.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use plumb_api::names::label::HIDDEN_VALUES;
use plumb_client::Selector;
use plumb_managed::{ConfigName, Failure};
use plumb_object::{Metadata, ObjectExt, ObjectRef, OwnerReference, TypeRef, check_labels};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::api::collection::{Criteria, Operator, Requirement, Spec};
use crate::api::{COLLECTION, Family, OBJECT};
use crate::object::invalid;

pub(super) const MEMBERSHIP: &str = "kubernetes.crossplane.io/owned-by-collection";
const NAME_DIGITS: usize = 7;

/// What to ask the cluster for. The answer is narrowed further by [`manifests`].
pub(super) fn selection(criteria: &Criteria) -> Result<(TypeRef, Selector), Failure> {
    let mistake = |why: String| invalid(format!("spec.observeObjects.selector.{why}"));
    let labels = criteria.selector.match_labels.clone().unwrap_or_default();
    check_labels(&labels).map_err(|why| mistake(format!("matchLabels: {why}")))?;
    for (index, Requirement { operator, values, .. }) in criteria.selector.match_expressions.iter().enumerate() {
        if matches!(operator, Operator::In | Operator::NotIn) == values.is_empty() {
            return Err(mistake(format!(
                "matchExpressions[{index}]: In and NotIn need values, and no other takes any"
            )));
        }
    }
    Ok((
        TypeRef::new(&criteria.api_version, &criteria.kind),
        Selector { namespace: criteria.namespace.clone(), labels },
    ))
}

/// The manifest of a member for each of the `found` objects that the collection selects.
pub(super) fn manifests(collection: &Metadata, family: Family, spec: &Spec, found: &[Arc<Metadata>]) -> Vec<Value> {
    let Criteria { api_version, kind, selector, .. } = &spec.observe_objects;
    let template = &spec.object_template.metadata;
    let mut labels = template.labels.clone().unwrap_or_default();
    labels.insert(MEMBERSHIP.into(), collection.name.clone());
    let owner = OwnerReference::controlled_by(family.kind(COLLECTION), collection);
    let shared = Metadata {
        namespace: collection.namespace.clone(),
        annotations: template.annotations.clone().unwrap_or_default(),
        owner_references: vec![OwnerReference { controller: false, block_owner_deletion: false, ..owner }],
        labels,
        ..Metadata::default()
    };
    let mut taken = HashSet::new();
    let mut members = Vec::new();
    for object in found {
        // A member that observes a Secret makes a Secret with this label, so observing those too would never end.
        if object.labels.contains_key(HIDDEN_VALUES) {
            continue;
        }
        if !selector.match_expressions.iter().all(|requirement| is_met(requirement, &object.labels)) {
            continue;
        }
        let target = ObjectRef::new(TypeRef::new(api_version, kind), object.namespace.as_deref(), &object.name);
        let name = format!("{}-{}", collection.name, suffix(&target, &mut taken));
        let target_metadata = json!({"name": target.name, "namespace": target.namespace.unwrap_or_default()});
        members.push(json!({
            "apiVersion": family.kind(OBJECT).api_version,
            "kind": OBJECT,
            "metadata": Metadata { name, ..shared.clone() },
            "spec": {
                "forProvider": {"manifest": {"apiVersion": api_version, "kind": kind, "metadata": target_metadata}},
                "managementPolicies": ["Observe"],
                "providerConfigRef": ConfigName::from(&spec.provider_config_ref),
            },
        }));
    }
    members
}

/// Whether an Object is the `wanted` member, though a replace or a restore has taken away its owner reference.
pub(super) fn may_adopt(object: &Value, wanted: &Value) -> bool {
    let present_target = &object["spec"]["forProvider"]["manifest"];
    let wanted_target = &wanted["spec"]["forProvider"]["manifest"];
    is_ownerless_observer(object, wanted.label(MEMBERSHIP).unwrap_or_default())
        && present_target.kind() == wanted_target.kind()
        && present_target.name() == wanted_target.name()
}

/// Whether an Object only observes, and has no owner but perhaps an earlier collection of this name.
pub(super) fn is_ownerless_observer(object: &Value, collection: &str) -> bool {
    object["spec"]["managementPolicies"] == json!(["Observe"])
        && object.owners().all(|owner| owner.kind == COLLECTION && owner.name == collection)
}

fn is_met(requirement: &Requirement, labels: &BTreeMap<String, String>) -> bool {
    let value = labels.get(&requirement.key);
    let is_listed = value.is_some_and(|value| requirement.values.contains(value));
    match requirement.operator {
        Operator::In => is_listed,
        Operator::NotIn => !is_listed,
        Operator::Exists => value.is_some(),
        Operator::DoesNotExist => value.is_none(),
    }
}

/// The end of a member's name. It is the real provider's hash, so that a takeover keeps the members. Of two targets
/// whose short hashes collide, the later gets more digits.
fn suffix(target: &ObjectRef, taken: &mut HashSet<String>) -> String {
    let ObjectRef { r#type, namespace, name } = target;
    let namespace = namespace.as_deref().unwrap_or_default();
    let identity = format!("{}/{}, Kind={}/{namespace}/{name}", r#type.group(), r#type.version(), r#type.kind);
    let hash = hex::encode(Sha256::digest(identity));
    for digits in NAME_DIGITS..hash.len() {
        let short = &hash[..digits];
        if taken.insert(short.to_owned()) {
            return short.to_owned();
        }
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_named_by_a_hash_that_grows_on_a_collision() {
        let (api_version, kind) = ("v1".into(), "ConfigMap".into());
        let target =
            ObjectRef { r#type: TypeRef { api_version, kind }, namespace: Some("default".into()), name: "a".into() };
        let mut taken = HashSet::new();
        assert_eq!([suffix(&target, &mut taken), suffix(&target, &mut taken)], ["57e10f3", "57e10f3c"]);
    }

    #[test]
    fn only_an_unowned_observer_of_the_same_target_is_adopted() {
        let member = |target: &str, policy: &str, owners: Value| {
            let manifest = json!({"kind": "ConfigMap", "metadata": {"name": target}});
            json!({
                "metadata": {"labels": {MEMBERSHIP: "maps"}, "ownerReferences": owners},
                "spec": {"forProvider": {"manifest": manifest}, "managementPolicies": [policy]},
            })
        };
        let adopts = |object: Value| may_adopt(&object, &member("a", "Observe", Value::Null));
        assert!(adopts(member("a", "Observe", Value::Null)));
        assert!(adopts(member("a", "Observe", json!([{"kind": COLLECTION, "name": "maps"}]))));
        assert!(!adopts(member("a", "Observe", json!([{"kind": "App", "name": "maps"}]))));
        assert!(!adopts(member("a", "*", Value::Null)) && !adopts(member("b", "Observe", Value::Null)));
    }

    #[test]
    fn an_absent_label_is_not_in_any_list() {
        let met = |operator, labels: &[(&str, &str)]| {
            let labels = labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
            is_met(&Requirement { key: "a".into(), operator, values: vec!["x".into()] }, &labels)
        };
        let operators = [Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist];
        assert_eq!(operators.map(|operator| met(operator, &[])), [false, true, false, true]);
        assert_eq!(operators.map(|operator| met(operator, &[("a", "x")])), [true, false, true, false]);
        assert_eq!(operators.map(|operator| met(operator, &[("a", "y")])), [false, true, true, false]);
    }
}
