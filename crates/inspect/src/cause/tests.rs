use serde_json::{Value, json};

use super::*;
use crate::testing::{composing, failing, object, ready, tree, unready};

fn causes<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<Cause> {
    Diagnosis::with_flags(&[tree(objects)], " --context prod").causes
}

fn names(cause: &Cause) -> Vec<&str> {
    cause.resources.iter().map(|it| it.name.as_str()).collect()
}

#[test]
fn failures_that_differ_only_in_names_and_ids_are_one_cause() {
    let denied = |n| failing("Bucket", &format!("logs-{n}"), &format!("logs-{n}: AccessDenied, request 7F{n}A91"));
    let mut children: Vec<Value> = (0..40).map(denied).collect();
    children.push(failing("Bucket", "other", "the name is taken"));
    let app = composing(unready("App", "app", "many"), &children);
    let found = causes([&app].into_iter().chain(&children));
    assert_eq!(Vec::from_iter(found.iter().map(|cause| cause.resources.len())), [40, 1]);
    assert!(found[0].advice.text.contains("credentials"));
}

#[test]
fn parents_that_only_echo_are_the_path_and_one_with_its_own_error_is_a_cause() {
    let bucket = failing("Bucket", "b", "no");
    let database = composing(unready("Database", "db", "b"), [&bucket]);
    let echoed = causes([&composing(unready("App", "app", "db"), [&database]), &database, &bucket]);
    assert_eq!(echoed.len(), 1);
    assert_eq!(Vec::from_iter(echoed[0].path.iter().map(Address::short)), ["App/app", "Database/db", "Bucket/b"]);

    let fatal = failing("App", "app", r#"pipeline step "render" returned a fatal result: size is odd"#);
    let both = causes([&composing(fatal, [&database]), &database, &bucket]);
    assert_eq!((names(&both[0]), names(&both[1])), (vec!["app"], vec!["b"]));
    assert_eq!(both[0].step.as_deref(), Some("render"));
}

#[test]
fn a_child_that_a_failed_parent_never_created_is_no_cause() {
    let app = composing(failing("App", "app", "cannot apply"), [&ready("Bucket", "unborn")]);
    assert_eq!(Vec::from_iter(causes([&app]).iter().flat_map(names)), ["app"]);
}

#[test]
fn a_child_that_waits_for_its_turn_is_neither_missing_nor_the_cause() {
    let lag = "UpToDate=False CatchingUp web (Bucket ns/web): waits for db (Bucket ns/db): no";
    let db = failing("Bucket", "db", "no");
    let app = composing(object("App", "app", &["Ready=False Creating", lag]), [&db, &ready("Bucket", "web")]);
    assert_eq!(tree([&app, &db]).nodes()[2].standing.reason, "NotCreated");
    assert_eq!(Vec::from_iter(causes([&app, &db]).iter().flat_map(names)), ["db"]);
}

#[test]
fn trouble_below_something_ready_comes_last() {
    let (aside, slow) = (failing("Bucket", "aside", "no"), object("Bucket", "slow", &["Ready=False Creating"]));
    let database = composing(ready("Database", "db"), [&aside]);
    let found = causes([&composing(unready("App", "app", "slow"), [&database, &slow]), &database, &aside, &slow]);
    assert_eq!(Vec::from_iter(found.iter().map(|it| (names(it)[0], it.blocks))), [("slow", true), ("aside", false)]);
}

#[test]
fn a_suggested_command_keeps_a_name_one_word_and_leads_to_the_same_cluster() {
    let mut paused = ready("Bucket", "it's $(b)");
    paused["metadata"]["annotations"]["crossplane.io/paused"] = json!("true");
    assert_eq!(
        causes([&paused])[0].advice.command.as_deref(),
        Some(r"kubectl annotate 'bucket.cloud.org/it'\''s $(b)' -n ns crossplane.io/paused- --context prod")
    );
}

#[test]
fn a_terminal_child_ends_a_wait_unless_an_edit_is_on_its_way_or_the_root_would_say_so() {
    let vpc = object("VPC", "v", &["ACK.Terminal=True  bad CIDR"]);
    let stalls = |root: &Value| stall(&tree([&composing(root.clone(), [&vpc]), &vpc]));
    let mut app = unready("App", "app", "v");
    assert!(stalls(&app));
    app["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert!(!stalls(&app));
    assert!(!stalls(&object("App", "app", &["Ready=False Creating", "UpToDate=False CatchingUp"])));
}
