//! The two reports from production that Plumbline exists to answer.

use crate::prelude::*;

/// A composite said "Unready resources: a, b" for days beside ready children, and kept the error of a function that
/// had long recovered. Its status write had conflicted, and the last of a burst of child updates had been dropped.
#[test]
fn a_status_write_that_conflicts_after_the_composite_was_patched_is_not_swallowed() {
    let w = world();
    let function = w.platform(|call| {
        for key in ["a", "b"] {
            call.compose_and_await(key, widget(1));
        }
    });

    // The first run patches the composite. Somebody else then changes it, before the status write lands.
    let gate = Gate::default();
    let held = w.proxy().inject(Requests::status_writes(&w.group).next(1), Effect::Hold(gate.clone()));
    let app = w.app(json!({}));
    gate.await_arrivals(1);
    w.annotate(&app, "example.org/touched", "true");
    gate.open();
    drop(held);
    w.until(&app, "waiting for both", |app| app.message("Ready") == "Unready resources: a, b");
    until("the conflict is on record", || w.writes().iter().any(|it| it.resource == "apps/status" && it.code == 409));

    let [a, b] = ["a", "b"].map(|key| w.child(key, &widget(1)));
    function.fail_with(Some((Code::DeadlineExceeded, "deadline exceeded")));
    w.report(&a, true, Ok(()));
    w.failing(&app, "deadline exceeded");
    function.fail_with(None);
    let recovered = w.until(&app, "recovered", |app| app.holds("Synced"));
    assert_eq!((recovered.message("Synced"), recovered.message("Ready")), ("", "Unready resources: b"));

    // Only the last of these updates matters, and the writes that would report it conflict.
    for progress in 0..300 {
        w.set_status(&b, json!({"progress": progress}));
    }
    let conflicts = w.proxy().inject(Requests::status_writes(&w.group).next(3), Effect::Fail(409));
    w.report(&b, true, Ok(()));
    let status = w.ready(&app)["status"].to_string();
    conflicts.await_hits(3);
    assert!(!status.contains("Unready") && !status.contains("deadline"), "{status}");
}

/// Composites were polled every minute. The interval here is a second, so any polling would show.
#[test]
fn composites_run_when_something_changes_and_only_then() {
    let w = World::private(PLUMB, &["--poll-interval=1s"]);
    let function = w.platform(|call| {
        one_widget(call);
        call.set_status("text", call.input("word").as_str().unwrap_or("none"));
    });
    let (app, part) = ready_app(&w);
    let rests = || {
        w.settle();
        let calls = function.calls();
        consistently("the function is not called", || function.calls() == calls);
        calls
    };

    let calls = rests();
    w.create(&w.here(widget(1).named("unrelated")));
    assert_eq!(rests(), calls, "an object that it never read is no reason to run");

    w.edit(&app, json!({"size": 2}));
    finish_widget(&w, 2);
    w.ready(&app);
    w.report(&part, false, Ok(()));
    w.until(&app, "following its child", |app| app.fails("Ready"));
    w.publish(&w.composition("App", [step_saying(&function, "revised")]));
    shows(&w, &app, "text", "revised");
    rests();
}
