use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use serde_json::json;

use super::*;
use crate::testing::{app, desired, existing, managed, marked, merge, part, plan_for};

struct Objects(Vec<Value>);

impl Lookup for Objects {
    type Error = Infallible;

    async fn get(&self, reference: &ObjectRef) -> Result<Option<Document>, Infallible> {
        Ok(self.0.iter().find(|object| object["metadata"]["name"] == *reference.name).cloned().map(Document::from))
    }
}

/// The fate of the one child that is no longer wanted.
fn action(observed: &Observed, wanted: Vec<(&str, Value)>, mut beneath: Vec<Value>) -> PruneAction {
    beneath.extend(observed.children.iter().map(|child| Value::clone(&child.object)));
    let mut plan = plan_for(observed, desired(wanted)).unwrap();
    let polled = pin!(plan.protect(&app(), observed, &Objects(beneath))).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(polled, Poll::Ready(Ok(())));
    plan.prune_candidates.remove(0).action
}

fn with(mut object: Value, changes: Value) -> Value {
    merge(&mut object, &changes);
    object
}

fn created(object: Value, day: u8) -> Value {
    with(object, json!({"metadata": {"creationTimestamp": format!("2026-01-0{day}T00:00:00Z")}}))
}

fn ready(object: Value) -> Value {
    with(object, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

fn named(object: Value, name: &str) -> Value {
    with(object, json!({"metadata": {"name": name}}))
}

fn nesting(name: &str) -> Value {
    let references = json!([{"apiVersion": "parts.example.org/v1", "kind": "Widget", "name": name}]);
    with(part("Inner", None), json!({"spec": {"crossplane": {"resourceRefs": references}}}))
}

#[test]
fn a_managed_resource_waits_for_newer_siblings_of_its_kind_only() {
    let against = |sibling: Value| {
        let observed = existing([("old", created(managed("a"), 2)), ("sibling", sibling.clone())]);
        action(&observed, vec![("sibling", sibling)], Vec::new())
    };
    assert_eq!(against(created(managed("b"), 3)), PruneAction::AwaitsReplacement(vec!["sibling".into()]));
    assert_eq!(against(ready(created(managed("b"), 3))), PruneAction::Delete);
    assert_eq!(against(created(managed("b"), 1)), PruneAction::Delete);
    assert_eq!(against(created(part("Gadget", None), 3)), PruneAction::Delete);
}

#[test]
fn a_hold_at_any_depth_keeps_the_nested_composite_unless_an_orphan_lies_between() {
    let observed = existing([("inner", nesting("middle"))]);
    let (middle, disk) = (named(nesting("disk"), "middle"), named(marked(&[("prune", "hold")]), "disk"));
    let held = action(&observed, Vec::new(), vec![middle.clone(), disk.clone()]);
    assert!(matches!(held, PruneAction::Protected(stake) if stake.contains("Widget disk")));
    let orphan = with(middle, json!({"metadata": {"annotations": {PRUNE: "orphan"}}}));
    assert_eq!(action(&observed, Vec::new(), vec![orphan, disk]), PruneAction::Delete);
}

#[test]
fn a_hold_on_an_objects_target_keeps_the_object() {
    let spec = json!({"forProvider": {"manifest": named(marked(&[("prune", "hold")]), "disk")}});
    let object = json!({"apiVersion": "kubernetes.m.crossplane.io/v1alpha1", "kind": "Object", "spec": spec});
    let held = action(&existing([("object", object)]), Vec::new(), Vec::new());
    assert!(matches!(held, PruneAction::Protected(stake) if stake.contains("Widget disk")));
}

#[test]
fn only_a_persons_delete_overrides_a_hold_beneath() {
    let owning = |annotations: Value| {
        let ours =
            json!({"manager": app().child_manager(), "fieldsV1": {"f:metadata": {"f:annotations": annotations}}});
        let inner =
            with(nesting("disk"), json!({"metadata": {"annotations": {PRUNE: "delete"}, "managedFields": [ours]}}));
        action(&existing([("inner", inner)]), Vec::new(), vec![named(marked(&[("prune", "hold")]), "disk")])
    };
    assert_eq!(owning(json!({})), PruneAction::Delete);
    assert!(matches!(owning(json!({format!("f:{PRUNE}"): {"a": 1}})), PruneAction::Protected(_)));
}

#[test]
fn a_resource_that_went_into_a_nested_composite_is_not_destroyed() {
    let inner = ready(created(nesting("twin"), 2));
    let observed = existing([("database", created(managed("orders"), 1)), ("inner", inner.clone())]);
    let beside = |external| action(&observed, vec![("inner", inner.clone())], vec![named(managed(external), "twin")]);
    assert!(matches!(beside("orders"), PruneAction::Protected(stake) if stake.contains("Widget twin names too")));
    assert_eq!(beside("users"), PruneAction::Delete);
}

#[test]
fn a_duplicate_that_is_taken_back_does_not_destroy_the_original() {
    let original = created(managed("orders"), 1);
    let copied = |copy: Value| {
        action(
            &existing([("db", original.clone()), ("copy", created(copy, 2))]),
            vec![("db", original.clone())],
            Vec::new(),
        )
    };
    assert!(matches!(copied(managed("orders")), PruneAction::Protected(_)));
    assert_eq!(copied(with(managed("orders"), json!({"spec": {"deletionPolicy": "Orphan"}}))), PruneAction::Delete);
}

#[test]
fn nesting_and_flattening_wait_for_the_new_shape() {
    let (empty, awaits) = (created(part("Inner", None), 2), PruneAction::AwaitsReplacement(vec!["new".into()]));
    let observed = existing([("old", created(managed("orders"), 1)), ("new", empty.clone())]);
    assert_eq!(action(&observed, vec![("new", empty)], Vec::new()), awaits);

    let flat = created(managed("users"), 2);
    let observed = existing([("old", created(nesting("db"), 1)), ("new", flat.clone())]);
    assert_eq!(action(&observed, vec![("new", flat)], vec![named(managed("orders"), "db")]), awaits);
}
