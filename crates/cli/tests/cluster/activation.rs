//! ManagedResourceDefinitions, and the policies that activate them.

use crate::prelude::*;

const EXTENSIONS: &str = "apiextensions.crossplane.io/v1alpha1";

fn definition(w: &World, kind: &str) -> Value {
    part_crd(&w.group, kind).with(json!({"apiVersion": EXTENSIONS, "kind": "ManagedResourceDefinition"}))
}

#[test]
fn a_kind_is_served_once_a_policy_matches_it_and_for_good() {
    let w = world();
    let [disk, queue] = ["Disk", "Queue"].map(|kind| w.create(&definition(&w, kind)));
    w.until(&disk, "inactive", |disk| disk.reason("Established") == "InactiveManagedResource");
    assert!(w.find(&crd(disk.name())).is_none());

    let pattern = format!("d*.{}", w.group);
    let policy = object(EXTENSIONS, "ManagedResourceActivationPolicy", &w.id);
    let policy = w.ready(&w.create(&policy.with(json!({"spec": {"activate": [pattern]}}))));
    assert!(policy.holds("Healthy") && w.get(&disk).holds("Established"));
    w.create(&w.composite("Disk", "a", json!({"size": 1})));

    let drive = w.create(&definition(&w, "Drive"));
    w.until(&drive, "established", |drive| drive.holds("Established"));
    shows(&w, &policy, "activated", json!([disk.name(), drive.name()]));
    assert!(w.find(&crd(queue.name())).is_none());

    w.delete(&crd(drive.name()));
    let owner = |crd: &Value| crd["metadata"]["ownerReferences"][0]["uid"] == drive.uid() && !crd.is_deleting();
    w.until(&crd(drive.name()), "back", owner);

    let edited = w.failing(&w.edit(&policy, json!({"activate": ["^Disk$", queue.name()]})), "spec.activate[0]");
    assert!(edited.holds("Stalled") && edited.fails("Healthy"));
    w.ready(&w.until(&queue, "active", |queue| queue["spec"]["state"] == "Active"));
    assert_eq!(w.get(&disk)["spec"]["state"], "Active");
}

#[test]
fn a_definition_that_cannot_be_served_says_why_and_takes_no_crd_from_an_xrd() {
    let w = world();
    let active = |kind| definition(&w, kind).with(json!({"spec": {"state": "Active"}}));
    let misnamed = w.failing(&w.create(&active("Disk").named(&format!("other.{}", w.group))), "metadata.name");
    assert!(misnamed.holds("Stalled") && misnamed.fails("Established"));

    w.define(&w.xrd("App"));
    w.failing(&w.create(&active("App")), "is controlled by CompositeResourceDefinition");
}
