//! What a whole run makes of a request.

use plumb_function::protocol::Ready;

use super::*;

const ENVIRONMENT: &str = "apiextensions.crossplane.io/environment";

fn observed() -> Value {
    let status =
        json!({"host": "db.team", "port": 5432, "up": true, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"db": {"metadata": {"name": "shop-x1", "namespace": "team"}, "status": status}})
}

fn copy(r#type: &str, from: &str, to: &str) -> Value {
    json!({"type": r#type, "fromFieldPath": from, "toFieldPath": to})
}

fn combine(r#type: &str, format: &str, from: &[&str], to: &str) -> Value {
    let variables: Vec<_> = from.iter().map(|path| json!({"fromFieldPath": path})).collect();
    let combine = json!({"strategy": "string", "string": {"fmt": format}, "variables": variables});
    json!({"type": r#type, "combine": combine, "toFieldPath": to})
}

fn warnings(response: &Response) -> Vec<&str> {
    response.results.iter().map(|result| result.message.as_str()).collect()
}

#[test]
fn every_patch_type_connects_its_two_objects() {
    let mut input = input(json!({"patches": [
        {"type": "PatchSet", "patchSetName": "common"},
        combine("CombineFromComposite", "%s/%s", &["metadata.namespace", "metadata.name"], "spec.owner"),
        copy("ToCompositeFieldPath", "status.host", "status.host"),
        combine("CombineToComposite", "%s:%v", &["status.host", "status.port"], "status.address"),
        copy("ToEnvironmentFieldPath", "status.port", "port"),
        combine("CombineToEnvironment", "//%s", &["status.host"], "url"),
        copy("FromEnvironmentFieldPath", "url", "spec.url"),
        combine("CombineFromEnvironment", "%s:%d", &["url", "port"], "spec.dsn"),
    ]}));
    input["patchSets"] = json!([{"name": "common", "patches": [{"fromFieldPath": "spec.size"}]}]);
    let response = answer(&request(json!({"size": 3}), input, observed()));
    let child = child(&response).unwrap();
    assert_eq!(child["spec"], json!({"size": 3, "owner": "team/shop", "url": "//db.team", "dsn": "//db.team:5432"}));
    assert_eq!(child["metadata"], json!({"name": "shop-x1", "namespace": "team"}));
    assert_eq!(response.desired.composite.resource["status"], json!({"host": "db.team", "address": "db.team:5432"}));
    assert_eq!(response.context.as_ref().unwrap()[ENVIRONMENT]["port"], 5432);
    assert_eq!(response.ttl(), None);
}

#[test]
fn numbers_in_the_environment_become_integers_once_it_is_patched() {
    let show = |to| combine("CombineToComposite", "%d", &["count"], to);
    let patches = [show("status.before"), copy("FromCompositeFieldPath", "kind", "owner"), show("status.after")];
    let mut request = request(json!({}), json!({"environment": {"patches": patches}}), json!({}));
    request.context = Some(json!({ENVIRONMENT: {"count": 2}}).into());
    let status = answer(&request).desired.composite.resource["status"].clone();
    assert_eq!(status, json!({"before": "%!d(float64=2)", "after": "2"}));
}

#[test]
fn a_missing_required_value_holds_back_a_new_child_but_never_drops_one_that_exists() {
    let input = input(json!({"patches": [{"fromFieldPath": "spec.net.id", "policy": {"fromFieldPath": "Required"}}]}));
    let new = answer(&request(json!({}), input.clone(), json!({})));
    assert_eq!((new.desired.resources.len(), new.desired.composite.ready()), (0, Ready::False));
    assert!(warnings(&new)[0].ends_with("has 'policy.fromFieldPath: Required': spec.net: no such field"));

    let existing = answer(&request(json!({"net": null}), input, observed()));
    assert_eq!((existing.desired.resources.len(), existing.desired.composite.ready()), (1, Ready::Unspecified));
    assert!(warnings(&existing)[0].ends_with("already exists: spec.net: expected map, got nil"));
}

#[test]
fn a_template_without_a_base_patches_what_an_earlier_step_made() {
    let input = json!({"resources": [{"name": "db", "patches": [{"fromFieldPath": "spec.size"}]}]});
    let mut request = request(json!({"size": 1}), input, json!({}));
    assert!(child(&answer(&request)).unwrap_err().contains("has no base"));
    request.desired.resources.insert("db".into(), json!({"kind": "Earlier"}).into());
    assert_eq!(child(&answer(&request)), Ok(json!({"kind": "Earlier", "spec": {"size": 1}})));
}

#[test]
fn readiness_checks_must_all_pass() {
    let run = |checks: Value| answer(&request(json!({}), input(json!({"readinessChecks": checks})), observed()));
    let ready = |checks| run(checks).desired.resources["db"].ready() == Ready::True;
    let field = |r#type: &str, path: &str| json!({"type": r#type, "fieldPath": path, "matchString": "db.team", "matchInteger": 5432});
    let condition = |r#type: &str, status: &str| json!({"type": "MatchCondition", "matchCondition": {"type": r#type, "status": status}});
    assert!(ready(json!([])) && ready(json!([{"type": "None"}, condition("Synced", "Unknown")])));
    assert!(ready(json!([
        field("NonEmpty", "status"),
        field("MatchString", "status.host"),
        field("MatchTrue", "status.up")
    ])));
    for unmet in [field("MatchFalse", "status.up"), field("NonEmpty", "status.id"), condition("Ready", "False")] {
        assert!(!ready(json!([{"type": "None"}, unmet])), "{unmet}");
    }
    let integer = run(json!([field("MatchInteger", "status[port]")]));
    assert!(warnings(&integer)[0].ends_with("at index 0: status[port]: not a (int64) number"));
    assert!(warnings(&run(json!([field("NonEmpty", "status[")])))[0].contains("invalid field path"));
    assert!(warnings(&run(json!([{"type": "MatchCondition"}])))[0].contains("matchCondition: a value is required"));
}

fn connected(spec: Value, reference: Value) -> Response {
    let mut input = input(json!({"connectionDetails": [
        {"name": "user", "type": "FromValue", "value": "admin"},
        {"name": "port", "type": "FromFieldPath", "fromFieldPath": "status.port"},
        {"name": "password", "type": "FromConnectionSecretKey", "fromConnectionSecretKey": "pw"},
        {"name": "later", "type": "FromConnectionSecretKey", "fromConnectionSecretKey": "absent"},
    ]}));
    input["writeConnectionSecretToRef"] = reference;
    let mut request = request(spec, input, observed());
    request.observed.resources.get_mut("db").unwrap().connection_details.insert("pw".into(), vec![0xff]);
    answer(&request)
}

#[test]
fn only_a_v2_composite_gets_a_composed_connection_secret() {
    let legacy = connected(json!({}), Value::Null);
    assert_eq!((legacy.desired.resources.len(), legacy.desired.composite.connection_details.len()), (1, 3));

    let secret = &connected(json!({"crossplane": {}}), Value::Null).desired.resources["shop-connection-secret"];
    assert_eq!(secret.ready(), Ready::True);
    assert_eq!(secret.resource["metadata"], json!({"name": "shop-connection", "namespace": "team"}));
    assert_eq!(secret.resource["data"], json!({"user": "YWRtaW4=", "port": "NTQzMg==", "password": "/w=="}));
}

#[test]
fn the_secret_is_named_by_patches_then_the_composite_then_the_input() {
    let named = |spec, reference| {
        connected(spec, reference).desired.resources["shop-connection-secret"].resource["metadata"].clone()
    };
    let own = json!({"crossplane": {}, "writeConnectionSecretToRef": {"name": "own"}});
    assert_eq!(named(json!({"crossplane": {}}), json!({"name": "fixed"})), json!({"name": "fixed"}));
    assert_eq!(named(own.clone(), json!({"name": "fixed"})), json!({"name": "own"}));
    let patches = [combine("CombineFromComposite", "%s-db", &["metadata.name"], "name")];
    assert_eq!(named(own, json!({"patches": patches})), json!({"name": "shop-db"}));
}

#[test]
fn invalid_input_is_fatal_and_names_the_field() {
    let patch = |patch: Value| input(json!({"patches": [patch]}));
    let transform = |transform: Value| patch(json!({"fromFieldPath": "a", "transforms": [transform]}));
    let secret =
        |patch: Value| json!({"resources": [{"name": "a"}], "writeConnectionSecretToRef": {"patches": [patch]}});
    for (input, field) in [
        (json!({}), "resources"),
        (json!({"kind": 1}), "kind"),
        (json!({"resources": [{}]}), "resources[0].name"),
        (json!({"resources": [{"name": "a", "base": {}}]}), "resources[0].base"),
        (
            patch(json!({"fromFieldPath": "a", "policy": {"mergeOptions": {}}})),
            "resources[0].patches[0].policy.mergeOptions",
        ),
        (
            patch(json!({"fromFieldPath": "a", "policy": {"toFieldPath": "Add"}})),
            "resources[0].patches[0].policy.toFieldPath",
        ),
        (patch(json!({"type": "PatchSet", "patchSetName": "absent"})), "resources[0].patches[0].patchSetName"),
        (
            transform(json!({"type": "string", "string": {"fmt": "%s"}})),
            "resources[0].patches[0].transforms[0].string.type",
        ),
        (json!({"patchSets": [{"name": "a", "patches": [{"type": "PatchSet"}]}]}), "patchSets[0].patches[0].type"),
        (
            json!({"environment": {"patches": [combine("CombineToEnvironment", "", &["a"], "a")]}}),
            "environment.patches[0].type",
        ),
        (secret(json!({"patchSetName": "a"})), "writeConnectionSecretToRef.patches[0].patchSetName"),
        (secret(Value::Null), "writeConnectionSecretToRef.patches[0]"),
    ] {
        let message = child(&answer(&request(json!({}), input, json!({})))).unwrap_err();
        assert!(message.starts_with(&format!("invalid input: {field}: ")), "{message}");
        assert!(message.contains("`plumbline.dev/runtime: package`"), "{message}");
    }
}

#[test]
fn a_mistake_behind_a_source_that_is_not_set_does_no_harm() {
    let mut combining = combine("CombineFromComposite", "%s", &["spec.id"], "out");
    combining["transforms"] = json!([{"type": "bogus"}]);
    for patch in [copy("FromCompositeFieldPath", "spec.id", "a..b"), combining] {
        assert!(patched(json!({}), json!({"patches": [patch]})).is_ok());
        assert!(patched(json!({"id": "a"}), json!({"patches": [patch]})).unwrap_err().contains("invalid input"));
    }
}

/// The real function skips such a patch, and so names the Secret otherwise than its author meant.
#[test]
fn a_malformed_patch_for_the_name_of_the_secret_is_fatal() {
    let patch = json!({"fromFieldPath": "metadata.name", "toFieldPath": "name", "transforms": [{"type": "string"}]});
    let message = child(&connected(json!({"crossplane": {}}), json!({"patches": [patch]}))).unwrap_err();
    assert!(message.starts_with("writeConnectionSecretToRef.patches[0]: invalid input: transforms[0]"), "{message}");
}
