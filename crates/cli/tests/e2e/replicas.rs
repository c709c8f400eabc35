//! The lead changes hands while users edit composites and the API server calls the webhook.

use std::time::Duration;

use plumb_testkit::node::{FUNCTIONS, TAGS};

use crate::load::{Fleet, repeating};
use crate::prelude::*;

/// Short, since a Service leads to a pod that has ended for only a moment.
const BETWEEN_DELETIONS: Duration = Duration::from_millis(20);

/// A ConfigMap that a Usage protects, and that Usage.
fn protected(site: &Site) -> (Value, Value) {
    let map = site.create(&site.here(config_map("precious").named("precious")));
    let of = json!({"apiVersion": "v1", "kind": "ConfigMap", "resourceRef": {"name": map.name()}});
    let usage = site.here(object("protection.crossplane.io/v1beta1", "Usage", "keep"));
    let usage = site.create(&usage.with(json!({"spec": {"of": of, "reason": "it is precious"}})));
    site.until(&usage, "Ready", |usage| usage.holds("Ready"));
    (map, usage)
}

/// Tries to delete what [`protected`] has made. Fails unless it is the webhook that refuses, and not the lack of one.
fn ask_webhook(site: &Site, map: &Value) -> Result<(), String> {
    let refusal = site.try_delete(map, &json!({})).unwrap_err();
    if refusal.code == 409 && refusal.message.contains("it is precious") { Ok(()) } else { Err(refusal.message) }
}

/// Waits until only pods with this tag are left, and one of them leads.
#[track_caller]
fn await_version(site: &Site, tag: &str) {
    for (name, replicas) in DEPLOYMENTS {
        for pod in site.ready_pods(&deployment(name), replicas) {
            assert!(image_of(&pod).ends_with(tag), "{} runs {}", pod.name(), image_of(&pod));
            assert_eq!(container_status(&pod)["restartCount"], 0, "of {}", pod.name());
        }
    }
    let pods = site.pods(&deployment("plumbline"));
    until("a new pod leads", || leader(site).is_some_and(|leader| pods.iter().any(|pod| pod.name() == leader)));
}

#[test]
#[ignore = "`make e2e` runs it"]
fn the_webhook_protects_through_its_service_until_the_usage_goes() {
    let site = Site::shared(PLUMB);
    let (map, usage) = protected(&site);
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "crossplane-no-usages");
    assert_eq!(site.get(&configuration)["webhooks"][0]["clientConfig"]["service"]["name"], "plumbline-webhooks");
    assert_eq!(ask_webhook(&site, &map), Ok(()));

    site.delete(&usage);
    site.gone(&usage);
    site.delete(&map);
}

#[test]
#[ignore = "`make e2e` runs it"]
fn an_upgrade_and_its_rollback_lose_no_edit_and_no_call_to_the_webhook() {
    let site = Site::exclusive(PLUMB);
    let platform = Platform::of_function(&site, FUNCTIONS[0]);
    let (fleet, (map, _)) = (Fleet::start(&site, &platform), protected(&site));
    let function = deployment_of(&healthy(&site, &object(PKG, "Function", FUNCTIONS[0])));
    let function_pods = site.ready_pods(&function, 1);

    let mut unanswered = Vec::new();
    let upgrade_and_roll_back = || {
        site.upgrade(json!({"image": {"tag": TAGS[1]}}));
        await_version(&site, TAGS[1]);
        fleet.await_progress();
        site.release().helm(&["rollback", "plumbline", "--wait"]).unwrap();
        await_version(&site, TAGS[0]);
        fleet.await_progress();
    };
    let try_to_delete = || unanswered.extend(ask_webhook(&site, &map).err());
    fleet.edit_during(|| repeating(BETWEEN_DELETIONS, try_to_delete, upgrade_and_roll_back));

    assert_eq!(unanswered, [""; 0]);
    fleet.assert_stayed_true("Synced");
    assert_eq!(site.pods(&function), function_pods, "packages keep running");
}

#[test]
#[ignore = "`make e2e` runs it"]
fn a_leader_that_is_killed_is_succeeded_and_no_edit_is_lost() {
    let site = Site::exclusive(PLUMB);
    let platform = Platform::of_function(&site, FUNCTIONS[0]);
    let (fleet, (map, _)) = (Fleet::start(&site, &platform), protected(&site));
    let pod = site.get(&Release::handle("v1", "Pod", &leader(&site).unwrap()));

    fleet.edit_during(|| {
        fleet.await_progress();
        Container::of(&pod).kill();
        let pod = restarted(&site, &pod);
        assert_eq!(container_status(&pod)["lastState"]["terminated"]["exitCode"], 137);
        fleet.await_progress();
    });
    fleet.assert_stayed_true("Synced");
    assert_eq!(ask_webhook(&site, &map), Ok(()));
}
