//! What is said without a cluster is what a cluster does.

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
