//! The checker must pass an honest life, and each of its rules must catch a planted lie.

use serde_json::{Value, json};

use super::rules::{NO_IDLE_VERSION, RULES, Traits, check_request, check_version};
use crate::manifests::With;

const COMPOSITE: Traits = Traits { is_composite: true, tracks_generation: true };

/// A version from its generation, its `status.observedGeneration`, and conditions written as `Type=Status@generation`.
/// The status `Paused` is short for False with that reason.
fn version(generation: i64, acted_on: i64, conditions: &str) -> Value {
    let condition = |words: &str| {
        let (kind, rest) = words.split_once('=').unwrap();
        let (status, generation) = rest.split_once('@').unwrap();
        let (status, reason, message) = match status {
            "Paused" => ("False", "ReconcilePaused", ""),
            "True" => (status, "ReconcileSuccess", ""),
            _ => (status, "Trouble", "because"),
        };
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": generation.parse::<i64>().ok(), "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let conditions: Value = conditions.split_whitespace().map(condition).collect();
    json!({"metadata": {"generation": generation}, "status": {"observedGeneration": acted_on, "conditions": conditions}})
}

fn settled(generation: i64, acted_on: i64) -> Value {
    version(generation, acted_on, &"Synced=True@g Ready=True@g UpToDate=True@g".replace('g', &acted_on.to_string()))
}

fn paused(version: Value) -> Value {
    version.with(json!({"metadata": {"annotations": {"crossplane.io/paused": "true"}}}))
}

/// Changes a field of `Synced`.
fn altered(mut version: Value, field: &str, value: &str) -> Value {
    version["status"]["conditions"][0][field] = value.into();
    version
}

/// Adds a condition as a test would, which follows no rules.
fn audited(mut version: Value) -> Value {
    version["status"]["conditions"].as_array_mut().unwrap().push(json!({"type": "Audited", "status": "True"}));
    let fields = json!({"f:status": {"f:conditions": {r#"k:{"type":"Audited"}"#: {}}}});
    version.with(json!({"metadata": {"managedFields": [{"manager": "test", "fieldsV1": fields}]}}))
}

#[test]
fn an_honest_life_breaks_no_rule() {
    let life = [
        version(1, -1, ""),
        version(1, -1, "Synced=Unknown@1 Ready=Unknown@1 UpToDate=Unknown@1 Reconciling=True@1"),
        version(2, 2, "Synced=True@2 Ready=False@2 UpToDate=False@2 Reconciling=True@2"),
        settled(2, 2),
        settled(3, 2),
        version(3, 2, "Synced=True@2 Ready=True@2 UpToDate=True@2 Reconciling=True@3"),
        version(3, 3, "Synced=False@3 Ready=True@2 UpToDate=False@3 Reconciling=True@3"),
        version(3, 3, "Synced=True@3 Ready=True@2 UpToDate=False@3 Reconciling=True@3"),
        settled(3, 3),
        paused(settled(4, 3)),
        paused(version(4, 3, "Synced=Paused@4 Ready=True@3 UpToDate=True@3")),
        version(4, 3, "Synced=Paused@4 Ready=True@3 UpToDate=True@3"),
        settled(4, 4),
        audited(settled(5, 4)),
        audited(settled(5, 5)),
    ];
    for pair in life.windows(2) {
        assert_eq!(check_version(Some(&pair[0]), &pair[1], COMPOSITE), [""; 0], "{}", pair[1]);
        assert_eq!(check_version(None, &pair[1], COMPOSITE), [""; 0], "{}", pair[1]);
    }
}

#[test]
fn each_rule_catches_its_lie() {
    let edited = || settled(2, 1);
    let lies = [
        ("1: a new verdict", settled(3, 1), version(3, 3, "Synced=True@2 Ready=True@2 UpToDate=True@2")),
        ("2: every condition carries", edited(), version(2, 2, "Synced=True@2 Ready=True@2 UpToDate=True@2 X=True@")),
        ("2: no generation goes", settled(2, 2), version(2, 2, "Synced=True@2 Ready=False@1 UpToDate=True@2")),
        ("2: status.observedGeneration", edited(), version(2, 1, "Synced=True@2 Ready=True@2 UpToDate=True@2")),
        ("3: Synced, Ready", edited(), version(2, 2, "Synced=True@2 Ready=True@2")),
        ("3: every condition is well", edited(), altered(settled(2, 2), "status", "Maybe")),
        ("3: lastTransitionTime", edited(), altered(settled(2, 2), "lastTransitionTime", "2026-01-01T00:00:01Z")),
        ("3: other writers", audited(edited()), settled(2, 2)),
        ("4: an error", edited(), altered(settled(2, 2), "message", "deadline exceeded")),
        ("4: a pause is reported", paused(edited()), paused(settled(2, 2))),
        ("4: a pause leaves", edited(), paused(version(2, 1, "Synced=Paused@2 Ready=False@2 UpToDate=True@1"))),
        ("5: a Ready that was True", edited(), version(2, 2, "Synced=True@2 Ready=Unknown@2 UpToDate=False@2")),
        ("5: Ready advances", edited(), version(2, 2, "Synced=False@2 Ready=True@2 UpToDate=False@2 Stalled=True@2")),
        ("5: a Ready that lags", edited(), version(2, 2, "Synced=True@2 Ready=True@1 UpToDate=False@2")),
        (
            "6: UpToDate",
            edited(),
            altered(version(2, 2, "UpToDate=False@2 Synced=True@2 Ready=False@2"), "message", ""),
        ),
        ("7: Reconciling and", edited(), version(2, 2, "Synced=True@2 Ready=True@2 UpToDate=True@2 Stalled=False@2")),
        ("7: a failure", edited(), version(2, 2, "Synced=False@2 Ready=False@2 UpToDate=False@2")),
    ];
    assert_eq!(lies.len(), RULES.len(), "every rule needs a lie");
    for ((promise, _), (start, before, after)) in RULES.iter().zip(&lies) {
        let broken = check_version(Some(before), after, COMPOSITE);
        assert!(promise.starts_with(start) && broken.contains(promise), "{start}: {broken:?}");
    }
}

#[test]
fn a_version_that_differs_only_in_bookkeeping_is_a_needless_write() {
    let stamped =
        |n: &str| settled(1, 1).with(json!({"metadata": {"resourceVersion": n, "managedFields": [{"time": n}]}}));
    assert_eq!(check_version(Some(&stamped("1")), &stamped("2"), COMPOSITE), [NO_IDLE_VERSION]);
}

#[test]
fn an_observed_generation_that_belongs_to_a_function_is_not_judged() {
    let after = version(2, 77, "Synced=True@2 Ready=True@2 UpToDate=True@2");
    assert!(!check_version(Some(&settled(2, 1)), &after, COMPOSITE).is_empty());
    assert!(check_version(Some(&settled(2, 1)), &after, Traits { tracks_generation: false, ..COMPOSITE }).is_empty());
}

#[test]
fn only_an_object_that_is_wholly_handed_over_may_lack_what_the_contract_asks_for() {
    const OBJECT: &str = "kubernetes.crossplane.io/v1alpha2";
    let passes = |api_version: &str, acted_on, conditions| {
        let after = version(2, acted_on, conditions).with(json!({"apiVersion": api_version}));
        check_version(Some(&settled(2, 2)), &after, COMPOSITE).is_empty()
    };
    let stripped = "Synced=True@2 Ready=True@";
    assert!(passes(OBJECT, -1, stripped));
    assert!(!passes(OBJECT, 2, stripped) && !passes("example.org/v1", -1, stripped));
    assert!(!passes(OBJECT, -1, "Synced=True@2 Ready=True@2"), "nobody would update that generation");
    assert!(!passes(OBJECT, -1, "Synced=True@2 Ready=False@"), "a hand-over gives no verdict");

    let stored = json!({"apiVersion": OBJECT, "metadata": {"uid": "u", "resourceVersion": "1"}});
    let is_idle = |status: Value| {
        check_request(&json!({"metadata": stored["metadata"], "status": status}), Some(&stored)).is_some()
    };
    assert!(!is_idle(json!({"observedGeneration": null})) && is_idle(json!({"conditions": null})));
}

#[test]
fn a_request_must_be_guarded_and_change_something() {
    let at = |version: &str| json!({"metadata": {"uid": "u", "resourceVersion": version}});
    assert_eq!(check_request(&at("1"), Some(&at("2"))), None);
    assert_eq!(check_request(&at("1"), None), None);
    assert_eq!(check_request(&at("1"), Some(&at("1"))), Some(NO_IDLE_VERSION));
    assert!(check_request(&at(""), None).is_some());
    assert!(check_request(&json!({"metadata": {"resourceVersion": "1"}}), None).is_some());
}
