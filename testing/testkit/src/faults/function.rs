//! The one function of all workloads. It composes what a composite's spec lists, unless a fault makes it misbehave.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use plumb_function::protocol::Match;
use serde_json::{Value, json};

use super::constants::{FATAL, HANGING, NOISY, SECRET_VALUE, SHORT_DEADLINE, SLOWLY_ADMITTED};
use super::kinds::{NAMESPACE, PLATFORM};
use super::scenario::Scenarios;
use super::schedule::{FUNCTION_CALL, FaultEffect};
use super::tree::{ROLE, parts, role};
use super::workload::{app, wrapping};
use crate::manifests::{With, config_map, secret, widget};
use crate::object::text;
use crate::{Call, Object};

/// Above the engine's limits.
const OVERSIZE: usize = 65 << 20;
const DEPTH: usize = 200;

/// Answers a call. One that is to hang waits for as long as `holds_calls` is set.
pub(super) fn run(call: &mut Call, scenarios: &Scenarios, holds_calls: &AtomicBool) {
    if call.composite()["apiVersion"] == PLATFORM {
        compose(call);
    } else {
        super::day_two::compose(call);
    }
    match text(&call.spec("text")) {
        FATAL => call.fatal(FATAL),
        NOISY => call.compose("noise", config_map(unique_name())),
        SLOWLY_ADMITTED => super::neighbours::compose_slowly_admitted(call),
        HANGING => {
            while holds_calls.load(Ordering::SeqCst) {
                sleep(Duration::from_millis(250));
            }
        }
        _ => {}
    }
    let Some(scenario) = scenarios.named_in(call.composite().name()) else { return };
    match scenario.update(|state| state.arrive(&[FUNCTION_CALL])) {
        Some(FaultEffect::Hang) => sleep(SHORT_DEADLINE + Duration::from_secs(1)),
        Some(FaultEffect::Fatal) => {
            call.response.desired.resources.clear();
            call.fatal("a fault injected by the test");
        }
        Some(FaultEffect::Oversize) => call.set_status("text", "x".repeat(OVERSIZE)),
        Some(FaultEffect::Nest) => call.set_status("extra", (0..DEPTH).fold(json!(0), |inner, _| json!({"a": inner}))),
        Some(FaultEffect::UnstableRequirements) => {
            call.require("more", &config_map(""), Match::Name(unique_name()));
        }
        _ => {}
    }
}

fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("novelty-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

fn compose(call: &mut Call) {
    let (composite, size) = (call.composite().clone(), call.spec("size"));
    for (key, part) in parts(&composite) {
        let role = format!("{}/{key}", role(&composite));
        let mut child = child(part, &size, &role, composite.name());
        child = child.with(json!({"metadata": {"namespace": NAMESPACE, "annotations": {ROLE: role}}}));
        for name in ["depends-on", "prune"].into_iter().filter(|name| part[name].is_string()) {
            child["metadata"]["annotations"][format!("plumbline.dev/{name}")] = part[name].clone();
        }
        if child["apiVersion"] == "v1" { call.compose(key, child) } else { call.compose_and_await(key, child) }
    }
    let password = format!("{SECRET_VALUE}{size}").into_bytes();
    call.response.desired.composite.connection_details.insert("password".into(), password);
    call.set_status("size", size);
}

fn child(part: &Value, size: &Value, role: &str, parent: &str) -> Value {
    let map = config_map(size.to_string());
    match text(&part["kind"]) {
        "Widget" => widget(size.clone()),
        "Secret" => secret(&format!("{SECRET_VALUE}{size}")),
        "App" => app(&format!("{parent}-inner"), part["parts"].clone()).with(json!({"spec": {"size": size}})),
        "Object" => {
            wrapping(map.named(parent).with(json!({"metadata": {"annotations": {ROLE: format!("{role}/target")}}})))
        }
        _ => map,
    }
}
