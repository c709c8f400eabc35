//! `plumb validate`.

use super::{Project, SET_URL};
use crate::prelude::*;

/// A file, an edit to it, and the line and some words of a finding in that file.
type Mistake = (&'static str, &'static str, &'static str, u64, &'static str);

#[track_caller]
fn finds(arguments: &str, level: &str, mistakes: &[Mistake]) {
    for (file, from, to, line, words) in mistakes {
        let project = Project::new();
        project.write("before", project.read("definitions.yaml")).edit(file, from, to);
        let ran = project.plumb(&format!("{arguments} -o json")).expect((level == "error").into(), &[]);
        let report: Value = serde_json::from_str(&ran.out).unwrap();
        let is_it = |found: &Value| {
            let said = format!("{} {}", found["message"].as_str().unwrap(), found["help"].as_str().unwrap_or_default());
            found["level"] == level
                && found["file"] == format!("./{file}")
                && found["line"] == *line
                && said.contains(words)
        };
        assert!(
            report["diagnostics"].as_array().unwrap().iter().any(is_it),
            "{to:?} should give {words:?}: {report:#}"
        );
    }
}

#[test]
fn a_sound_platform_has_no_finding_and_a_mistake_is_shown_as_a_compiler_would() {
    let project = Project::new();
    assert_eq!(project.plumb("validate").expect(0, &[]).out, "7 objects: 0 errors, 0 warnings, 0 unchecked\n");
    let shown = "\
error: the composite: spec.sise: there is no such field
  --> ./composition.yaml:21:17
   |
21 |               - fromFieldPath: spec.sise
   |                 ^^^^^^^^^^^^^^^^^^^^^^^^
   |
   = help: did you mean `spec.size`?

7 objects: 1 error, 0 warnings, 0 unchecked
";
    assert_eq!(project.edit("composition.yaml", "spec.size", "spec.sise").plumb("validate").expect(1, &[]).out, shown);
}

#[test]
fn mistakes_in_a_composition_are_found_where_they_are_written() {
    let file = "composition.yaml";
    let annotation = "plumbline.dev/depends-on: disk";
    finds(
        "validate",
        "error",
        &[
            (file, "spec.forProvider.capacity", "spec.capacity", 22, "did you mean `spec.forProvider.capacity`?"),
            (file, "status.url", "status.uri", 25, "did you mean `status.url`?"),
            (file, "spec.size", "spec.region", 22, "writes string to spec.forProvider.capacity, which is integer"),
            (file, "zone: a", "zone: 1", 19, "expected string, found integer"),
            (file, "cloud.example.org/v1", "cloud.example.org/v2", 17, "Disk has no version v2"),
            (file, "- name: cache", "- name: disk", 26, "called \"disk\" too"),
            (file, "{name: patch}", "{name: pach}", 10, "did you mean `patch`?"),
            (file, "ToCompositeFieldPath", "ToComposite", 23, "patches[1].type"),
            (file, "example.org/v1, kind: App", "example.org/v2, kind: App", 6, "referenceable version"),
            (
                file,
                "  pipeline:\n",
                "  pipeline:\n    - {step: compose, functionRef: {name: patch}}\n",
                10,
                "the same step",
            ),
            (file, "  name: app", "  name: cache", 4, "defined twice"),
            (
                file,
                "  name: app",
                "  name: app\n  annotations: {plumbline.dev/prune-defaults: Disk=keep}",
                5,
                "Disk=keep",
            ),
            (file, annotation, "plumbline.dev/depends-on: dsik", 32, "did you mean `disk`?"),
            (file, annotation, "plumbline.dev/depends-on: cache", 32, "cycle: cache -> cache"),
            (file, annotation, "plumbline.dev/prune: keep", 32, "not delete, hold or orphan"),
            (file, annotation, "plumbline.dev/ready-when: object.(", 32, "ready-when"),
        ],
    );
}

