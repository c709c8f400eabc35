//! Objects whose target is another provider's managed resource.

use super::*;
use crate::providers::{managed, selected, selecting};

#[test]
fn what_the_targets_resolver_writes_in_a_list_stays_and_edits_still_arrive() {
    let w = Objects::shared();
    let target = w.here(managed(json!({"size": 1, "rule": [selecting("a").with(json!({"port": 80}))]})).named("db"));
    let object = w.ready(&w.wrap(&target, json!({})));
    let rules = || w.get(&target)["spec"]["forProvider"]["rule"].take();

    assert!(Upjet::resolve(&w, &target));
    w.settle();
    assert_eq!((rules(), w.get(&target).generation()), (json!([selected("a").with(json!({"port": 80}))]), 2));

    w.revise(&object, json!({"spec": {"forProvider": {"rule": [selecting("a")]}}}));
    until("the port has gone", || rules() == json!([selected("a")]));
    w.revise(&object, json!({"spec": {"forProvider": {"rule": null}}}));
    until("the list has gone", || rules().is_null());
}

#[test]
fn readiness_waits_for_the_targets_update_and_not_for_a_failure_that_was_reverted() {
    for policy in ["DeriveFromObject", "AllTrue"] {
        let w = Objects::shared();
        let target = w.here(managed(json!({"size": 1})).named("db"));
        let object = w.wrap(&target, json!({"readiness": {"policy": policy}}));
        w.until(&object, "Synced", |object| object.holds("Synced"));
        let mut provider = Upjet::create(&w, &target, UpjetClient::Cli);
        w.ready(&object);
        let resize = |size: i64| {
            w.revise(&object, json!({"spec": {"forProvider": {"size": size}}}));
            w.until(&target, "resized", |target| target["spec"]["forProvider"]["size"] == size);
        };

        resize(99);
        provider.reconcile();
        w.until(&object, "waiting", |object| object.message("UpToDate").contains("has not carried out"));
        consistently("it is not Ready", || !w.get(&object).holds("Ready"));
        provider.finish();
        resize(1);
        provider.reconcile();
        w.ready(&object);
    }
}
