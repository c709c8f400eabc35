//! Crossplane keeps the cluster until it is scaled to zero, whatever becomes of its Lease.

use super::{Fleet, MAIN_LEASE, lease};
use crate::prelude::*;

const STANDS_BY: &str = "standing by until Crossplane is scaled to zero";

/// A Deployment of Crossplane's that wants one replica, and a pod of it. Both go when it is dropped, since they would
/// keep the next test's engine from starting.
struct Crossplane<'a> {
    w: &'a World,
    deployment: Value,
    pod: Value,
}

impl<'a> Crossplane<'a> {
    fn install(w: &'a World) -> Self {
        Self::install_in(w, "crossplane-system")
    }

    fn install_in(w: &'a World, namespace: &str) -> Self {
        let placed = json!({"metadata": {"namespace": namespace}});
        let container = json!({"name": "crossplane", "image": "registry.invalid/it:v2.3.4", "args": ["core", "start"]});
        let template = json!({"metadata": {"labels": {"app": "crossplane"}}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": template["metadata"]["labels"]}, "template": template});
        let deployment = object("apps/v1", "Deployment", "crossplane").with(placed.clone()).with(json!({"spec": spec}));
        let pod = object("v1", "Pod", "crossplane-1").with(placed).with(template);
        let pod = eventually("the pod has an account", || w.try_create(&pod).ok());
        Self { w, deployment: w.create(&deployment), pod }
    }

    fn scale(&self, replicas: i64) {
        self.w.edit(&self.deployment, json!({"replicas": replicas}));
    }

    fn end_pod(&self) {
        self.w.set_status(&self.pod, json!({"phase": "Succeeded"}));
    }
}

impl Drop for Crossplane<'_> {
    fn drop(&mut self) {
        self.w.delete(&self.deployment);
        self.w.delete(&self.pod);
    }
}

#[track_caller]
fn logs(replica: &Replica, words: &str) {
    until(&format!("the log says {words:?}"), || replica.log().contains(words));
}

fn stands_by(replica: &Replica) -> bool {
    replica.metric("plumbline_standing_by", &[r#"incumbent="Crossplane""#]) == 1.0
}

#[test]
fn a_free_lease_is_left_alone_until_crossplane_is_known_to_have_stopped() {
    let fleet = Fleet::new();
    let (w, crossplane) = (&fleet.w, Crossplane::install(&fleet.w));
    let main = fleet.replica("main", &["--xrd-selector=!plumbline.dev/shard"]);
    let _shard = fleet.replica("shard", &["--shard=a"]);
    w.patch(&w.xrd("App"), json!({"metadata": {"labels": {"plumbline.dev/shard": "a"}}}));
    let app = w.app(json!({"text": "one"}));
    let is_idle = || w.find(&lease(MAIN_LEASE)).is_none() && fleet.writers().is_empty() && stands_by(&main);

    logs(&main, "Deployment crossplane-system/crossplane wants 1 replica");
    consistently("nothing is done while Crossplane is wanted", is_idle);
    assert_eq!(main.log().matches(STANDS_BY).count(), 1);

    crossplane.scale(0);
    logs(&main, "Pod crossplane-system/crossplane-1 has not ended");
    for (resource, code) in [("deployments", 500), ("pods", 403)] {
        let path = format!("/namespaces/crossplane-system/{resource}");
        let unreadable = w.proxy().inject(Requests::reads(&path), Effect::Fail(code));
        unreadable.await_hits(2);
        assert!(is_idle(), "a failed read of {resource} does not show that Crossplane has gone");
    }
    logs(&main, "cannot tell whether Crossplane runs");

    crossplane.end_pod();
    fleet.has_said(&app, "one");
    assert!(main.leads() && !stands_by(&main));
    assert_eq!(fleet.writers(), ["shard"]);
}

#[test]
fn a_replica_without_an_election_stands_by_too() {
    let fleet = Fleet::new();
    let (w, crossplane) = (&fleet.w, Crossplane::install(&fleet.w));
    let (alone, app) = (fleet.replica("alone", &[]), w.app(json!({"text": "one"})));
    logs(&alone, STANDS_BY);
    consistently("it writes nothing", || fleet.writers().is_empty() && stands_by(&alone));

    crossplane.scale(0);
    crossplane.end_pod();
    fleet.has_said(&app, "one");
}

#[test]
fn a_crossplane_in_another_usual_namespace_is_waited_for_too() {
    let fleet = Fleet::new();
    let w = &fleet.w;
    w.apply_as("admin", &object("v1", "Namespace", "upbound-system"));
    let crossplane = Crossplane::install_in(w, "upbound-system");
    let (main, app) = (fleet.replica("main", &["--leader-election"]), w.app(json!({"text": "one"})));
    logs(&main, "Deployment upbound-system/crossplane wants 1 replica");
    consistently("it writes nothing", || fleet.writers().is_empty() && stands_by(&main));

    crossplane.scale(0);
    logs(&main, "Pod upbound-system/crossplane-1 has not ended");
    crossplane.end_pod();
    fleet.has_said(&app, "one");
}

#[test]
fn a_leader_is_not_unseated_but_its_successor_yields_and_needs_no_right_to_pods_without_crossplane() {
    let fleet = Fleet::new();
    let w = &fleet.w;
    let forbidden = w.proxy().inject(Requests::reads("/namespaces/crossplane-system/pods"), Effect::Fail(403));
    let first = fleet.replica("first", &["--leader-election"]);
    let app = w.ready(&w.app(json!({"text": "one"})));
    drop(forbidden);

    let _crossplane = Crossplane::install(w);
    let second = fleet.replica("second", &["--leader-election"]);
    fleet.say(&app, "two");
    assert!(first.terminate().success());
    logs(&second, STANDS_BY);
    consistently("the Lease is left to Crossplane", || fleet.holder(MAIN_LEASE) == "");
}
