//! What a manifest or object stands for outside the cluster.

use std::collections::BTreeMap;

use plumb_api::names::ack;
use plumb_api::names::annotation::EXTERNAL_NAME;
use plumb_object::json::{fields, items};
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

/// Names an external resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ExternalResource {
    /// Two with different names are never the same, so they can be looked up by it.
    pub(crate) name: String,
    kind: (String, String),
    /// The provider config, or for ACK the namespace, which decides the account.
    account: String,
    /// A provider may fill this in, so it tells two apart only if both have it.
    region: Option<String>,
    /// The fields that say what it is part of. A name is often unique only within a server, network or project.
    parents: BTreeMap<String, Value>,
    /// Whether it is only the object's own name, which a provider takes when nothing else is stated.
    pub(crate) is_implied: bool,
}

impl ExternalResource {
    /// The external resource that an object manages. `None` if the provider has yet to name it.
    pub(crate) fn of(object: &Value) -> Option<Self> {
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(object);
        let spec = &object["spec"];
        let config = || spec["providerConfigRef"]["name"].as_str().unwrap_or("default").to_owned();
        let mut is_implied = false;
        let (name, account, region) = if is_ack(&r#type) {
            (ack_name(object, &r#type.kind)?, namespace.unwrap_or_default(), object.annotation(ack::REGION))
        } else if is_kubernetes_object(&r#type) {
            let target = ObjectRef::to(&spec["forProvider"]["manifest"]);
            let name = (!target.name.is_empty()).then(|| format!("{} {target}", target.r#type.group()))?;
            (name, config(), None)
        } else {
            let own = Some(name.as_str()).filter(|name| !name.is_empty() && is_managed(object));
            let stated = object.annotation(EXTERNAL_NAME).filter(|name| !name.is_empty());
            is_implied = stated.is_none();
            (stated.or(own)?.to_owned(), config(), spec["forProvider"]["region"].as_str())
        };
        let parents = parents(if is_ack(&r#type) { spec } else { &spec["forProvider"] });
        let kind = kind_of(&r#type);
        Some(Self { name, kind, account, region: region.map(str::to_owned), parents, is_implied })
    }

    /// Adjusts it for a manifest that is composed in `namespace`, whichever namespace it states.
    pub(crate) fn within(mut self, namespace: &str, r#type: &TypeRef) -> Self {
        if is_ack(r#type) {
            namespace.clone_into(&mut self.account);
        }
        self
    }

    /// Whether nothing that both state tells them apart.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let agree = |(field, value): (&String, &Value)| other.parents.get(field).is_none_or(|theirs| theirs == value);
        self.may_be_same_as(other) && self.parents.iter().all(agree)
    }

    /// Whether at most their parents differ. Those can be spelt in several ways, and some can be edited.
    pub(crate) fn may_be_same_as(&self, other: &Self) -> bool {
        let regions_differ = self.region.is_some() && other.region.is_some() && self.region != other.region;
        self.name == other.name && self.kind == other.kind && self.account == other.account && !regions_differ
    }
}

/// The group and kind. A provider's namespaced kinds, under `.m.`, manage the same things as its others.
pub(crate) fn kind_of(r#type: &TypeRef) -> (String, String) {
    (r#type.group().replacen(".m.", ".", 1), r#type.kind.clone())
}

/// The settings that name what a resource is part of. No schema says which these are, so they are told by the ways in
/// which providers name them.
fn parents(settings: &Value) -> BTreeMap<String, Value> {
    const ENDINGS: [&str; 5] = ["Id", "ID", "Name", "Arn", "ARN"];
    const WORDS: [&str; 11] = [
        "bucket",
        "cluster",
        "database",
        "instance",
        "location",
        "namespace",
        "network",
        "project",
        "schema",
        "server",
        "zone",
    ];
    let mut parents = BTreeMap::new();
    for (field, value) in fields(settings) {
        let parent = if field.ends_with("Ref") {
            value.get("from").map_or(&value["name"], |from| &from["name"])
        } else if field.ends_with("Selector") {
            &value["matchLabels"]
        } else if WORDS.contains(&field.as_str()) || ENDINGS.iter().any(|ending| field.ends_with(ending)) {
            value
        } else {
            continue;
        };
        if !parent.is_null() {
            parents.insert(field.clone(), parent.clone());
        }
    }
    parents
}

/// Whether deleting a managed resource destroys its external resource.
pub fn destroys_on_deletion(object: &Value) -> bool {
    let policies = items(&object["spec"]["managementPolicies"]);
    let is_kept = match policies {
        _ if policies.iter().any(|policy| policy == "Delete") => false,
        [] => object["spec"]["deletionPolicy"] == "Orphan",
        [all] if all == "*" => object["spec"]["deletionPolicy"] == "Orphan",
        _ => true,
    };
    let is_retained =
        object.annotation(ack::DELETION_POLICY) == Some("retain") || object.annotation(ack::READ_ONLY) == Some("true");
    is_managed(object) && !is_kept && !is_retained
}

/// Whether an object stands for something outside the cluster.
pub fn is_managed(object: &Value) -> bool {
    object["spec"]["forProvider"].is_object() || is_ack(&object.type_ref())
}

/// Whether it is provider-kubernetes' kind.
pub(crate) fn is_kubernetes_object(r#type: &TypeRef) -> bool {
    r#type.kind == "Object" && matches!(r#type.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io")
}

fn is_ack(r#type: &TypeRef) -> bool {
    r#type.group().ends_with(ack::GROUP_SUFFIX)
}

/// The name of an ACK resource in AWS. ACK has no external name: its kinds call the field `name`, or after themselves,
/// as in `queueName` and `dbInstanceIdentifier`.
fn ack_name(object: &Value, kind: &str) -> Option<String> {
    own_name(&object["spec"], kind).or_else(|| object.annotation(ack::ADOPTION_FIELDS)).map(str::to_owned)
}

fn own_name<'a>(spec: &'a Value, kind: &str) -> Option<&'a str> {
    let spellings = ["name".to_owned(), format!("{kind}Name"), format!("{kind}Identifier"), format!("{kind}ID")];
    spellings.iter().find_map(|wanted| fields(spec).find(|(field, _)| field.eq_ignore_ascii_case(wanted))?.1.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{managed, merge};

    fn same(one: &Value, changes: Value) -> bool {
        let mut other = one.clone();
        merge(&mut other, &changes);
        ExternalResource::of(one).unwrap().is_same_as(&ExternalResource::of(&other).unwrap())
    }

    #[test]
    fn a_managed_resource_is_known_by_its_external_name_config_and_region() {
        let mut database = managed("orders");
        database["spec"]["forProvider"]["region"] = json!("eu");
        assert!(same(&database, json!({"spec": {"providerConfigRef": {"name": "default"}}})));
        assert!(same(&database, json!({"spec": {"forProvider": {"region": null}}})));
        assert!(same(&database, json!({"apiVersion": "parts.m.example.org/v2"})));
        assert!(same(&database, json!({"metadata": {"name": "orders", "annotations": null}})));
        assert!(!same(&database, json!({"spec": {"providerConfigRef": {"name": "other"}}})));
        assert!(!same(&database, json!({"spec": {"forProvider": {"region": "us"}}})));
    }

    #[test]
    fn one_name_under_two_parents_is_two_resources() {
        let mut database = managed("app");
        database["spec"]["forProvider"] = json!({"serverIdRef": {"name": "staging"}, "size": 1});
        assert!(same(&database, json!({"spec": {"forProvider": {"size": 2, "serverId": "resolved"}}})));
        assert!(!same(&database, json!({"spec": {"forProvider": {"serverIdRef": {"name": "qa"}}}})));
    }

    #[test]
    fn policies_that_keep_the_resource_are_known() {
        let destroys = |spec: Value| {
            let mut object = managed("a");
            merge(&mut object["spec"], &spec);
            destroys_on_deletion(&object)
        };
        assert!(destroys(json!({})) && destroys(json!({"managementPolicies": ["*"]})));
        assert!(destroys(json!({"managementPolicies": ["Delete"], "deletionPolicy": "Orphan"})));
        assert!(
            !destroys(json!({"deletionPolicy": "Orphan"})) && !destroys(json!({"managementPolicies": ["Observe"]}))
        );
    }

    #[test]
    fn acks_kinds_are_known_by_the_name_in_their_spec() {
        let spec = json!({"dbInstanceIdentifier": "orders", "storage": 1});
        let instance = json!({"apiVersion": "rds.services.k8s.aws/v1alpha1", "kind": "DBInstance", "spec": spec});
        assert!(same(&instance, json!({"spec": {"storage": 2}})));
        assert!(!same(&instance, json!({"spec": {"dbInstanceIdentifier": "users"}})));
        let network = json!({"apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": "VPC", "spec": {}});
        assert!(is_managed(&network) && ExternalResource::of(&network).is_none());
    }

    #[test]
    fn an_object_is_known_by_its_target() {
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}});
        let mut object = json!({"apiVersion": "kubernetes.crossplane.io/v1alpha2", "kind": "Object"});
        object["spec"]["forProvider"]["manifest"] = manifest;
        assert!(same(&object, json!({"metadata": {"name": "any"}})));
        assert!(!same(&object, json!({"spec": {"forProvider": {"manifest": {"metadata": {"name": "b"}}}}})));
    }
}
