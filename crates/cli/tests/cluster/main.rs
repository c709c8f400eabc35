//! Tests of the real `plumb` against a real API server, in one binary so that they can share one cluster.
//!
//! Whatever a test asserts, the contract's checker also judges every status that the engine writes during it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod activation;
mod backends;
mod bad_input;
mod builtins;
mod chart;
mod checker;
mod claims;
mod composing;
mod crashes;
mod day_two;
mod day_two_schedules;
mod definitions;
mod definitions_kept;
mod faults;
mod field_managers;
mod fights;
mod inspecting;
mod limits;
mod local_cluster;
mod migrating;
mod nesting;
mod objects;
mod offline;
mod operating;
mod operations;
mod packages;
mod planning;
mod protocol;
mod providers;
mod quiet;
mod races;
mod rbac;
mod replicas;
mod reports;
mod revisions;
mod safe_change;
mod scale;
mod status;
mod traces;
mod up;
mod upgrading;
mod usages;
mod waking;

/// What nearly every test uses.
mod prelude {
    pub(crate) use plumb_function::protocol::{Match, Severity};
    pub(crate) use plumb_testkit::manifests::*;
    pub(crate) use plumb_testkit::*;
    pub(crate) use serde_json::{Value, json};

    pub(crate) const PLUMB: &str = env!("CARGO_BIN_EXE_plumb");
    pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
    pub(crate) const PAUSED: &str = "crossplane.io/paused";

    pub(crate) fn world() -> World {
        World::shared(PLUMB)
    }

    /// Composes a widget of the composite's size, and waits for the test to report on it.
    pub(crate) fn one_widget(call: &mut Call) {
        call.compose_and_await("part", widget(call.spec("size")));
    }

    /// Composes a ConfigMap that holds the composite's text, and is ready at once.
    pub(crate) fn one_config_map(call: &mut Call) {
        call.compose("map", config_map(call.spec("text")));
    }

    /// Copies the composite's size to its status.
    pub(crate) fn echo_size(call: &mut Call) {
        call.set_status("size", call.spec("size"));
    }

    /// Waits for the child of [`one_widget`] to have a size, and reports it ready.
    #[track_caller]
    pub(crate) fn finish_widget(w: &World, size: i64) -> Value {
        w.report(&w.child("part", &widget(size)), true, Ok(()))
    }

    /// An `App` of size 1 that is Ready, with its widget. The platform must run [`one_widget`].
    #[track_caller]
    pub(crate) fn ready_app(w: &World) -> (Value, Value) {
        let app = w.app(json!({"size": 1}));
        let part = finish_widget(w, 1);
        (w.ready(&app), part)
    }

    /// Waits until a field of an object's status has a value.
    #[track_caller]
    pub(crate) fn shows(w: &World, object: &Value, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        w.until(object, &format!("showing {field}={value}"), |object| object["status"][field] == value)
    }

    /// Waits for an event about an object that has `words` in its message.
    #[track_caller]
    pub(crate) fn hears(w: &World, about: &Value, words: &str) {
        let says_so = |event: &Value| event["message"].as_str().unwrap().contains(words);
        until(&format!("an event says {words:?}"), || w.events(about).iter().any(says_so));
    }

    /// The API path of the test's widgets.
    pub(crate) fn widgets_path(w: &World) -> String {
        format!("/namespaces/{}/widgets", w.id)
    }
}