#[test]
fn mistakes_in_an_xrd_are_found() {
    let file = "definitions.yaml";
    finds(
        "validate",
        "error",
        &[
            (file, "name: apps.example.org", "name: app.example.org", 4, "call it apps.example.org"),
            (file, "required: [region]", "required: [regoin]", 18, "did you mean `region`?"),
            (file, "self.size <=", "self.sise <=", 20, "did you mean `size`?"),
            (file, "self.size <=", "self.size <= <=", 20, ""),
            (file, "default: 1", "default: one", 23, "the default is not valid"),
            (file, "cacheName: {type: string}", "cacheName: {type: strnig}", 24, "did you mean `string`?"),
            (file, "cacheName: {type: string}", "cacheName: {description: a}", 24, "has no `type`"),
            (file, "cacheName: {type: string}", "cacheName: {type: array}", 24, "needs `items`"),
        ],
    );
    finds("validate", "warning", &[(file, "enum: [eu", "enmu: [eu", 22, "did you mean `enum`?")]);
}

#[test]
fn a_composite_and_what_it_makes_are_held_to_their_schemas() {
    finds(
        "validate",
        "error",
        &[
            ("app.yaml", "region: eu", "region: ue", 7, "must be one of"),
            ("app.yaml", "region: eu", "regoin: eu", 7, "did you mean `region`?"),
            ("app.yaml", "region: eu", "region: eu\n  size: 10", 6, "only us has room"),
            ("app.yaml", "name: shop", "name: My_Shop", 4, "not a valid name"),
        ],
    );
    let project = Project::new();
    project.edit("app.yaml", "region: eu", "region: us\n  size: 21");
    let refusal = "spec.forProvider.capacity: must be at most 20";
    project.plumb("validate").expect(1, &[r#"resource "disk" of App default/shop"#, refusal]);
    project.write("rendered", project.plumb("render . -x -r").out);
    project.plumb("validate rendered definitions.yaml").expect(1, &[refusal, "rendered:", "1 error"]);
}

#[test]
fn a_file_that_cannot_be_read_hides_nothing_in_the_others() {
    let project = Project::new();
    project.write("a.yaml", "a: [").edit("composition.yaml", "spec.size", "spec.sise");
    project.plumb("validate").expect(1, &["./a.yaml:", "spec.sise", "2 errors"]);
}

#[test]
fn a_kind_without_a_schema_is_unchecked_until_a_document_gives_one() {
    let project = Project::new();
    project.write("map.yaml", object("v1", "ConfigMap", "map").with(json!({"dta": {}})));
    project.plumb("validate").expect(0, &["no schema is known for 1 kind", "ConfigMap (v1)"]);
    project.plumb("validate --error-on-missing-schemas").expect(1, &["there is no schema for ConfigMap"]);
    let kind = json!([{"group": "", "version": "v1", "kind": "ConfigMap"}]);
    let schema = json!({"type": "object", "properties": {"data": {}}, "x-kubernetes-group-version-kind": kind});
    project.write("openapi", json!({"components": {"schemas": {"ConfigMap": schema}}}));
    project.plumb("validate --schemas openapi").expect(1, &["did you mean `data`?"]);
}

#[test]
fn against_finds_the_edits_that_break_stored_objects() {
    let (file, name, against) = ("definitions.yaml", "cacheName: {type: string}", "validate --against before");
    finds(
        against,
        "error",
        &[
            (file, name, "", 21, "the field `cacheName` is removed"),
            (file, name, "cacheName: {type: boolean}", 24, "spec.cacheName: its type changes from string to boolean"),
            (file, name, "cacheName: {type: string, maxLength: 3}", 24, "maxLength is tightened"),
            (file, "[region]", "[region, cacheName]", 18, "`cacheName` becomes required"),
            (file, "[eu, us]", "[eu]", 22, "no longer allows \"us\""),
            (file, "  group: example.org", "  scope: Cluster\n  group: example.org", 6, "spec.scope cannot be changed"),
            (file, "- name: v1", "- name: v2", 8, "version v1 is removed"),
        ],
    );
    finds(against, "warning", &[(file, "self.size <= 9", "self.size <= 5", 19, "new rule")]);

    let project = Project::new();
    project.write("before", project.read(file)).edit(file, "[eu, us]", "[eu, us, asia]").edit(
        file,
        "[region]",
        "[region, size]",
    );
    project.plumb(against).expect(0, &["0 errors, 0 warnings"]);
    project.write("stored", project.read("app.yaml") + "  size: 7\n").edit(file, "self.size <= 9", "self.size <= 5");
    project
        .plumb(&format!("{against} --against stored"))
        .expect(1, &["the stored App default/shop", "only us has room"]);
}

#[test]
fn a_template_that_does_not_parse_is_blamed_on_its_own_line() {
    let project = Project::new();
    let step = "    - step: template
      functionRef: {name: go}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            # fine
            name: {{ shout .observed }}
";
    let function = project.read("functions.yaml").replace("name: patch", "name: go");
    project.write("go.yaml", function.replace("patch-and-transform:v0.10.8", "go-templating:v0.12.2"));
    project.write("composition.yaml", project.read("composition.yaml") + step);
    project.plumb("validate").expect(1, &["shout", "./composition.yaml:43:22", "1 error"]);
}

#[test]
fn the_scopes_of_kubernetes_own_kinds_are_known() {
    let project = Project::new();
    project.template(
        "{apiVersion: v1, kind: Namespace, metadata: {annotations: { {{ setResourceNameAnnotation `a` }} }}}",
    );
    project.plumb("validate").expect(1, &["a namespaced composite cannot compose Namespace"]);
    project.plumb("render .").expect(0, &["kind: Namespace"]);
}

#[test]
fn a_rule_that_cannot_be_evaluated_is_reported_on_children_and_stored_objects() {
    let (project, file, rule) =
        (Project::new(), "definitions.yaml", "x-kubernetes-validations: [{rule: isNovel(self)}]");
    project.edit(file, "zone: {type: string}", &format!("zone: {{type: string, {rule}}}"));
    project.plumb("validate").expect(0, &[r#"resource "disk" of App default/shop: spec.forProvider.zone: the rule"#]);
    project.edit(file, "enum: [eu, us]", rule).write("stored", project.read("app.yaml"));
    project.plumb("validate --against stored").expect(0, &["the stored App default/shop: spec.region: the rule"]);
}

#[test]
fn against_follows_fields_into_maps_and_doubts_stricter_bounds_and_lists() {
    let (map, list) = ("type: object, additionalProperties: {type: string}", "type: array, items: {type: string}");
    let list_of = |r#type: &str| format!("{list}, x-kubernetes-list-type: {type}");
    let edits = [
        ("type: object, properties: {a: {type: integer}}", map, 1, "a: its type changes from integer to string"),
        ("type: object, properties: {a: {type: string}}", map, 0, "0 warnings"),
        ("type: object, x-kubernetes-preserve-unknown-fields: true", map, 1, "changes from any to string"),
        (
            "type: integer, minimum: 1",
            "type: integer, minimum: 1, exclusiveMinimum: true",
            0,
            "exclusiveMinimum changes",
        ),
        (list, &list_of("set"), 0, "x-kubernetes-list-type changes"),
        (&list_of("set"), &list_of("atomic"), 0, "0 warnings"),
    ];
    for (before, after, code, words) in edits {
        let project = Project::new();
        let with = |schema| {
            project.read("definitions.yaml").replace("cacheName: {type: string", &format!("cacheName: {{{schema}"))
        };
        project.write("before", with(before)).write("definitions.yaml", with(after));
        project.plumb("validate --against before").expect(code, &[words]);
    }
}

#[test]
fn never_settling_is_a_warning_and_a_kind_that_multiplies_is_an_error() {
    let random = format!("{SET_URL}a{{{{ uuidv4 }}}}");
    Project::new().template(&random).plumb("validate").expect(0, &["warning: the composites were still changing"]);
    let brood = "{{ range 32 }}
---
apiVersion: example.org/v1
kind: App
metadata: {annotations: { {{ setResourceNameAnnotation (print `app` .) }} }}
spec: {region: eu}
{{ end }}";
    Project::new()
        .template(brood)
        .plumb("validate")
        .expect(1, &["composes itself and the tree would fan out to more than 500"]);
}
