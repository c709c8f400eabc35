//! XRDs split among deployments.

use super::{BRIEF, Fleet, MAIN_LEASE, lease};
use crate::prelude::*;

const MAIN: &[&str] = &["--xrd-selector=!plumbline.dev/shard"];

fn assign(w: &World, shard: Option<&str>) {
    w.patch(&w.xrd("App"), json!({"metadata": {"labels": {"plumbline.dev/shard": shard}}}));
}

#[track_caller]
fn is_served_by(w: &World, shard: &str) {
    let message = format!("served by the shard {shard}");
    w.until(&w.xrd("App"), &message, |xrd| xrd.holds("Established") && xrd.message("Established") == message);
}

#[track_caller]
fn counts(replica: &Replica, state: &str, count: f64) {
    let label = format!(r#"state="{state}""#);
    until(&format!("{count} XRDs are {state}"), || replica.metric("plumbline_shard_xrds", &[&label]) == count);
}

#[test]
fn an_xrd_moves_only_once_its_shard_has_drained_and_stays_put_when_selectors_overlap() {
    let fleet = Fleet::new();
    let (w, main, a) = (&fleet.w, fleet.replica("main", MAIN), fleet.replica("a", &["--shard=a"]));
    let app = w.ready(&w.app(json!({"text": "one"})));
    is_served_by(w, "main");

    let (gate, _held) = fleet.hold_a_write(&app, "two");
    assign(w, Some("a"));
    counts(&a, "waiting", 1.0);
    w.edit(&app, json!({"text": "three"}));
    consistently("the next shard waits for the write in flight", || fleet.writers() == ["main"]);
    gate.open();
    is_served_by(w, "a");
    fleet.has_said(&app, "three");

    let b = fleet.replica("b", &["--shard=b", "--xrd-selector=plumbline.dev/shard in (a, b)"]);
    counts(&a, "contested", 1.0);
    counts(&b, "waiting", 1.0);
    fleet.say(&app, "four");
    assert_eq!(fleet.writers(), ["main", "a"]);

    assert!(a.terminate().success());
    fleet.say(&app, "five");
    assert_eq!(fleet.writers(), ["main", "a", "b"]);

    assign(w, Some("nowhere"));
    let xrd = w.until(&w.xrd("App"), "unserved", |xrd| xrd.reason("Established") == "NoShard");
    assert!(xrd.fails("Established") && xrd.fails("Ready") && xrd.holds("Stalled"));
    counts(&main, "unserved", 1.0);
    assign(w, None);
    is_served_by(w, "main");
    fleet.say(&app, "six");
    assert_eq!(fleet.writers(), ["main", "a", "b", "main"]);
}

#[test]
fn a_shard_whose_watch_lags_keeps_its_xrd_and_one_that_is_frozen_loses_it() {
    let fleet = Fleet::new();
    let w = &fleet.w;
    assign(w, Some("a"));
    // It bypasses the proxy, so that only the shard lags.
    let main = Replica::start(w, "main", |command| command.args(MAIN).env("KUBECONFIG", w.kubeconfig()));
    let a = fleet.replica("a", &["--shard=a", BRIEF]);
    is_served_by(w, "a");
    let app = w.ready(&w.app(json!({"text": "one"})));

    let _lag = w.proxy().inject(Requests::watches("compositeresourcedefinitions"), Effect::Lag);
    assign(w, None);
    counts(&main, "waiting", 1.0);
    w.edit(&app, json!({"text": "slow"}));
    fleet.slow_call.await_arrivals(1);
    let controller = format!(r#"controller="composite/apps.{}""#, w.group);
    assert_eq!(main.metric("engine_controllers_started_total", &[&controller]), 0.0);

    a.freeze();
    let writes = w.writes();
    fleet.slow_call.open();
    is_served_by(w, "main");
    assert_eq!(fleet.holder("plumbline-shard-a"), "");
    fleet.has_said(&app, "slow");
    a.thaw();
    assert!(!a.exit_status().success() && a.log().contains("lost the lease"));
    // What was on its way when it froze may be missing from the first count, but that is a status, not the child.
    let to_children =
        |writes: &[Write]| writes.iter().filter(|it| it.agent == "a" && it.resource == "configmaps").count();
    assert_eq!(to_children(&w.writes()), to_children(&writes));
}

#[test]
fn shards_stand_still_while_crossplane_holds_the_main_lease() {
    let fleet = Fleet::new();
    let w = &fleet.w;
    assign(w, Some("a"));
    let (main, a) = (fleet.replica("main", MAIN), fleet.replica("a", &["--shard=a"]));
    let app = w.ready(&w.app(json!({"text": "one"})));

    assert!(main.terminate().success());
    assert_eq!(fleet.holder(MAIN_LEASE), "plumbline-vacant", "Crossplane would take an empty one at once");
    let spec = json!({"holderIdentity": "crossplane", "leaseDurationSeconds": 60});
    w.patch(&lease(MAIN_LEASE), json!({"spec": spec}));
    until("the shard has paused", || a.metric("plumbline_shard_paused", &[]) == 1.0);
    let (main, writes) = (fleet.replica("main", MAIN), w.writes());
    w.edit(&app, json!({"text": "two"}));
    consistently("nothing is written", || {
        w.patch(&lease(MAIN_LEASE), json!({"spec": {"renewTime": format!("{:.6}", jiff::Timestamp::now())}}));
        w.writes() == writes && !main.leads()
    });

    w.patch(&lease(MAIN_LEASE), json!({"spec": {"holderIdentity": ""}}));
    fleet.has_said(&app, "two");
    assert_eq!(fleet.writers(), ["a"]);
}
