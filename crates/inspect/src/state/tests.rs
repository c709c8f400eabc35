use serde_json::json;

use super::*;
use crate::testing::{catalog, failing, object, ready};

fn state(object: &Value) -> State {
    State::of(object, catalog().get(&object.type_ref()).map(|resource| &**resource))
}

fn describe(kind: &str, conditions: &[&str]) -> String {
    let state = state(&object(kind, "x", conditions));
    format!("{:?} {}", state.health, state.summary())
}

#[test]
fn the_most_informative_condition_wins() {
    assert_eq!(describe("App", &["Synced=True Fine", "Ready=True Available"]), "Ready Available");
    assert_eq!(
        describe("App", &["Synced=False ReconcileError no", "Ready=True Available"]),
        "Failing ReconcileError: no"
    );
    assert_eq!(describe("App", &["Synced=False ReconcileError no", "Stalled=True Broken so"]), "Stalled Broken: so");
    assert_eq!(describe("App", &["Synced=False ReconcilePaused", "Stalled=True Broken"]), "Paused ReconcilePaused");
    assert_eq!(
        describe("Bucket", &["LastAsyncOperation=False Refused no", "Ready=True Available"]),
        "Failing Refused: no"
    );
}

#[test]
fn no_status_is_a_problem_only_where_a_controller_must_report() {
    assert_eq!(describe("ConfigMap", &[]), "Ready Exists");
    assert!(describe("App", &[]).starts_with("Pending NoStatus"));
    assert!(describe("VPC", &[]).starts_with("Pending NoStatus"));
}

#[test]
fn acks_dialect_is_understood_with_or_without_ready() {
    assert_eq!(describe("VPC", &["ACK.ResourceSynced=True"]), "Ready ACK.ResourceSynced");
    assert_eq!(
        describe("VPC", &["ACK.ResourceSynced=False", "ACK.Terminal=True  bad CIDR"]),
        "Stalled ACK.Terminal: bad CIDR"
    );
    assert_eq!(describe("VPC", &["ACK.Recoverable=True  throttled"]), "Failing ACK.Recoverable: throttled");
}

#[test]
fn a_statement_about_an_older_spec_settles_nothing_and_condemns_nothing() {
    let mut app = ready("App", "x");
    app["status"]["conditions"][1]["observedGeneration"] = json!(1);
    let stale = state(&app);
    assert_eq!((stale.health, stale.is_settled), (Health::Pending, false));
    assert_eq!(stale.stale.unwrap(), "Ready is about generation 1, not 2");

    let mut app = failing("App", "x", "no");
    app["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert_eq!(state(&app).health, Health::Pending);
}

#[test]
fn lag_that_holds_nothing_back_shows_but_ends_a_wait() {
    let mut conditions = vec!["Synced=True Fine", "Ready=True Available", "UpToDate=False ResourceFailing db: no"];
    let lagging = state(&object("App", "x", &conditions));
    assert_eq!((lagging.health, lagging.is_settled), (Health::Failing, true));
    conditions.push("Reconciling=True Progressing");
    assert!(!state(&object("App", "x", &conditions)).is_settled);
}

#[test]
fn an_update_that_a_provider_is_still_making_does_not_end_a_wait() {
    let with = |work| state(&object("Bucket", "x", &["Synced=True Fine", "Ready=True Available", work]));
    let updating = with("AsyncOperation=False Ongoing");
    assert_eq!((updating.health, updating.is_settled), (Health::Pending, false));
    assert!(with("AsyncOperation=True Finished").is_settled);
}
