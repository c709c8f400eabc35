use plumb_terminal::short_name;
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
fn parents_that_only_inherit_a_problem_are_the_path_and_one_with_its_own_error_is_a_cause() {
    let bucket = failing("Bucket", "b", "no");
    let database = composing(unready("Database", "db", "b"), [&bucket]);
    let inherited = causes([&composing(unready("App", "app", "db"), [&database]), &database, &bucket]);
    assert_eq!(inherited.len(), 1);
    assert_eq!(Vec::from_iter(inherited[0].path.iter().map(short_name)), ["App/app", "Database/db", "Bucket/b"]);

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
    assert_eq!(tree([&app, &db]).nodes()[2].state.reason, "NotCreated");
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
    let stalls = |root: &Value| is_stalled(&tree([&composing(root.clone(), [&vpc]), &vpc]));
    let mut app = unready("App", "app", "v");
    assert!(stalls(&app));
    app["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert!(!stalls(&app));
    assert!(!stalls(&object("App", "app", &["Ready=False Creating", "UpToDate=False CatchingUp"])));
}

#[test]
fn a_troubled_sibling_neither_hides_what_the_parent_waits_for_nor_takes_the_blame() {
    let config = object("Policy", "config", &[]);
    let bucket = object("Bucket", "bucket", &["Synced=False ReconcilePaused", "Ready=True Available"]);
    let under = |app: Value| causes([&composing(app, [&config, &bucket]), &config, &bucket]);
    let blocking = |found: &[Cause]| Vec::from_iter(found.iter().filter(|it| it.blocks).flat_map(names)).join(" ");

    let found = under(unready("App", "app", "config"));
    assert_eq!((blocking(&found).as_str(), names(&found[1])), ("app", vec!["bucket"]));
    assert!(found[0].advice.text.starts_with("Nothing marks these as ready"));

    let found = under(unready("App", "app", "bucket, config"));
    assert_eq!((blocking(&found).as_str(), found[1].message.as_str()), ("bucket app", "Unready resources: config"));
    assert_eq!(blocking(&under(unready("App", "app", "bucket"))), "bucket");

    let lag = "UpToDate=False ResourceFailing bucket (Bucket ns/bucket): paused";
    let named = object("App", "app", &["Ready=False Creating Unready resources: config", lag]);
    assert_eq!(blocking(&under(named)), "bucket app");
}

#[test]
fn failures_of_different_steps_are_different_causes() {
    let broken = |name, step| failing("Database", name, &format!("pipeline step {step:?} returned a fatal result"));
    let (a, b) = (broken("a", "render-s3"), broken("b", "render-ec2"));
    let found = causes([&composing(unready("App", "app", "a, b"), [&a, &b]), &a, &b]);
    assert_eq!(Vec::from_iter(found.iter().filter_map(|it| it.step.as_deref())), ["render-s3", "render-ec2"]);
}

#[test]
fn only_a_composites_function_is_a_composition_function_and_no_name_becomes_a_flag() {
    let advice = |object: &Value| causes([object]).remove(0).advice;
    let app = |function: &str, composition: &str| {
        let mut app = failing("App", "app", &format!("Function {function:?} does not exist"));
        app["spec"]["crossplane"]["compositionRef"]["name"] = json!(composition);
        app
    };
    assert!(advice(&failing("Bucket", "b", r#"Lambda function "api": AccessDenied"#)).text.contains("credentials"));
    let describe = "kubectl describe functions.pkg.crossplane.io kcl --context prod";
    assert_eq!(advice(&app("kcl", "apps")).command.unwrap(), describe);
    assert!(!advice(&app("--all", "apps")).command.unwrap().contains("--all"));

    let mut fatal = app("kcl", "--all");
    fatal["status"]["conditions"][0]["message"] = json!("a fatal result");
    assert_eq!(advice(&fatal).command, None);
}
