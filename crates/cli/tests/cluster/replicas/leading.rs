//! One leader at a time, and a standby that is fit to follow it.

use super::{BRIEF, Fleet, MAIN_LEASE, lease};
use crate::prelude::*;

/// It never expires within a test, so only a release can let the next one lead.
const ELECTED: &[&str] = &["--leader-election", "--leader-election-lease-duration=10m"];

/// Waits until the leader's note tells standbys of the test's kinds, and of the composite's latest change.
fn await_note(fleet: &Fleet, app: &Value) {
    let entry = format!(r#""App":{}"#, fleet.w.get(app)["metadata"]["resourceVersion"]);
    let note = |lease: &Value| lease["metadata"]["annotations"]["plumbline.dev/leader"].as_str().unwrap().to_owned();
    fleet.w.until(&lease(MAIN_LEASE), "naming the composite's kind", |lease| note(lease).contains(&entry));
}

#[test]
fn a_leader_finishes_its_writes_before_it_hands_over_and_the_next_one_lists_nothing() {
    let fleet = Fleet::new();
    let (w, first) = (&fleet.w, fleet.replica("first", ELECTED));
    let app = w.ready(&w.app(json!({"text": "one"})));
    await_note(&fleet, &app);
    let second = fleet.replica("second", ELECTED);
    assert!(first.leads() && !second.leads());
    let lists = [format!("{}/v1/apps", w.group), "/api/v1/configmaps".into()];
    let _unlistable = lists.map(|path| w.proxy().inject(Requests::reads(&path), Effect::Fail(500)));

    let (holder, (gate, _held)) = (fleet.holder(MAIN_LEASE), fleet.hold_a_write(&app, "two"));
    first.ask_to_stop();
    consistently("the Lease is kept while a write is in flight", || fleet.holder(MAIN_LEASE) == holder);
    assert!(w.writes().iter().all(|write| write.agent != "second"), "a standby writes nothing");
    gate.open();

    assert!(first.exit_status().success());
    fleet.say(&app, "three");
    assert_eq!(fleet.writers(), ["first", "second"]);
    assert!(second.leads() && !second.log().contains("cannot watch"));
}

#[test]
fn a_standby_whose_watch_lags_does_not_undo_its_leaders_work() {
    let fleet = Fleet::new();
    let w = &fleet.w;
    // It bypasses the proxy, so that only the standby lags.
    let first = Replica::start(w, "first", |command| command.args(ELECTED).env("KUBECONFIG", w.kubeconfig()));
    let app = w.ready(&w.app(json!({"text": "one"})));
    await_note(&fleet, &app);
    let second = fleet.replica("second", ELECTED);

    let _lag = w.proxy().inject(Requests::watches(&format!("{}/v1/apps", w.group)), Effect::Lag);
    fleet.say(&app, "two");
    assert!(first.terminate().success());

    let controller = format!(r#"controller="composite/apps.{}""#, w.group);
    until("the next one has had a pass", || second.metric("controller_runtime_reconcile_total", &[&controller]) > 0.0);
    assert!(!fleet.writers().contains(&"second".into()));
    assert_eq!(w.children(&config_map(""))["map"]["data"]["value"], "two");
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_more() {
    let fleet = Fleet::new();
    let (w, first) = (&fleet.w, fleet.replica("first", &["--leader-election", BRIEF]));
    let (app, second) = (w.ready(&w.app(json!({"text": "one"}))), fleet.replica("second", ELECTED));
    w.edit(&app, json!({"text": "slow"}));
    fleet.slow_call.await_arrivals(1);

    // The function's answer is waiting for it when it thaws.
    first.freeze();
    fleet.slow_call.open();
    fleet.has_said(&app, "slow");
    first.thaw();

    assert!(!first.exit_status().success() && first.log().contains("lost the lease"));
    fleet.say(&app, "two");
    assert_eq!(fleet.writers(), ["first", "second"]);
    assert!(second.leads());
}

#[test]
fn writes_that_hang_cost_neither_the_lease_nor_other_work() {
    const KINDS: [&str; 4] = ["Bolt", "Nut", "Pin", "Rivet"];
    let fleet = Fleet::new();
    let (w, leader) = (&fleet.w, fleet.replica("leader", ELECTED));
    let parts = format!("parts.{}", w.group);
    for kind in KINDS {
        w.create(&part_crd(&parts, kind));
    }
    let api_version = format!("{parts}/v1");
    w.platform(move |call| {
        if call.spec("text") != "wide" {
            return one_config_map(call);
        }
        for (index, kind) in KINDS.iter().cycle().take(8).enumerate() {
            call.compose(&index.to_string(), json!({"apiVersion": api_version, "kind": kind}));
        }
    });

    // As behind a slow admission webhook. They are more than one connection has streams for.
    let gate = Gate::default();
    let _held = w.proxy().inject(Requests::writes(&parts), Effect::Hold(gate.clone()));
    for index in 0..16 {
        w.create(&w.composite("App", &format!("wide-{index}"), json!({"text": "wide"})));
    }
    gate.await_arrivals(120);

    let errors = || leader.metric("controller_runtime_reconcile_errors_total", &["composite/apps"]);
    let errors_before = errors();
    let renewed = w.get(&lease(MAIN_LEASE))["spec"]["renewTime"].clone();
    fleet.has_said(&w.app(json!({"text": "one"})), "one");
    w.until(&lease(MAIN_LEASE), "renewed", |lease| lease["spec"]["renewTime"] != renewed);
    // A request that times out makes room for another, which must not be how the others got through.
    assert_eq!(errors(), errors_before);
    gate.open();
}

#[test]
fn flags_for_replicas_that_make_no_sense_are_refused_by_name() {
    let scratch = Scratch::default();
    let flags =
        ["--shard=main", "--shard=A", "--xrd-selector=a b", "--leader-election-lease-duration=1s", "--otlp-endpoint=x"];
    for flag in flags {
        let mut command = std::process::Command::new(PLUMB);
        command.env_clear().env("KUBECONFIG", scratch.join("absent")).args(["run", "--bind-address=127.0.0.1", flag]);
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(flag.split('=').next().unwrap()), "{flag}: {said}");
    }
}
