//! `plumb test`.

use super::{Project, Ran, SET_URL};

const HEAD: &str = "apiVersion: plumbline.dev/v1\nkind: Test\nname: a <test>\nsteps:\n- apply: App/shop\n";
/// The steps after which everything is ready. The next one is on line 8.
const READY: &str = "- ready: [disk]\n- ready: [cache/memory]\n";
/// A revision of the Cache that makes something else.
const REVISION: &str = "
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: cache}
spec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: Cache}
  pipeline:
  - step: store
    functionRef: {name: patch}
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources: [{name: other, base: {apiVersion: v1, kind: Secret, stringData: {pin: s3cret}}}]";

fn project(steps: &str) -> Project {
    let project = Project::new();
    project.write("app.test.yaml", format!("{HEAD}{steps}"));
    project
}

fn run(steps: &str) -> Ran {
    project(steps).plumb("test")
}

fn revise() -> String {
    format!("{READY}- apply:{}\n", REVISION.replace('\n', "\n    "))
}

#[test]
fn a_composite_is_followed_from_creation_through_an_edit_to_deletion() {
    let steps = "  expect: {keys: [disk], conditions: {Ready: False, Synced: True}}
- status: {disk: {address: here, conditions: [{type: Ready, status: True}]}}
  expect: {keys: [disk, cache, cache/memory], subject: {status: {url: here}}, conditions: {UpToDate: {message: memory}}}
- ready: [cache/memory]
  expect: {conditions: {Ready: True, UpToDate: True, Reconciling: null}}
- edit: {spec: {size: 5}}
  expect:
    children: {disk: {spec: {forProvider: {capacity: 5}}}}
    conditions: {Ready: {status: True, current: false}, Reconciling: True}
- ready: [disk]
  expect: {conditions: {Ready: True}}
- editChildren: {cache: {metadata: {finalizers: [slow]}}}
- delete: {}
  expect: {exists: true, children: {disk: {metadata: {deletionTimestamp: null}}}, conditions: {Ready: {reason: Deleting}}}
- editChildren: {cache: {metadata: {finalizers: null}}}
  expect: {exists: false, children: {disk: null, cache/memory: null}}
";
    run(steps).expect(0, &["ok    ./app.test.yaml: a <test>", "1 test: 1 passed, 0 failed"]);
}

#[test]
fn a_kind_that_composes_itself_stops_where_it_does_on_a_cluster() {
    let project = project("- ready: [disk]\n");
    project.edit("cache.yaml", "cloud.example.org/v1, kind: Disk}", "example.org/v1, kind: Cache}");
    project.edit("cache.yaml", "spec.forProvider.capacity", "spec.gigabytes");
    project.plumb("test").expect(1, &["Cache.example.org composes itself", "more than 16 composites deep"]);
}

