//! Managed resources beside what real providers do to them.

mod references;
mod updates;

use crate::prelude::*;

/// A nameless widget with these settings in `spec.forProvider`.
pub(crate) fn managed(settings: Value) -> Value {
    widget(0).with(json!({"spec": {"forProvider": settings}}))
}

/// An item of a list, with a selector that [`Upjet::resolve`] resolves.
pub(crate) fn selecting(label: &str) -> Value {
    json!({"keySelector": {"matchLabels": {"for": label}}})
}

/// That item once it is resolved.
pub(crate) fn selected(label: &str) -> Value {
    selecting(label).with(json!({"keyRef": {"name": label}, "key": format!("arn:{label}")}))
}

/// Composes a managed resource whose settings are the composite's `extra`.
fn one_database(call: &mut Call) {
    call.compose_and_await("db", managed(call.spec("extra")));
}

/// Edits the composite, and waits until the child has these very settings.
#[track_caller]
fn deliver(w: &World, app: &Value, edit: Value, expected: Value) -> Value {
    w.edit(app, json!({"extra": edit}));
    let has_arrived = |db: &Value| db["spec"]["forProvider"] == expected;
    w.until(&w.child("db", &widget(0)), &format!("set to {expected}"), has_arrived)
}

/// Restarts the engine, which must find nothing to write.
#[track_caller]
fn restart_quietly(w: &World, function: &TestFunction) {
    let (writes, calls) = (w.settle(), function.calls());
    w.engine().restart_after(|| {});
    until("the new engine has run the composite", || function.calls() > calls);
    w.settle();
    assert_eq!(w.writes()[writes..], []);
}
