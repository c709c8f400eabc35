//! Pausing, observing and orphaning.

use std::process::Command;

use super::*;

/// The row of `kubectl get` for an Object, in words.
fn row(w: &Objects, object: &Value) -> Vec<String> {
    let (mut kubectl, home) = (Command::new(binaries().kubectl().unwrap()), Scratch::default());
    kubectl.env_clear().env("KUBECONFIG", w.kubeconfig()).env("HOME", home.join(""));
    kubectl.args(["get", "objects.kubernetes.m.crossplane.io", object.name(), "--no-headers", "-owide", "-n", &w.id]);
    String::from_utf8(kubectl.output().unwrap().stdout).unwrap().split_whitespace().map(Into::into).collect()
}

#[test]
fn a_pause_does_not_look_like_a_failure_and_shows_the_edit_that_waits() {
    let w = Objects::shared();
    let target = w.map("target", "1");
    let object = w.ready(&w.wrap(&target, json!({})));
    w.annotate(&object, PAUSED, "true");
    w.failing(&object, "paused");
    w.failing(&w.revise(&object, config_map("2")), "paused");
    assert_eq!(row(&w, &object)[6..11], ["False", "True", "ReconcilePaused", "2", "1"]);

    w.delete(&object);
    w.event(&object, "ReconciliationPaused");
    consistently("nothing is touched", || w.get(&target)["data"]["value"] == "1" && w.find(&object).is_some());
    assert_eq!(w.events(&object).iter().filter(|event| event["reason"] == "ReconciliationPaused").count(), 1);
    w.annotate(&object, PAUSED, "false");
    w.gone(&object);
    assert_eq!(w.find(&target), None);
}

#[test]
fn an_observed_target_that_differs_says_so_and_one_that_vanishes_is_not_ready() {
    let w = Objects::shared();
    let target = w.create(&w.map("target", "theirs"));
    let object = w.ready(&w.wrap(&w.map("target", "mine"), json!({"managementPolicies": ["Observe"]})));
    assert_eq!(object.reason("UpToDate"), "UpdateRestricted");
    assert!(object.message("UpToDate").contains("data.value") && object.condition("Reconciling").is_null());
    assert_eq!(w.get(&target), target);

    w.delete(&target);
    assert!(w.failing(&object, "does not exist").fails("Ready"));
    w.create(&w.map("target", "mine"));
    w.until(&object, "up to date", |object| object.holds("Ready") && object.holds("UpToDate"));
}

#[test]
fn each_management_policy_allows_just_what_it_lists() {
    let w = Objects::shared();
    for (name, policies) in
        [("c", "Create"), ("cu", "Create Update"), ("cd", "Create Delete"), ("u", "Update"), ("d", "Delete")]
    {
        let policies: Vec<_> = policies.split(' ').chain(["Observe"]).collect();
        let (target, allows) = (w.map(name, "1"), |action| policies.contains(&action));
        let object = w.wrap(&target, json!({"managementPolicies": policies}));
        if !allows("Create") {
            w.failing(&object, "does not allow creating");
            w.create(&target);
        }
        w.ready(&w.revise(&w.ready(&object), config_map("2")));
        assert_eq!(w.get(&target)["data"]["value"] == "2", allows("Update"), "{policies:?}");
        w.remove(&object);
        assert_eq!(w.find(&target).is_none(), allows("Delete"), "{policies:?}");
    }
    for (name, policies, words) in [("none", json!([]), "paused"), ("blind", json!(["Create"]), "must include Observe")]
    {
        w.failing(&w.wrap(&w.map(name, "1"), json!({"managementPolicies": policies})), words);
        assert_eq!(w.find(&w.map(name, "")), None);
    }
}

#[test]
fn an_orphaning_object_leaves_every_target_and_needs_no_credentials_to_go() {
    let w = Objects::shared();
    let object = w.ready(&w.wrap_as(CLUSTER_WIDE, &w.map("first", "1"), json!({"deletionPolicy": "Orphan"})));
    w.ready(&w.revise(&object, json!({"metadata": {"name": "second"}})));
    w.delete(&w.here(secret("").named(&w.id)));
    w.failing(&object, "does not exist");
    w.remove(&object);
    assert!(["first", "second"].iter().all(|name| w.find(&w.map(name, "")).is_some()));
}

#[test]
fn a_target_that_was_only_observed_survives_being_replaced() {
    let w = Objects::shared();
    let theirs = w.create(&w.map("theirs", "1"));
    let object = w.ready(&w.wrap_as(DEPRECATED, &w.map("theirs", "2"), json!({"managementPolicy": "Observe"})));
    w.ready(&w.edit(&object, json!({"managementPolicy": "Default", "forProvider": {"manifest": w.map("mine", "2")}})));
    assert_eq!(w.get(&theirs), theirs);
}
