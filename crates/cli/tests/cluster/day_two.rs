//! The change contract for composites and claims: ordinary later changes destroy nothing, and make nothing twice.

mod identity;
mod jobs;
mod leaks;
mod pruning;

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::prelude::*;

fn annotated(child: Value, name: &str, value: &str) -> Value {
    child.with(json!({"metadata": {"annotations": {name: value}}}))
}

/// A ConfigMap whose value is made once, and from then on read from the observed child, as a password would be.
fn with_password(call: &Call, key: &str) -> Value {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let kept = call.observed(key)["data"]["value"].as_str().map(str::to_owned);
    config_map(kept.unwrap_or_else(|| format!("password-{}", MADE.fetch_add(1, Ordering::Relaxed))))
}

/// The name, UID and value of every ConfigMap that the test's composites have made.
fn passwords(w: &World) -> Vec<[Value; 3]> {
    let made = w.list(&w.here(config_map(""))).into_iter().filter(|map| map["data"]["value"].is_string());
    made.map(|map| [json!(map.name()), json!(map.uid()), map["data"]["value"].clone()]).collect()
}

/// Offers the claim `Database`, whose composite is an `XDatabase` that publishes a connection Secret.
fn offer(w: &World, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Value {
    let names = json!({"claimNames": {"kind": "Database", "plural": "databases"}});
    let xrd = w.xrd("XDatabase").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": names}));
    let offered = w.until(&w.define(&xrd), "Offered", |xrd| xrd.holds("Offered"));
    let secrets = json!({"spec": {"writeConnectionSecretsToNamespace": w.id}});
    w.publish(&w.composition("XDatabase", [step(&w.function(logic))]).with(secrets));
    offered
}

#[track_caller]
fn stalled(w: &World, object: &Value, reason: &str) -> Value {
    w.until(object, &format!("Stalled with {reason}"), |it| it.holds("Stalled") && it.reason("Stalled") == reason)
}
