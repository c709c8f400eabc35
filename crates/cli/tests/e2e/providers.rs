//! A provider that runs as a pod, with a conversion webhook.

use plumb_testkit::node::pod::gadget_crd;

use crate::prelude::*;

#[test]
#[ignore = "`make e2e` runs it"]
fn an_upgrade_replaces_the_pod_and_keeps_the_resources_and_their_composite_ready() {
    let site = Site::shared(PLUMB);
    let push = |version: &str, crds: &[Value]| {
        site.push_package(&format!("gadgets:{version}"), "Provider", crds, &["provider", version])
    };
    let new_kind = part_crd("cloud.example.org", "Gizmo");
    let (old, new) = (push("v1", &[gadget_crd()]), push("v2", &[gadget_crd(), new_kind.clone()]));
    let provider = object(PKG, "Provider", &site.id).with(json!({"spec": {"package": old.reference}}));
    let provider = healthy(&site, &site.create(&provider));
    let old_pod = site.ready_pods(&deployment_of(&provider), 1).remove(0);

    // The version that is composed is not the stored one, so every read and write of it goes through the provider.
    let platform = Platform::of_manifests(&site);
    let spec = |capacity: i64| {
        let gadget = object("cloud.example.org/v2", "Gadget", "gadget").with(json!({"spec": {"capacity": capacity}}));
        json!({"extra": {"gadget": gadget}})
    };
    let app = platform.ready(&platform.apply("app", spec(1)));
    let gadget = site.get(&site.here(object("cloud.example.org/v1", "Gadget", "gadget")));
    assert_eq!(gadget["status"]["atProvider"], json!({"size": 1, "seenBy": "v1"}));

    let provider = healthy(&site, &site.patch(&provider, json!({"spec": {"package": new.reference}})));
    site.gone(&old_pod);
    let new_pod = site.ready_pods(&deployment_of(&provider), 1).remove(0);
    assert!(container_status(&new_pod)["imageID"].as_str().unwrap().ends_with(&new.digest));
    site.until(&new_kind, "served", |crd| crd.condition("Established")["status"] == "True");

    platform.ready(&platform.apply("app", spec(2)));
    let upgraded = site.get(&gadget);
    assert_eq!(upgraded["status"]["atProvider"], json!({"size": 2, "seenBy": "v2"}));
    assert_eq!(upgraded.uid(), gadget.uid());
    platform.assert_stayed_true(&app, "Ready");
}
