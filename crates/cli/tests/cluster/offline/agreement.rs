//! What is said without a cluster is what a cluster does.

use std::collections::BTreeMap;

use super::Project;
use crate::prelude::*;

#[test]
fn validate_refuses_exactly_what_the_api_server_does() {
    let w = world();
    let keyed = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let rule = |rule: &str| json!([{"rule": rule}]);
    let fields = [
        (
            json!({"type": "integer", "minimum": 1, "maximum": 3, "exclusiveMaximum": true}),
            json!([0, 1, 2.0, 2.5, 3, "1", null]),
        ),
        (json!({"type": "number", "multipleOf": 0.5}), json!([1, 1.5, 1.2, true])),
        (json!({"type": "string", "maxLength": 2, "pattern": "^\\D+$"}), json!(["äö", "abc", "a1", 1])),
        (json!({"type": "string", "format": "date-time"}), json!(["2024-01-01T00:00:00Z", "2024-01-01", "soon"])),
        (json!({"type": "string", "format": "cidr"}), json!(["10.0.0.0/8", "10.0.0.0", "::/129"])),
        (json!({"x-kubernetes-int-or-string": true}), json!([1, "a", 1.5, []])),
        (
            json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
            json!([["a", "b"], ["a", "a"], [null]]),
        ),
        (
            json!({"type": "array", "items": keyed, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}),
            json!([[{"name": "a"}], [{"name": "a"}, {"name": "a"}], [{}]]),
        ),
        (
            json!({"type": "object", "additionalProperties": {"type": "string"}, "maxProperties": 1}),
            json!([{"a": "b"}, {"a": 1}, {"a": "", "b": ""}]),
        ),
        (
            json!({"type": "string", "maxLength": 9, "x-kubernetes-validations": rule("self.startsWith('a')")}),
            json!(["ab", "b"]),
        ),
        (json!({"type": "string", "x-kubernetes-validations": rule("self == oldSelf")}), json!(["a"])),
        (
            json!({"type": "object", "properties": {"a-b": {"type": "integer"}}, "x-kubernetes-validations": rule("self.a__dash__b + 1 > 2")}),
            json!([{"a-b": 2}, {"a-b": 1}, {}]),
        ),
    ];
    let properties: Value =
        fields.iter().enumerate().map(|(index, (schema, _))| (format!("f{index}"), schema.clone())).collect();
    let mut xrd = w.xrd("App");
    xrd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "properties": properties});
    w.define(&xrd);

    let project = Project::new();
    project.write("xrd", &xrd);
    let mut disagreements = Vec::new();
    for (index, (schema, values)) in fields.iter().enumerate() {
        for (case, value) in values.as_array().unwrap().iter().enumerate() {
            let mut composite = w.composite("App", &format!("case-{index}-{case}"), json!({}));
            composite["spec"][format!("f{index}")] = value.clone();
            let (offline, server) =
                (project.write("case", &composite).plumb("validate xrd case"), w.try_create(&composite));
            if (offline.code == 0) != server.is_ok() {
                disagreements.push(format!("{value} under {schema}: {offline:?}, {:?}", server.err()));
            }
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

#[test]
fn validate_and_the_api_server_agree_on_each_cel_library() {
    let w = world();
    let table = plumb_api::manifest::parse_value(include_str!("../../../../schema/src/cel/cases.yaml")).unwrap();
    let cases = table["cases"].as_array().unwrap();
    let mut xrd = w.xrd("App");
    let spec = &mut xrd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    *spec = json!({"type": "object"});
    for (index, case) in cases.iter().enumerate() {
        let schema = table["types"][case["type"].as_str().unwrap_or("string")].clone();
        spec["properties"][format!("f{index}")] =
            schema.with(json!({"x-kubernetes-validations": [{"rule": case["rule"]}]}));
    }
    w.define(&xrd);

    let project = Project::new();
    let mut disagreements = Vec::new();
    for (verdict, is_accepted) in [("accepted", true), ("refused", false)] {
        let mut documents = vec![plumb_api::yaml::to_string(&xrd)];
        for (index, case) in cases.iter().enumerate() {
            for value in case[verdict].as_array().unwrap() {
                let mut composite = w.composite("App", &format!("{verdict}-{}", documents.len()), json!({}));
                composite["spec"][format!("f{index}")] = value.clone();
                let server = w.try_create(&composite);
                if server.is_ok() != is_accepted {
                    disagreements.push(format!("{value} under {}: {:?}", case["rule"], server.err()));
                }
                documents.push(plumb_api::yaml::to_string(&composite));
            }
        }
        // Each composite has one field with one rule, and so one error at most.
        let errors = if is_accepted { 0 } else { documents.len() - 1 };
        let summary = format!(": {errors} errors, 0 warnings, 0 unchecked");
        project
            .write("cases", documents.join("---\n"))
            .plumb("validate cases")
            .expect((!is_accepted).into(), &[&summary]);
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

/// Waits until the App has come to rest with this condition and these children. Returns what a test would expect of it.
fn outcome(w: &World, app: &Value, condition: &str, keys: &[&str], known: &mut BTreeMap<String, Value>) -> Value {
    let kinds = ["ConfigMap", "Secret", "Service"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    let children = || BTreeMap::from_iter(kinds.iter().flat_map(|kind| w.children(kind)));
    until(&format!("the children are {keys:?}"), || children().keys().eq(keys));
    w.until(app, condition, |app| app.holds(condition) && !app.holds("Reconciling"));
    w.settle();

    let left = std::mem::replace(known, children()).into_iter().filter(|(key, _)| !keys.contains(&key.as_str()));
    let (released, pruned): (BTreeMap<_, _>, BTreeMap<_, _>) = left.partition(|(_, child)| w.find(child).is_some());
    let mut conditions = json!({"Reconciling": null, "Stalled": null});
    let app = w.get(app);
    for it in app["status"]["conditions"].as_array().unwrap() {
        let current = it["observedGeneration"] == app["metadata"]["generation"];
        conditions[it["type"].as_str().unwrap()] =
            json!({"status": it["status"], "reason": it["reason"], "current": current});
    }
    let [released, pruned] = [released, pruned].map(|children| Vec::from_iter(children.into_keys()));
    json!({"keys": keys, "released": released, "pruned": pruned, "conditions": conditions})
}

#[test]
fn a_test_sees_the_children_prunes_and_conditions_that_the_controller_makes() {
    let w = world();
    let example =
        include_str!("../../../../../examples/safe-change/composition.yaml").replace("spec.title", "spec.text");
    let mut step = plumb_api::manifest::parse_value(&example).unwrap()["spec"]["pipeline"][0].take();
    step["functionRef"]["name"] = w.id.clone().into();
    let whole = w.composition("App", [step.clone()]);
    step["input"]["resources"].as_array_mut().unwrap().retain(|resource| resource["name"] == "database");
    let reduced = w.composition("App", [step]);
    let package = json!({"package": "registry.invalid/crossplane-contrib/function-patch-and-transform:v0.10.8"});
    let function = object("pkg.crossplane.io/v1", "Function", &w.id).with(json!({"spec": package}));
    let annotated =
        |key: &str, value: &str| json!({"metadata": {"annotations": {format!("plumbline.dev/{key}"): value}}});
    let xrd = w.xrd("App").with(annotated("prune-defaults", "Secret=hold"));
    let (app, mut known) = (w.composite("App", "app", json!({"text": "a"})), BTreeMap::new());

    w.create(&function);
    w.define(&xrd);
    w.publish(&whole);
    w.create(&app);
    let created = outcome(&w, &app, "Ready", &["archive", "database", "key", "server"], &mut known);
    w.publish(&reduced);
    let held = outcome(&w, &app, "Stalled", &["database", "key"], &mut known);
    w.patch(&known["key"], annotated("prune", "delete"));
    let approved = outcome(&w, &app, "UpToDate", &["database"], &mut known);

    let steps = json!([
        {"apply": app},
        {"editChildren": {"database": {"spec": {"clusterIP": "10.0.0.1"}}}, "expect": created},
        {"apply": reduced, "expect": held},
        {"editChildren": {"key": annotated("prune", "delete")}, "expect": approved},
    ]);
    let test = json!({"apiVersion": "plumbline.dev/v1", "kind": "Test", "name": "a", "files": [], "steps": steps});
    let documents = [function, xrd, whole, test].map(|document| plumb_api::yaml::to_string(&document));
    Project::new().write("a.test.yaml", documents.join("---\n")).plumb("test").expect(0, &["1 passed"]);
}