#[test]
fn teardown_has_its_order_in_either_cascade() {
    for foreground in [true, false] {
        let delete = format!("{READY}- delete: {{foreground: {foreground}}}\n  expect:\n    deletedInOrder: ");
        run(&format!("{delete}[cache, disk]")).expect(0, &[]);
        run(&format!("{delete}[disk, cache]")).expect(1, &[r#"child "cache" does not wait for "disk" to go"#]);
    }
}

#[test]
fn a_prune_fails_the_test_unless_it_is_expected() {
    run(&revise()).expect(1, &["no longer returns: cache/memory", "add `pruned: [cache/memory]`", "app.test.yaml:8"]);
    run(&(revise() + "  expect: {pruned: [cache/memory], events: [DeleteComposedResource]}")).expect(0, &[]);
    let held = project(&(revise() + "  expect: {conditions: {UpToDate: {message: is held}}}"));
    held.edit(
        "definitions.yaml",
        "name: caches.example.org",
        "name: caches.example.org\n  annotations: {plumbline.dev/prune-defaults: Disk=hold}",
    );
    held.plumb("test").expect(0, &[]);
}

#[test]
fn a_failing_function_keeps_the_children_and_recovers() {
    let steps = "- fail: {step: compose, message: boom}
  expect: {keys: [disk], conditions: {Synced: {status: False, message: boom}}}
- recover: compose
  expect: {conditions: {Synced: True}}
- delete: {child: disk}
  expect: {keys: [disk]}
";
    run(steps).expect(0, &[]);
}

#[test]
fn an_error_or_a_refusal_fails_the_test_unless_it_is_expected() {
    let (too_large, misplaced) = ("- edit: {spec: {region: us, size: 21}}\n", "- edit: {spec: {size: 10}}\n");
    run(too_large).expect(1, &["this step ends in an error", "must be at most 20"]);
    run(&format!("{too_large}  expect: {{error: at most 20, conditions: {{Synced: False}}}}")).expect(0, &[]);
    run(misplaced).expect(1, &["the schema refuses this", "only us has room"]);
    run(&format!("{misplaced}  expect: {{refused: room, subject: {{spec: {{size: 1}}}}}}")).expect(0, &[]);
}

#[test]
fn an_expected_error_excuses_no_other() {
    let expecting = |error: &str| {
        let project = project(&format!("  expect: {{error: {error}}}"));
        project.edit("app.yaml", "region: eu", "region: us\n  size: 21").edit("composition.yaml", "zone: a", "zone: 1");
        project.plumb("test")
    };
    expecting("at most 20").expect(1, &["this step ends in an error", "expected string"]);
    expecting("[at most 20, expected string]").expect(0, &[]);
    expecting("[at most 20, expected string, other]").expect(1, &[r#"there is no error with "other""#]);
}

#[test]
fn conditions_that_would_change_nothing_are_refused() {
    for conditions in ["{Ready: False}", "[Ready]", "[{type: Ready}]"] {
        run(&format!("- status: {{disk: {{conditions: {conditions}}}}}")).expect(1, &["a list of objects with `type`"]);
    }
}

#[test]
fn time_stands_still_for_templates() {
    let project = project("  expect: {subject: {status: {url: '2024-01-01T00:00:00Z'}}}");
    project.template(&format!("{SET_URL}{{{{ now | toJson }}}}")).plumb("test").expect(0, &[]);
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let wrong = [
        ("subject: {spec: {size: 2}}", "spec.size: expected 2, found 1"),
        ("children: {disk: {spec: {forProvider: {zone: b}}}}", r#"spec.forProvider.zone: expected "b", found "a""#),
        ("children: {dsik: {}}", "did you mean `disk`?"),
        ("children: {disk: null}", r#"child "disk" exists"#),
        ("objects: [{apiVersion: v1, kind: Secret, metadata: {name: a}}]", "Secret a does not exist"),
        ("keys: [cache]", "unexpected: disk"),
        ("conditions: {Ready: True}", "Ready should be True, and is False"),
        ("conditions: {Synced: null}", "Synced should be absent"),
        ("exists: false", "still exists"),
        ("pruned: [disk]", "missing: disk"),
        ("released: [disk]", "missing: disk"),
        ("deletedInOrder: [disk]", "did not go"),
        ("events: [party]", "there is no event"),
        ("error: boom", "there is no error"),
        ("refused: boom", "there is no refusal"),
        ("snapshot: first", "plumb test --update"),
    ];
    for (expectation, words) in wrong {
        run(&format!("  expect:\n    {expectation}")).expect(1, &[words, "app.test.yaml:7:", "0 passed, 1 failed"]);
    }
    run("- status: {disk: {adress: here}}").expect(1, &["did you mean `address`?"]);
    run("- fail: {step: compse}").expect(1, &["did you mean `compose`?"]);
    run("- apply: App/shpo").expect(1, &["did you mean `App/shop`?"]);
}

#[test]
fn a_snapshot_is_written_on_request_shows_what_changed_and_holds_no_secret() {
    let project = project(&(revise() + "  expect: {pruned: [cache/memory], snapshot: first}"));
    project.plumb("test --update").expect(0, &["wrote ./app.first.snap"]);
    let snapshot = project.read("app.first.snap");
    assert!(snapshot.contains("(hidden") && !snapshot.contains("czNjcmV0"), "{snapshot}");
    project.plumb("test").expect(0, &[]);
    project.edit("composition.yaml", "zone: a", "zone: b");
    project.plumb("test").expect(1, &[r#"~ children.disk.spec.forProvider.zone: "a" -> "b""#]);
    assert_eq!(project.read("app.first.snap"), snapshot);
}

#[test]
fn junit_has_each_test_with_its_failure() {
    let project = project("  expect: {keys: []}");
    project.write("other.test.yaml", HEAD.replace("a <test>", "other"));
    project.plumb("test --junit report.xml").expect(1, &["1 passed, 1 failed"]);
    let report = project.read("report.xml");
    let parts =
        [r#"<testsuites tests="2" failures="1""#, r#"name="a &lt;test&gt;""#, r#"<failure message="`keys` differs">"#];
    parts.iter().for_each(|part| assert!(report.contains(part), "{report}"));
    project.plumb("test --filter other").expect(0, &["1 test: 1 passed"]);
    project.plumb("test --filter none").expect(2, &["no test has"]);
}

#[test]
fn a_test_that_would_check_less_than_it_seems_to_is_not_run() {
    let malformed = [
        ("  expct: {}", "did you mean `expect`?"),
        ("  expect: {chidlren: {}}", "did you mean `children`?"),
        ("  expect:\n    children:\n", "`expect.children` has no value"),
        ("  ready: [disk]", "a step has one action"),
        ("- delete:", "write `delete: {}`"),
        ("  expect: {snapshot: ../a}", "must match"),
        ("  expect: {snapshot: a}\n- expect: {snapshot: a}", "an earlier step"),
    ];
    for (steps, words) in malformed {
        run(steps).expect(2, &[words, "app.test.yaml:"]);
    }
    Project::new().plumb("test").expect(2, &["no file whose name ends in .test.yaml"]);
}
