//! A kind that composes itself stops at a stated depth, stalls up to its root, and can be mended or deleted.

use crate::planning::Planned;
use crate::prelude::*;

const LIMIT: &str = "composes itself and the tree would be more than 16 composites deep";

fn again(w: &World, kind: &str) -> Value {
    json!({"apiVersion": format!("{}/v1", w.group), "kind": kind, "metadata": {"namespace": w.id}, "spec": {}})
}

/// Checks that the root tells of the limit, and that the tree has stopped growing there.
#[track_caller]
pub(crate) fn assert_stalls_at_the_limit(w: &World, root: &Value, kind: &str) {
    let stalled = w.until(root, "Stalled", |root| root.reason("Stalled") == "NestingLimit");
    assert!(stalled.fails("Ready") && stalled.message("UpToDate").contains(LIMIT), "{}", stalled["status"]);
    w.settle();
    assert_eq!(w.list(&w.composite(kind, "", json!({}))).len(), 16);
}

#[test]
fn a_composite_that_composes_its_own_kind_stalls_as_planned_until_that_is_mended() {
    let w = world();
    let child = again(&w, "App");
    w.platform(move |call| {
        if call.spec("size") != 1 {
            call.compose("again", child.clone());
        }
    });
    let root = w.composite("App", "app", json!({}));
    let planned = format!("{:?}", Planned::of(&w, &[&root], &[], 1));
    assert!(planned.contains(LIMIT), "{planned}");

    assert_stalls_at_the_limit(&w, &w.create(&root), "App");
    w.ready(&w.edit(&root, json!({"size": 1})));
    until("the tree has gone", || w.list(&root).len() == 1);
}

#[test]
fn a_claim_whose_composite_composes_that_claim_stalls_and_can_be_deleted() {
    let w = world();
    let child = again(&w, "Database");
    let function = w.function(move |call| call.compose("again", child.clone()));
    let names = json!({"claimNames": {"kind": "Database", "plural": "databases"}});
    let xrd = w.xrd("XDatabase").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": names}));
    w.until(&w.define(&xrd), "Offered", |xrd| xrd.holds("Offered"));
    w.publish(&w.composition("XDatabase", [step(&function)]));

    let root = w.create(&w.composite("Database", "root", json!({})));
    assert_stalls_at_the_limit(&w, &root, "XDatabase");
    w.delete(&root);
    until("the tree has gone", || w.list(&w.composite("XDatabase", "", json!({}))).is_empty());
}
