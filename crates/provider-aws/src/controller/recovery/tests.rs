use super::*;
use crate::kinds::named;

const OWNED: (&str, &str) = (ownership::OWNER, "ns/it/uid");
const RETAINED: (&str, &str) = (options::DELETION_POLICY, "retain");
const PENDING: (&str, &str) = ("crossplane.io/external-create-pending", "2020-01-01T00:00:00Z");

fn metadata(annotations: &[(&str, &str)], finalizers: &[&str]) -> Metadata {
    Metadata {
        namespace: Some("ns".into()),
        name: "it".into(),
        annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        finalizers: finalizers.iter().map(|finalizer| (*finalizer).into()).collect(),
        ..Metadata::default()
    }
}

fn backup(annotations: &[(&str, &str)], spec: &Value) -> Backup {
    let role = named("Role");
    Backup::of(role, &metadata(annotations, &[&role.finalizer()]), &json!({"spec": spec})).unwrap()
}

#[test]
fn a_replace_gets_back_our_annotations_the_finalizer_and_protections() {
    let (role, backup) = (named("Role"), backup(&[OWNED, PENDING, RETAINED, ("note", "x")], &json!({})));
    let repair = backup.repair(role, &metadata(&[], &["example.org/keep"]), &json!({})).unwrap();
    let annotations = json!({OWNED.0: OWNED.1, PENDING.0: PENDING.1, RETAINED.0: RETAINED.1});
    let finalizers = json!(["example.org/keep", role.finalizer()]);
    assert_eq!(repair.patch, json!({"metadata": {"annotations": annotations, "finalizers": finalizers}}));
}

#[test]
fn a_protection_is_lifted_by_an_edit_or_by_another_value() {
    let (role, backup) = (named("Role"), backup(&[OWNED, RETAINED], &json!({})));
    assert!(backup.repair(role, &metadata(&[OWNED], &[]), &json!({})).is_none());
    let repair = backup.repair(role, &metadata(&[(RETAINED.0, "delete")], &[]), &json!({})).unwrap();
    assert_eq!(repair.patch["metadata"]["annotations"], json!({OWNED.0: OWNED.1}));
}

#[test]
fn another_objects_bookkeeping_in_the_manifest_is_dropped() {
    let copied = metadata(&[(ownership::OWNER, "ns/other/uid"), (ownership::ADOPTED, "true")], &[]);
    let repair = backup(&[OWNED], &json!({})).repair(named("Role"), &copied, &json!({})).unwrap();
    assert_eq!(repair.patch["metadata"]["annotations"], json!({OWNED.0: OWNED.1, ownership::ADOPTED: null}));
}

#[test]
fn what_adoption_filled_in_comes_back_unless_the_manifest_has_its_own() {
    let record = r#"{"stated":["description"],"kept":[],"filled":["description","permissionsBoundary","policies"]}"#;
    let spec = json!({"path": "/a/", "description": "found", "permissionsBoundary": "arn", "policies": ["a", "b"]});
    let manifest = json!({"policies": ["a"], "permissionsBoundaryRef": {"from": {"name": "limit"}}});
    let backup = backup(&[OWNED, (record::ANNOTATION, record)], &spec);
    let repair = backup.repair(named("Role"), &metadata(&[], &[]), &manifest).unwrap();
    assert_eq!(repair.patch["spec"], json!({"description": "found"}));

    let annotations = serde_json::from_value(repair.patch["metadata"]["annotations"].clone()).unwrap();
    let record = FieldRecord::read(&annotations).unwrap();
    assert_eq!(Vec::from_iter(&record.filled), ["description"]);
    assert!(record.keeps(named("Role"), &record::stated_paths(named("Role"), &manifest), "policies[b]"));
}
