//! When an edit is done, with each of upjet's clients.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};

use super::*;

const LAST_CHANGE: &str = "plumbline.dev/last-change";
const UNSHOWN: &str = "status.atProvider does not show the new size yet";

/// A Ready composite whose child has the size 1.
fn provided_app(w: &World, client: UpjetClient) -> (Value, Upjet) {
    let app = w.app(json!({"extra": {"size": 1}}));
    let provider = Upjet::create(w, &w.child("db", &widget(0)), client);
    (w.ready(&app), provider)
}

#[track_caller]
fn resize(w: &World, app: &Value, size: i64) -> Value {
    deliver(w, app, json!({"size": size}), json!({"size": size}))
}

/// Waits until the composite has this cause for not being Ready for its spec.
#[track_caller]
fn waits(w: &World, app: &Value, words: &str) -> Value {
    let says_so = |app: &Value| app.fails("UpToDate") && app.message("UpToDate").contains(words);
    let waiting = w.until(app, &format!("saying {words:?}"), says_so);
    assert!(!waiting.holds("Ready") && waiting.condition("Ready")["status"] == "True", "{waiting}");
    waiting
}

fn why(w: &World) -> String {
    let mut command = Command::new(PLUMB);
    command.env("KUBECONFIG", w.kubeconfig()).args(["why", &format!("apps.{}", w.group), "app", "-n", &w.id]);
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn an_update_that_has_only_begun_holds_ready_across_a_restart_and_costs_no_write() {
    let w = World::private(PLUMB, &[]);
    let function = w.platform(one_database);
    let (app, mut provider) = provided_app(&w, UpjetClient::Async);

    let before = w.settle();
    resize(&w, &app, 2);
    provider.reconcile();
    waits(&w, &app, UNSHOWN);
    restart_quietly(&w, &function);
    waits(&w, &app, UNSHOWN);
    let said = why(&w);
    assert!(said.contains(UNSHOWN), "{said}");

    provider.finish();
    provider.reconcile();
    assert!(w.ready(&app).holds("UpToDate"));
    restart_quietly(&w, &function);
    assert_eq!(w.writes()[before..].iter().filter(|write| write.resource == "widgets").count(), 1);
}

#[test]
fn with_every_client_a_failure_holds_ready_until_an_edit_cures_it_or_takes_it_back() {
    for client in [UpjetClient::Cli, UpjetClient::Async, UpjetClient::Sync] {
        let w = world();
        w.platform(one_database);
        let (app, mut provider) = provided_app(&w, client);
        let attempt = |provider: &mut Upjet, size| {
            resize(&w, &app, size);
            provider.reconcile();
            provider.finish();
            provider.reconcile();
        };

        attempt(&mut provider, 99);
        assert_eq!(waits(&w, &app, "too large").reason("UpToDate"), "ResourceFailing", "{client:?}");
        // The retry that is running fails word for word as before, and so does the new size.
        attempt(&mut provider, 100);
        provider.finish();
        provider.reconcile();
        waits(&w, &app, "too large");
        consistently("it is not Ready", || !w.get(&app).holds("Ready"));

        attempt(&mut provider, 2);
        provider.finish();
        provider.reconcile();
        assert!(w.ready(&app).holds("UpToDate"), "{client:?}");

        attempt(&mut provider, 99);
        waits(&w, &app, "too large");
        attempt(&mut provider, 2);
        w.until(&app, "caught up", |app| app.holds("Ready") && app.holds("UpToDate"));
        let said = why(&w);
        assert!(said.contains("is Ready") && !said.contains("too large"), "{client:?}: {said}");
    }
}

#[test]
fn a_revert_is_not_held_by_a_failure_that_comes_after_it() {
    let w = world();
    w.platform(one_database);
    let (app, mut provider) = provided_app(&w, UpjetClient::Cli);

    resize(&w, &app, 99);
    provider.reconcile();
    let db = resize(&w, &app, 1);
    provider.finish();
    provider.reconcile();
    assert_eq!(w.get(&db).condition("LastAsyncOperation")["status"], "False");
    w.until(&app, "caught up", |app| app.holds("Ready") && app.holds("UpToDate"));
}

#[test]
fn the_end_of_an_earlier_update_is_not_taken_for_that_of_a_later_one() {
    let w = world();
    w.platform(one_database);
    let (app, mut provider) = provided_app(&w, UpjetClient::Async);

    resize(&w, &app, 2);
    provider.reconcile();
    resize(&w, &app, 3);
    provider.finish();
    provider.reconcile();
    waits(&w, &app, UNSHOWN);
    consistently("it is not Ready", || !w.get(&app).holds("Ready"));

    provider.finish();
    provider.reconcile();
    w.ready(&app);
}

#[test]
fn a_value_that_comes_out_the_same_is_awaited_only_for_a_while() {
    let w = world();
    w.platform(one_database);
    let (app, _) = provided_app(&w, UpjetClient::Sync);

    // The provider has made 1 of it again, and says no more.
    let db = resize(&w, &app, 2);
    let mut conditions = db.conditions().to_vec();
    for condition in &mut conditions {
        condition["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
        condition["observedGeneration"] = json!(db.generation());
    }
    w.set_status(&db, json!({"atProvider": {"size": 1}, "conditions": conditions}));
    waits(&w, &app, UNSHOWN);

    let mut note: Value = serde_json::from_str(db["metadata"]["annotations"][LAST_CHANGE].as_str().unwrap()).unwrap();
    note["at"] = json!(Timestamp::now() - SignedDuration::from_mins(15) + SignedDuration::from_secs(5));
    w.annotate(&db, LAST_CHANGE, &note.to_string());
    w.ready(&app);
    hears(&w, &app, "has not shown its new size for 15 minutes");
}
