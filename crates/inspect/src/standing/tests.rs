use plumb_object::ObjectRef;
use serde_json::json;

use super::*;
use crate::testing::{catalog, failing, object, ready};

fn standing(object: &Value) -> Standing {
    Standing::of(object, catalog().get(&ObjectRef::to(object).r#type).map(|it| &**it))
}

fn told(kind: &str, conditions: &[&str]) -> String {
    let standing = standing(&object(kind, "x", conditions));
    format!("{:?} {}", standing.health, standing.summary())
}

#[test]
fn the_most_telling_statement_wins() {
    assert_eq!(told("App", &["Synced=True Fine", "Ready=True Available"]), "Ready Available");
    assert_eq!(told("App", &["Synced=False ReconcileError no", "Ready=True Available"]), "Failing ReconcileError: no");
    assert_eq!(told("App", &["Synced=False ReconcileError no", "Stalled=True Broken so"]), "Stalled Broken: so");
    assert_eq!(told("App", &["Synced=False ReconcilePaused", "Stalled=True Broken"]), "Paused ReconcilePaused");
    assert_eq!(told("Bucket", &["LastAsyncOperation=False Refused no", "Ready=True Available"]), "Failing Refused: no");
}

#[test]
fn silence_is_bad_news_only_where_a_controller_must_report() {
    assert_eq!(told("ConfigMap", &[]), "Ready Exists");
    assert!(told("App", &[]).starts_with("Pending NoStatus"));
    assert!(told("VPC", &[]).starts_with("Pending NoStatus"));
}

#[test]
fn acks_dialect_is_understood_with_or_without_ready() {
    assert_eq!(told("VPC", &["ACK.ResourceSynced=True"]), "Ready ACK.ResourceSynced");
    assert_eq!(
        told("VPC", &["ACK.ResourceSynced=False", "ACK.Terminal=True  bad CIDR"]),
        "Stalled ACK.Terminal: bad CIDR"
    );
    assert_eq!(told("VPC", &["ACK.Recoverable=True  throttled"]), "Failing ACK.Recoverable: throttled");
}

#[test]
fn a_statement_about_an_older_spec_settles_nothing_and_condemns_nothing() {
    let mut app = ready("App", "x");
    app["status"]["conditions"][1]["observedGeneration"] = json!(1);
    let stale = standing(&app);
    assert_eq!((stale.health, stale.is_settled), (Health::Pending, false));
    assert_eq!(stale.stale.unwrap(), "Ready is about generation 1, not 2");

    let mut app = failing("App", "x", "no");
    app["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert_eq!(standing(&app).health, Health::Pending);
}

#[test]
fn lag_that_holds_nothing_back_shows_but_ends_a_wait() {
    let mut conditions = vec!["Synced=True Fine", "Ready=True Available", "UpToDate=False ResourceFailing db: no"];
    let lagging = standing(&object("App", "x", &conditions));
    assert_eq!((lagging.health, lagging.is_settled), (Health::Failing, true));
    conditions.push("Reconciling=True Progressing");
    assert!(!standing(&object("App", "x", &conditions)).is_settled);
}

#[test]
fn an_update_that_a_provider_is_still_making_does_not_end_a_wait() {
    let with = |work| standing(&object("Bucket", "x", &["Synced=True Fine", "Ready=True Available", work]));
    let updating = with("AsyncOperation=False Ongoing");
    assert_eq!((updating.health, updating.is_settled), (Health::Pending, false));
    assert!(with("AsyncOperation=True Finished").is_settled);
}
