//! `plumb why`.

use super::*;

#[test]
fn forty_children_that_fail_alike_are_one_cause_with_its_path_age_events_and_advice() {
    let f = Foreign::default();
    let denied =
        |n| f.failing("Bucket", &format!("logs-{n:02}"), &format!("AccessDenied for logs-{n:02} (request 9F{n}C2E)"));
    let buckets: Vec<Value> = (0..40).map(denied).collect();
    f.warn(&buckets[0], "CannotConnect", "the token has expired");
    f.composite("App", "app", "db", &[f.composite("Database", "db", "many", &buckets), f.ready("Instance", "fine")]);

    let said = plumb(&f, "why app app");
    assert_has(
        &said,
        &[
            "App/app (ns) is not Ready. Ready below it: 1 of 42.",
            "40 Bucket resources are failing, for 2",
            "says ReconcileError: AccessDenied for logs-00",
            "names logs-00, logs-01, logs-02 and 37 more",
            "path App/app → Database/db → Bucket/logs-00",
            "7 times): the token has expired",
            "try Check the provider's credentials",
        ],
    );
    assert!(said.lines().count() < 10, "{said}");
}

#[test]
fn without_a_name_it_summarises_roots_and_says_what_it_could_not_see() {
    let f = Foreign::default();
    assert_has(&plumb(&f, "why"), &["There is nothing to report on in the namespace ns."]);
    for name in ["red", "blue"] {
        f.composite("App", name, "some", &[f.failing("Database", &format!("{name}-db"), "no quota is left")]);
    }
    f.ready("App", "green");
    f.add("VPC", "alone", &["ACK.ResourceSynced=True"]);
    let lines =
        ["2 of 4 are not well", "App 2 pending, 1 Ready", "VPC 1 Ready", "2 Database resources", "under 1 other"];
    assert_has(&plumb(&f, "why"), &lines);
    assert_has(&success(command(&f.kubeconfig(), "why -o wide")), &["in the cluster", "no quota is left"]);
    admit_reader(&f, &["get", "list"]);
    assert_has(&success(as_reader(&f, "why")), &["2 of 3 are not well", "VPC is left out"]);
}

#[test]
fn a_summary_does_not_take_a_roots_word_over_that_of_its_members() {
    let f = Foreign::default();
    let database = f.add("Database", "db", &["Synced=False ReconcileError expired", "Ready=True Available"]);
    f.state(&f.composite("App", "app", "db", &[database]), &Foreign::READY);
    assert_has(&plumb(&f, "why"), &["1 of 1 is not well", "App 1 failing", "expired", "App/app → Database/db"]);
}

#[test]
fn waiting_fails_with_the_cause_on_a_timeout_a_stall_or_a_deletion() {
    let f = Foreign::default();
    let vpc = f.add("VPC", "v", &["ACK.Recoverable=True  throttled"]);
    let app = f.composite("App", "app", "v", std::slice::from_ref(&vpc));
    let ends = |flags: &str, change: &dyn Fn(), words: &[&str]| {
        let mut wait = Running::start(here(&f, &format!("why app/app --wait{flags}")));
        wait.says("0 of 2 Ready; VPC/v");
        change();
        assert_eq!(wait.end(), Some(1));
        assert_has(&wait.said(), words);
    };
    ends(" --timeout 1s", &|| {}, &["is failing", "throttled", "error: not Ready within 1s"]);
    ends("", &|| drop(f.state(&vpc, &["ACK.Terminal=True  bad CIDR"])), &["bad CIDR", "waiting would not help"]);
    f.state(&vpc, &["ACK.ResourceSynced=False"]);
    ends("", &|| f.delete(&app), &["was deleted"]);
}

#[test]
fn a_user_who_may_only_get_can_still_wait() {
    let f = Foreign::default();
    let app = f.failing("App", "app", "not yet");
    admit_reader(&f, &["get"]);
    let mut wait = Running::start(as_reader(&f, "why app/app --wait"));
    wait.says("not yet");
    f.state(&app, &Foreign::READY);
    assert_eq!(wait.end(), Some(0));
}

fn on_plumbline(w: &World, arguments: &str) -> Command {
    command(&w.kubeconfig(), &format!("{arguments} app.{}/app -n {}", w.group, w.id))
}

#[test]
fn on_plumbline_waiting_outlasts_a_ready_that_is_about_the_old_spec() {
    let w = world();
    w.platform(one_widget);
    let (app, _) = ready_app(&w);
    w.edit(&app, json!({"size": 2}));
    w.child("part", &widget(2));
    let mut wait = Running::start(on_plumbline(&w, "why --wait"));
    wait.says("Widget/");
    assert_has(&success(on_plumbline(&w, "why")), &["is still Ready, but has not caught up"]);
    assert_has(&success(on_plumbline(&w, "trace")), &["[stale: Ready is about generation"]);
    assert!(wait.process.exit_status().is_none(), "{}", wait.said());
    finish_widget(&w, 2);
    assert_eq!(wait.end(), Some(0));
    assert_has(&wait.said(), &["is Ready."]);
}

/// This goes by the wording of the composite's `UpToDate`.
#[test]
fn on_plumbline_a_child_that_waits_for_a_sibling_is_not_created_yet() {
    let w = world();
    w.platform(|call| {
        let order = json!({"metadata": {"annotations": {"plumbline.dev/depends-on": "network"}}});
        call.compose_and_await("network", widget(1));
        call.compose("server", config_map("server").with(order));
    });
    w.until(&w.app(json!({})), "withholding the server", |app| app.message("UpToDate").starts_with("server"));
    assert_has(&success(on_plumbline(&w, "trace")), &["NotCreated"]);
}

#[test]
fn on_plumbline_it_names_the_failing_step() {
    let w = world();
    w.platform(|call| call.fatal("the size is odd"));
    w.failing(&w.app(json!({})), "odd");
    let composition = format!("kubectl get composition {}-app", w.id);
    assert_has(&success(on_plumbline(&w, "why")), &["the size is odd", "step   step-0", &composition]);
}

#[test]
fn on_plumbline_it_names_who_else_writes_a_field() {
    let w = world();
    w.platform(one_widget);
    w.app(json!({"size": 1}));
    let part = w.child("part", &widget(1));
    let said = eventually("the fight is seen", || {
        let mut why = Running::start(on_plumbline(&w, "why"));
        until("it ends", || w.edit(&part, json!({"size": 5})).is_object() && why.process.exit_status().is_some());
        Some(why.said()).filter(|said| said.contains("is being fought over"))
    });
    assert_has(&said, &["fields spec.size", "its composite, test"]);
}
