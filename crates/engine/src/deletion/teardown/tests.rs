use std::collections::BTreeSet;

use plumb_object::ObjectExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::Cascade;
use crate::child::order;
use crate::testing::{after, app, existing, marked, merge, part, perform};

const DELETED_AT: &str = "2026-01-01T00:00:00Z";

fn deleted(finalizers: &[&str]) -> Composite<'static> {
    let mut composite = app();
    let metadata = &mut composite.object.make_mut()["metadata"];
    (metadata["deletionTimestamp"], metadata["finalizers"]) = (json!(DELETED_AT), json!(finalizers));
    composite
}

fn ordered() -> Composite<'static> {
    deleted(&[finalizer::ORDERED_TEARDOWN])
}

/// The key of each removal, and whether it deletes.
fn next(teardown: &Teardown) -> Vec<(&str, bool)> {
    teardown.removals().iter().map(|removal| (removal.child.label(), removal.delete.is_some())).collect()
}

fn stack() -> Observed {
    existing([("network", part("Widget", None)), ("server", after("network"))])
}

fn metadata(observed: &mut Observed, index: usize) -> &mut Value {
    &mut observed.children[index].object.make_mut()["metadata"]
}

#[test]
fn without_an_order_only_orphans_are_seen_to() {
    let observed = existing([("a", marked(&[("prune", "hold")])), ("b", marked(&[("prune", "orphan")]))]);
    assert_eq!(next(&teardown(&deleted(&[]), &observed)), [("b", false)]);
    assert!(teardown(&deleted(&[]), &existing([("a", part("Widget", None))])).is_done());
}

#[test]
fn what_blocks_is_named_with_what_waits_behind_it() {
    let mut observed = stack();
    assert_eq!(next(&teardown(&ordered(), &observed)), [("server", true)]);

    metadata(&mut observed, 1)["deletionTimestamp"] = json!(DELETED_AT);
    metadata(&mut observed, 1)["finalizers"] = json!(["example.org/slow"]);
    let blocked = teardown(&ordered(), &observed);
    assert_eq!(next(&blocked), []);
    let message = blocked.report(None).condition(READY).unwrap().message.clone();
    assert!(message.starts_with("server (Widget team/app-"), "{message}");
    assert!(message.ends_with("has the finalizers example.org/slow. Waiting for their turn: network"), "{message}");
}

#[test]
fn a_user_does_not_wait_for_the_usage_that_waits_for_it() {
    let with_usage = |spec: Value| {
        let mut usage = after("app");
        merge(&mut usage, &json!({"apiVersion": "protection.crossplane.io/v1beta1", "kind": "Usage", "spec": spec}));
        existing([("app", part("Widget", None)), ("usage", usage)])
    };
    let by_app = with_usage(json!({"by": {"kind": "Widget"}}));
    assert_eq!(next(&teardown(&ordered(), &by_app)), [("app", true), ("usage", true)]);
    assert_eq!(next(&teardown(&ordered(), &with_usage(json!({"reason": "r"})))), [("usage", true)]);
}

#[test]
fn only_its_own_namespace_or_its_claims_takes_a_composite_along() {
    let mut composite = app();
    assert!(composite.is_deleted_with_namespace("team") && !composite.is_deleted_with_namespace("other"));
    composite.object.make_mut()["metadata"] = json!({"name": "global"});
    assert!(!composite.is_deleted_with_namespace("team"));
    composite.object.make_mut()["metadata"]["labels"] = json!({"crossplane.io/claim-namespace": "team"});
    assert!(composite.is_deleted_with_namespace("team") && !composite.is_deleted_with_namespace("other"));
}

#[test]
fn cascade_orphan_deletes_nothing_and_leaves_no_finalizer() {
    let mut observed = stack();
    let before = teardown(&deleted(&[finalizer::ORDERED_TEARDOWN, finalizer::CASCADE_ORPHAN]), &observed);
    assert_eq!(next(&before), [("network", false)]);
    (0..2).for_each(|index| metadata(&mut observed, index)["ownerReferences"] = json!([]));
    assert_eq!(next(&teardown(&ordered(), &observed)), [("network", false)]);
}

#[test]
fn a_cycle_made_by_hand_stalls_it() {
    let mut observed = stack();
    metadata(&mut observed, 0)["annotations"]["plumbline.dev/depends-on"] = json!("server");
    let tangled = teardown(&ordered(), &observed);
    assert_eq!(next(&tangled), []);
    let Activity::Stalled { message, .. } = tangled.report(None).activity else { panic!("it is not Stalled") };
    assert!(message.contains("network -> server -> network"), "{message}");
}

#[test]
fn a_nested_composite_with_an_order_is_left_to_follow_it() {
    let mut observed = stack();
    assert_eq!(teardown(&ordered(), &observed).removals()[0].delete, Some(Cascade::Foreground));
    metadata(&mut observed, 1)["finalizers"] = json!([finalizer::ORDERED_TEARDOWN]);
    assert_eq!(teardown(&ordered(), &observed).removals()[0].delete, Some(Cascade::Background));
}

#[test]
fn a_nested_composite_waits_for_its_own_turn_and_is_deleted_before_it_is_given_that() {
    let early = deleted(&[finalizer::ORDERED_TEARDOWN, finalizer::DEPENDED_ON]);
    assert_eq!(next(&teardown(&early, &stack())), []);
    assert!(!teardown(&early, &Observed::default()).is_done());

    let mut observed = existing([("nested", part("Widget", None))]);
    metadata(&mut observed, 0)["finalizers"] = early.object["metadata"]["finalizers"].clone();
    assert_eq!(teardown(&ordered(), &observed).removals()[0].patch, None);
    metadata(&mut observed, 0)["deletionTimestamp"] = json!(DELETED_AT);
    assert_eq!(next(&teardown(&ordered(), &observed)), [("nested", false)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_tree_comes_down_in_reverse_and_its_orphans_stay(
        tree in crate::testing::any_tree(), foreground: bool,
    ) {
        let mut observed = existing(tree.clone());
        if foreground {
            // Kubernetes deletes all that the composite owns, and what has no finalizer goes.
            let is_owned = |child: &Existing| child.object["metadata"]["ownerReferences"].is_array();
            observed.children.retain(|child| !is_owned(child) || child.has_depended_on_finalizer());
            for child in observed.children.iter_mut().filter(|child| is_owned(child)) {
                child.object.make_mut()["metadata"]["deletionTimestamp"] = json!(DELETED_AT);
            }
        }
        let mut released = BTreeSet::new();
        while let step = teardown(&ordered(), &observed) && !step.is_done() {
            prop_assert!(!step.removals().is_empty(), "it is stuck");
            for removal in step.removals() {
                let key = removal.child.label();
                prop_assert!(observed.children.iter().all(|it| order::dependencies(&it.object).all(|needed| needed != key)));
                if let Some(left) = perform(&removal) {
                    prop_assert!(Existing::of(&app(), left.clone(), None).is_none() && left.finalizers().next().is_none());
                    released.insert(key.to_owned());
                }
            }
            observed.children.retain(|child| step.removals().iter().all(|it| it.child.reference != child.reference));
        }
        prop_assert!(observed.children.is_empty());
        let orphans = tree.iter().filter(|(_, it)| it["metadata"]["annotations"]["plumbline.dev/prune"] == "orphan");
        prop_assert!(orphans.map(|(key, _)| *key).eq(released.iter().map(String::as_str)));
    }
}
