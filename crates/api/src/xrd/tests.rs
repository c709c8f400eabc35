use serde_json::{Value, json};

use super::*;
use crate::decode;
use plumb_object::fieldpath::FieldPath;

const SCHEMA: &str = "spec.versions[0].schema.openAPIV3Schema";

/// A v2 XRD with some fields set. `~` stands for the path of its schema.
fn xrd(changes: &[(&str, Value)]) -> Xrd {
    let mut object = json!({
        "apiVersion": Xrd::API_VERSION,
        "metadata": {"name": "apps.example.org", "uid": "u"},
        "spec": {
            "group": "example.org",
            "names": {"kind": "App", "plural": "apps"},
            "versions": [{"name": "v1", "served": true, "referenceable": true, "schema": {"openAPIV3Schema": {}}}],
        },
    });
    for (field, value) in changes {
        path(field).set(&mut object, value.clone()).unwrap();
    }
    decode(&object).unwrap()
}

fn path(field: &str) -> FieldPath {
    field.replace('~', SCHEMA).parse().unwrap()
}

fn at(crd: &Value, field: &str) -> Value {
    path(field).find(crd).cloned().unwrap_or_default()
}

fn keys(crd: &Value, field: &str) -> String {
    at(crd, field).as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

fn columns(crd: &Value) -> String {
    let columns = at(crd, "spec.versions[0].additionalPrinterColumns");
    columns.as_array().unwrap().iter().map(|column| column["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn exact(changes: &[(&str, Value)]) -> Value {
    composite_crd(&xrd(changes), CrdStyle::Exact).unwrap()
}

fn contract(changes: &[(&str, Value)]) -> Value {
    composite_crd(&xrd(changes), CrdStyle::Contract).unwrap()
}

#[test]
fn the_default_scope_depends_on_the_api_version() {
    assert_eq!(xrd(&[]).scope(), Scope::Namespaced);
    assert_eq!(xrd(&[("apiVersion", json!(V1))]).scope(), Scope::LegacyCluster);
    assert_eq!(xrd(&[("spec.scope", json!("LegacyCluster"))]).scope(), Scope::LegacyCluster);
}

#[test]
fn scope_decides_where_the_machinery_lives() {
    let reference = "~.properties.spec.properties.crossplane.properties.resourceRefs.items.properties";
    let [namespaced, cluster, legacy] =
        ["Namespaced", "Cluster", "LegacyCluster"].map(|scope| exact(&[("spec.scope", json!(scope))]));
    assert_eq!([&namespaced, &cluster, &legacy].map(|crd| at(crd, "spec.scope")), ["Namespaced", "Cluster", "Cluster"]);
    assert_eq!(keys(&namespaced, reference), "apiVersion kind name");
    assert_eq!(keys(&cluster, reference), "apiVersion kind name namespace");
    assert_eq!(keys(&cluster, "~.properties.status.properties"), "conditions");
    assert_eq!(keys(&legacy, "~.properties.status.properties"), "claimConditionTypes conditions connectionDetails");
    assert_eq!(at(&legacy, "~.properties.spec.properties.compositionUpdatePolicy.default"), "Automatic");
}

#[test]
fn the_crd_belongs_to_the_xrd_and_takes_its_labels() {
    let crd = exact(&[
        ("metadata.labels", json!({"a": "xrd", "b": "xrd"})),
        ("metadata.annotations", json!({"private": "x"})),
        ("spec.metadata", json!({"labels": {"b": "spec"}, "annotations": {"c": "spec"}})),
    ]);
    assert_eq!(at(&crd, "metadata.labels"), json!({"a": "xrd", "b": "spec"}));
    assert_eq!(at(&crd, "metadata.annotations"), json!({"c": "spec"}));
    assert_eq!(at(&crd, "metadata.ownerReferences[0].controller"), true);
    assert_eq!(at(&crd, "spec.names.categories"), json!(["composite"]));
}

#[test]
fn the_referenceable_version_is_stored() {
    let scale = json!({"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"});
    let second = json!({"name": "v2", "served": true, "referenceable": true, "schema": {"openAPIV3Schema": {}}});
    let changes = [
        ("spec.versions[0].referenceable", json!(false)),
        ("spec.versions[1]", second),
        ("spec.versions[1].subresources.scale", scale.clone()),
    ];
    let crd = exact(&changes);
    assert_eq!([at(&crd, "spec.versions[0].storage"), at(&crd, "spec.versions[1].storage")], [false, true]);
    assert_eq!(at(&crd, "spec.versions[1].subresources"), json!({"status": {}, "scale": scale}));
    assert_eq!(xrd(&changes).composite_type(), Some(TypeRef::new("example.org/v2", "App")));
}

#[test]
fn names_can_be_limited_further_but_not_less() {
    let limit = "~.properties.metadata.properties.name.maxLength";
    assert_eq!([10, 100].map(|length| at(&exact(&[(limit, json!(length))]), limit)), [10, 63]);
}

#[test]
fn unknown_and_empty_keywords_are_dropped() {
    let field = "~.properties.spec.properties.size";
    let declared = json!({"type": "string", "minlength": 0, "x-ui": 1, "nullable": false, "enum": [], "default": ""});
    assert_eq!(at(&exact(&[(field, declared)]), field), json!({"type": "string", "minLength": 0, "default": ""}));
}

#[test]
fn the_contract_makes_room_for_a_default_status() {
    let rules = json!([{"rule": "self.a > 0"}, {"rule": "self.a >= oldSelf.a", "message": "grows"}]);
    let status =
        [("~.properties.status", json!({"required": ["a"], "oneOf": [{}], "x-kubernetes-validations": rules}))];
    let (exact, contract) = (exact(&status), contract(&status));
    assert_eq!(keys(&exact, "~.properties.status"), "oneOf properties required type x-kubernetes-validations");
    assert_eq!(keys(&contract, "~.properties.status"), "default properties type x-kubernetes-validations");
    assert_eq!(at(&contract, "~.properties.status.properties.observedGeneration.default"), -1);
    assert_eq!(
        at(&contract, "~.properties.status.x-kubernetes-validations"),
        json!([
            {"rule": "!has(self.conditions) || (self.a > 0\n)", "message": "failed rule: self.a > 0"},
            {"rule": "!has(oldSelf.conditions) || (self.a >= oldSelf.a\n)", "message": "grows"},
        ])
    );
    assert_eq!(columns(&exact), "SYNCED READY COMPOSITION COMPOSITIONREVISION AGE");
    assert_eq!(columns(&contract), "SYNCED READY REASON COMPOSITION COMPOSITIONREVISION AGE");
}

#[test]
fn a_declared_observed_generation_is_left_alone() {
    let own = [("~.properties.status.properties.observedGeneration", json!({"type": "string"}))];
    assert!(xrd(&own).declares_observed_generation() && !xrd(&[]).declares_observed_generation());
    let mut status = at(&contract(&own), "~.properties.status");
    status["properties"].as_object_mut().unwrap().remove(crate::names::RECORD);
    assert_eq!(status, at(&exact(&own), "~.properties.status"));
}

#[test]
fn errors_name_the_field() {
    let error = |field, value| composite_crd(&xrd(&[(field, value)]), CrdStyle::Contract).unwrap_err().to_string();
    assert_eq!(error("spec.versions", json!([])), "spec.versions: one version must have referenceable: true");
    assert_eq!(
        error("spec.versions[1]", json!({"name": "v2", "served": true, "referenceable": true})),
        "spec.versions[1].referenceable: only one version can be referenceable, and spec.versions[0] already is"
    );
    assert_eq!(error("~", Value::Null), format!("{SCHEMA}: every version needs a schema"));
    assert_eq!(
        error("~.properties.spec.required", json!(true)),
        format!("{SCHEMA}.properties.spec.required: expected a list, found a boolean")
    );
}

#[test]
fn claims_are_namespaced_and_need_names_of_their_own() {
    let claim = |names| claim_crd(&xrd(&[("apiVersion", json!(V1)), ("spec.claimNames", names)]), CrdStyle::Exact);
    let crd = claim(json!({"kind": "Site", "plural": "sites"})).unwrap();
    assert_eq!([at(&crd, "metadata.name"), at(&crd, "spec.scope")], ["sites.example.org", "Namespaced"]);
    assert_eq!(at(&crd, "~.properties.spec.properties.compositeDeletePolicy.default"), "Background");
    assert_eq!(columns(&crd), "SYNCED READY CONNECTION-SECRET AGE");
    assert_eq!(claim(json!({"kind": "Site", "plural": "apps"})).unwrap_err().field, "spec.claimNames.plural");
    assert_eq!(claim(Value::Null).unwrap_err().field, "spec.claimNames");
}

#[test]
fn a_crd_of_crossplanes_gets_room_for_plumblines_status_fields_once() {
    let patch = add_own_status_fields(&exact(&[])).unwrap();
    assert_eq!(keys(&patch, "~.properties.status.properties"), keys(&contract(&[]), "~.properties.status.properties"));
    assert_eq!([add_own_status_fields(&patch), add_own_status_fields(&contract(&[]))], [None, None]);
}
