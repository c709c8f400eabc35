//! `plumb migrate` scales Deployments whose pods take their time to end. A pod of ours stands in for Crossplane's.

use std::thread::scope;

use plumb_testkit::node::FUNCTIONS;

use crate::prelude::*;

/// Crossplane's Deployment as a take-over leaves it.
fn stopped_crossplane(site: &Site) -> Value {
    let labels = json!({"app": "crossplane"});
    let container = json!({
        "name": "crossplane", "image": site.pod_image(), "args": ["core", "start"],
        "env": [{"name": "LEADER_ELECTION", "value": "true"}],
    });
    let pod = json!({"terminationGracePeriodSeconds": 600, "containers": [container]});
    deployment("crossplane").with(json!({"spec": {
        "replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod},
    }}))
}

#[track_caller]
fn migrate(site: &Site, direction: &str) {
    let (status, said) = site.plumb(&["migrate", direction, "--yes", "--timeout=2m"]);
    assert_eq!(status, Some(0), "{said}");
}

/// The pods of the Deployments that a switch stops and starts, which is all but that of `plumb-aws`.
fn switched_pods(site: &Site) -> Vec<Value> {
    let switched = DEPLOYMENTS.iter().filter(|(name, _)| *name != "plumbline-aws");
    switched.flat_map(|(name, _)| site.pods(&deployment(name))).collect()
}

#[test]
#[ignore = "`make e2e` runs it"]
fn each_switch_starts_one_side_only_when_the_pods_of_the_other_have_ended() {
    let site = Site::exclusive(PLUMB);
    let platform = Platform::of_function(&site, FUNCTIONS[0]);
    let app = platform.ready(&platform.apply("app", json!({"text": "before"})));
    let function = deployment_of(&healthy(&site, &object(PKG, "Function", FUNCTIONS[0])));
    let untouched = || [&function, &deployment("plumbline-aws")].map(|it| site.ready_pods(it, 1));
    let (pods_before, maps_before) = (untouched(), site.list(&site.here(config_map(""))));
    let crossplane = site.create(&stopped_crossplane(&site));

    site.handing_back(|| {
        scope(|threads| {
            let hand_back = threads.spawn(|| migrate(&site, "hand-back"));
            until("Crossplane is started", || !site.pods(&crossplane).is_empty() || hand_back.is_finished());
            assert!(switched_pods(&site).iter().all(|pod| pod["status"]["phase"] == "Succeeded"));
        });
    });
    let pod = site.ready_pods(&crossplane, 1).remove(0);
    assert!(site.get(&app).condition("UpToDate").is_null());

    scope(|threads| {
        let take_over = threads.spawn(|| migrate(&site, "take-over"));
        site.until(&pod, "ending", |pod| pod.is_deleting() || take_over.is_finished());
        consistently("Plumbline waits for Crossplane's pod", || switched_pods(&site).is_empty());
        site.open_gate(&pod);
    });
    for (name, replicas) in DEPLOYMENTS {
        site.ready_pods(&deployment(name), replicas);
    }
    site.until(&app, "taken over", |app| app.holds("UpToDate"));
    assert_eq!((untouched(), site.list(&site.here(config_map("")))), (pods_before, maps_before));
    platform.ready(&platform.apply("app", json!({"text": "after"})));

    // The release is still Helm's to change, in the very field that was scaled.
    site.upgrade(json!({"rbacManager": {"replicas": 2}}));
    site.ready_pods(&deployment("plumbline-rbac-manager"), 2);
    site.upgrade(json!({}));
    site.delete(&crossplane);
}

#[test]
#[ignore = "`make e2e` runs it"]
fn new_pods_stand_by_through_a_restart_of_crossplane_until_it_is_taken_over() {
    let site = Site::exclusive(PLUMB);
    let platform = Platform::of_function(&site, FUNCTIONS[0]);
    let app = platform.ready(&platform.apply("app", json!({"text": "the same"})));
    let crossplane = site.create(&stopped_crossplane(&site).with(json!({"spec": {"replicas": 1}})));
    let pod = site.ready_pods(&crossplane, 1).remove(0);

    // The stand-in holds no Lease, so it is free all along, as it is whenever Crossplane's pod restarts.
    let old = site.pods(&deployment("plumbline"));
    old.iter().for_each(|pod| site.delete(pod));
    old.iter().for_each(|pod| site.gone(pod));
    for standby in site.ready_pods(&deployment("plumbline"), 2) {
        until("it says why it waits", || site.log(&standby).contains("standing by until Crossplane is scaled to zero"));
    }
    // An edit that would change a child would be a blocker of the take-over.
    site.patch(&app, json!({"spec": {"size": 1}}));
    Container::of(&pod).kill();
    restarted(&site, &pod);
    assert_eq!(leader(&site), None);

    scope(|threads| {
        let take_over = threads.spawn(|| migrate(&site, "take-over"));
        site.until(&pod, "ending", |pod| pod.is_deleting() || take_over.is_finished());
        consistently("Plumbline waits for Crossplane's pod", || leader(&site).is_none());
        assert_eq!(site.get(&app)["status"], app["status"]);
        site.open_gate(&pod);
    });
    platform.ready(&app);
    site.delete(&crossplane);
}
