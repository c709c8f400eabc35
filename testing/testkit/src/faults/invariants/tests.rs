//! A faultless trace passes, and each way of spoiling it is caught as its own invariant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::check;
use crate::faults::constants::{SECRET_VALUE, THEIRS};
use crate::faults::trace::{Arrival, Trace, Version, Write};
use crate::faults::tree::ROLE;
use crate::faults::workload::{Workload, app};
use crate::manifests::{With, widget};

fn conditions(ready: &str) -> Value {
    let condition = |kind: &str, status: &str, reason: &str| json!({"type": kind, "status": status, "reason": reason, "observedGeneration": 1, "lastTransitionTime": "1"});
    let all = [
        condition("Synced", "True", "ReconcileSuccess"),
        condition("Ready", ready, "R"),
        condition("UpToDate", "True", "R"),
    ];
    json!({"status": {"observedGeneration": 1, "size": 1, "conditions": all}})
}

fn metadata(name: &str, role: &str) -> Value {
    json!({"metadata": {"name": name, "uid": name, "generation": 1, "annotations": {ROLE: role}}})
}

fn parent() -> Value {
    let saved = json!({"metadata": {"finalizers": ["f"]}, "spec": {"size": 1, "resourceRefs": [{"name": "child"}]}});
    app("", json!({"part": {"kind": "Widget"}})).with(metadata("parent", "root")).with(saved)
}

fn child() -> Value {
    widget(1).with(metadata("child", "root/part"))
}

fn faultless() -> Vec<Value> {
    vec![parent(), child(), child().with(conditions("True")), parent().with(conditions("True"))]
}

fn trace(objects: Vec<Value>) -> Trace {
    let versions = (1..).zip(objects).map(|(revision, object)| Version::new(revision, Arc::new(object), false));
    Trace { versions: versions.collect(), ..Trace::default() }
}

/// One that succeeds at once, `second` seconds from now, and makes the revision 10.
fn write(second: u64, step: usize, target: &str, body: Value) -> Write {
    let time = Instant::now() + Duration::from_secs(second);
    let arrived = Arrival { time, step, process: Some(0) };
    Write { target: target.into(), name: "child".into(), body, code: 200, revision: 10, arrived, answered: Some(time) }
}

fn broken(trace: &Trace) -> Vec<u8> {
    check(trace, Workload::named("pause").unwrap()).iter().map(|violation| violation.invariant).collect()
}

#[test]
fn versions_out_of_turn_are_caught() {
    let spoiled = |spoil: fn(&mut Vec<Value>)| {
        let mut objects = faultless();
        spoil(&mut objects);
        broken(&trace(objects))
    };
    assert_eq!(spoiled(|_| {}), [0_u8; 0]);
    assert_eq!(spoiled(|all| all[3]["status"]["size"] = 2.into()), [1]);
    assert_eq!(spoiled(|all| all.swap(2, 3)), [3]);
    assert_eq!(spoiled(|all| all[1]["metadata"]["labels"] = json!({THEIRS: "true"})), [4]);
    assert_eq!(spoiled(|all| all.push(child().with(json!({"metadata": {"uid": "twin"}})))), [6]);
    assert_eq!(spoiled(|all| all.swap(0, 1)), [7]);
    assert_eq!(spoiled(|all| all[2]["status"]["conditions"][1]["message"] = SECRET_VALUE.into()), [11]);
}

#[test]
fn deleting_a_wanted_child_is_the_engines_fault_only_if_it_asked() {
    let mut trace = trace(faultless());
    trace.insert(Version::new(5, Arc::new(child()), true));
    assert_eq!(broken(&trace), [0_u8; 0]);
    trace.writes.push(write(0, 0, "delete-widgets", json!({"preconditions": {"uid": "child"}})));
    assert_eq!(broken(&trace), [8]);
}

#[test]
fn requests_that_should_never_be_sent_are_caught() {
    let sent = |writes: Vec<Write>| broken(&Trace { writes, ..Trace::default() });
    let status = |second, seen: &str| {
        write(second, 0, "patch-apps-status", json!({"metadata": {"uid": "u", "resourceVersion": seen}}))
    };
    assert_eq!(sent(vec![status(0, "3"), status(1, "12"), write(2, 1, "patch-widgets", child())]), [0_u8; 0]);
    assert_eq!(sent(vec![status(0, "")]), [2]);
    assert_eq!(sent(vec![write(0, 0, "CreateQueue", json!(""))]), [7]);
    assert_eq!(sent(vec![write(0, 4, "delete-widgets", json!({}))]), [8]);
    assert_eq!(sent(vec![write(0, 2, "patch-widgets", child())]), [9]);
    assert_eq!(sent(vec![status(0, "3"), status(1, "3")]), [10]);
    assert_eq!(sent(vec![write(0, 0, "post-events", json!({"message": SECRET_VALUE}))]), [11]);
    assert_eq!(sent(vec![status(0, "10")]), [16]);
}
