//! Usages, and the webhook that enforces them.

use plumb_local::{Controllers, free_port};

use crate::prelude::*;

const PROTECTION: &str = "protection.crossplane.io/v1beta1";
const IN_USE: &str = "crossplane.io/in-use";
const ATTEMPT: &str = "usage.crossplane.io/deletion-attempt-with-policy";

fn map(w: &World, name: &str) -> Value {
    w.create(&w.here(config_map("x").named(name)))
}

fn party(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "resourceRef": {"name": object.name()}})
}

fn selecting(labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "resourceSelector": {"matchLabels": labels}})
}

fn usage(w: &World, name: &str, spec: Value) -> Value {
    w.create(&w.here(object(PROTECTION, "Usage", name)).with(json!({"spec": spec})))
}

fn is_marked(object: &Value) -> bool {
    object["metadata"]["labels"][IN_USE] == "true"
}

/// What the webhook says to a deletion.
#[track_caller]
fn refusal(w: &World, object: &Value, options: Value) -> String {
    let refusal = w.try_delete(object, &options).unwrap_err();
    assert_eq!(refusal.code, 409, "{}", refusal.message);
    refusal.message
}

#[test]
fn a_resource_stays_until_its_last_usage_goes_and_an_old_attempt_is_then_forgotten() {
    let w = world();
    let (database, app) = (map(&w, "database"), map(&w, "app"));
    let by_app = w.ready(&usage(&w, "a", json!({"of": party(&database), "by": party(&app)})));
    assert_eq!(
        by_app["metadata"]["annotations"]["crossplane.io/usage-details"],
        "ConfigMap/app uses ConfigMap/database"
    );
    let settled = w.settle();
    assert!(settled <= 4, "a patch, a label, a status and an event: {:#?}", w.writes());

    let said = refusal(&w, &database, json!({"dryRun": ["All"]}));
    assert!(
        said.ends_with(&format!("ConfigMap {0}/database is in use by ConfigMap app (see Usage {0}/a)", w.id)),
        "{said}"
    );
    assert_eq!(w.writes().len(), settled, "a dry run is not noted");

    let pinned = w.ready(&usage(&w, "b", json!({"of": party(&database), "reason": "audit"})));
    w.delete(&app);
    w.gone(&by_app);
    assert!(refusal(&w, &database, json!({})).contains(r#"is in use: "audit""#));
    assert_eq!(w.get(&database)["metadata"]["annotations"][ATTEMPT], "Background");

    w.delete(&pinned);
    w.gone(&pinned);
    let released = w.get(&database);
    assert!(!is_marked(&released) && released["metadata"]["annotations"][ATTEMPT].is_null());
    // A label that no Usage stands behind holds nothing.
    w.patch(&database, json!({"metadata": {"labels": {IN_USE: "true"}}}));
    w.delete(&database);
}

#[test]
fn a_selector_waits_for_a_match_and_protection_follows_edits_and_outlasts_tampering() {
    let w = world();
    let guard = usage(&w, "guard", json!({"of": selecting(json!({"tier": "data"})), "reason": "r"}));
    let waiting = w.until(&guard, "waiting", |guard| guard.fails("Ready"));
    assert_eq!(waiting.message("Ready"), "spec.of: no ConfigMap has the labels {tier=data}");

    let first = w.patch(&map(&w, "first"), json!({"metadata": {"labels": {"tier": "data"}}}));
    assert_eq!(w.ready(&guard)["spec"]["of"]["resourceRef"], json!({"name": "first"}));
    w.patch(&first, json!({"metadata": {"labels": {IN_USE: null}}}));
    w.until(&first, "marked again", is_marked);

    let second = map(&w, "second");
    w.ready(&w.edit(&guard, json!({"of": party(&second)})));
    refusal(&w, &second, json!({}));
    assert!(!is_marked(&w.get(&first)));

    let stalled = |name: &str, of: Value, words: &str| {
        let bad = w.failing(&usage(&w, name, json!({"of": of, "reason": "r"})), words);
        assert!(bad.fails("Ready"));
        w.delete(&bad);
        w.gone(&bad);
        bad.holds("Stalled")
    };
    assert!(stalled("label", selecting(json!({"tier": "a b"})), "spec.of.resourceSelector.matchLabels: \"a b\""));
    assert!(!stalled("kind", party(&first).with(json!({"kind": "ConfigMop"})), "did you mean ConfigMap?"));
}

#[test]
fn both_cluster_scoped_kinds_protect_and_usages_that_go_together_replay_the_deletion() {
    let w = world();
    w.allow(RBAC_GROUP, &["clusterroles"]);
    let role = w.create(&object("rbac.authorization.k8s.io/v1", "ClusterRole", &w.id));
    let spec = json!({"spec": {"of": party(&role), "reason": "r"}});
    let current = object(PROTECTION, "ClusterUsage", &w.id).with(spec.clone());
    let deprecated = object("apiextensions.crossplane.io/v1beta1", "Usage", &w.id).with(spec);
    let usages =
        [current.with(json!({"spec": {"replayDeletion": true}})), deprecated].map(|it| w.ready(&w.create(&it)));
    assert!(refusal(&w, &role, json!({"propagationPolicy": "Foreground"})).ends_with("and 1 more)"));
    assert_eq!(w.get(&role)["metadata"]["annotations"][ATTEMPT], "Foreground");

    // Or the first might have gone before the second is deleted.
    let finalizers = json!([usages[0]["metadata"]["finalizers"][0], "example.org/slow"]);
    w.patch(&usages[0], json!({"metadata": {"finalizers": finalizers}}));
    usages.iter().for_each(|usage| w.delete(usage));
    w.gone(&role);
    w.patch(&usages[0], json!({"metadata": {"finalizers": null}}));

    let spec = json!({"spec": {"of": party(&config_map("").named("a")), "reason": "r"}});
    w.failing(&w.create(&object(PROTECTION, "ClusterUsage", &format!("{}-2", w.id)).with(spec)), "is namespaced");
}

#[test]
fn a_replay_does_not_rest_on_a_lagging_cache() {
    let w = World::private(PLUMB, &[]);
    w.allow(RBAC_GROUP, &["clusterroles"]);
    let replaying = |it: &Value| json!({"of": party(it), "reason": "r", "replayDeletion": true});
    let role = w.create(&object("rbac.authorization.k8s.io/v1", "ClusterRole", &w.id));
    let old = object("apiextensions.crossplane.io/v1beta1", "Usage", &w.id).with(json!({"spec": replaying(&role)}));
    let old = w.ready(&w.create(&old));
    let account = w.create(&w.here(object("v1", "ServiceAccount", "account")));
    let guard = w.ready(&usage(&w, "guard", replaying(&account)));
    for used in [&role, &account] {
        refusal(&w, used, json!({}));
    }

    let lags = ["/clusterusages", "/serviceaccounts"].map(|it| w.proxy().inject(Requests::watches(it), Effect::Lag));
    let spec = json!({"spec": {"of": party(&role), "reason": "r"}});
    let new = w.create(&object(PROTECTION, "ClusterUsage", &w.id).with(spec));
    w.patch(&account, json!({"metadata": {"annotations": {ATTEMPT: null}}}));
    for usage in [&old, &guard] {
        w.delete(usage);
        w.gone(usage);
    }
    assert!(is_marked(&w.get(&role)) && !is_marked(&w.get(&account)));
    drop(lags);
    w.delete(&w.ready(&new));
    w.gone(&new);
}

#[test]
fn another_namespace_is_reached_only_with_a_real_user_and_nothing_is_deleted_there() {
    let w = world();
    let elsewhere = w.create(&object("v1", "Namespace", &format!("{}-other", w.id)));
    let theirs = w.create(&config_map("x").named("theirs").with(json!({"metadata": {"namespace": elsewhere.name()}})));
    let of = party(&theirs).with(json!({"resourceRef": {"namespace": elsewhere.name()}}));
    let spec = json!({"of": of, "by": party(&config_map("").named("app")), "replayDeletion": true});
    let far = w.until(&usage(&w, "far", spec), "waiting", |far| far.message("Ready").starts_with("spec.by"));
    assert!(!is_marked(&w.get(&theirs)));
    w.patch(&theirs, json!({"metadata": {"labels": {IN_USE: "true"}}}));
    w.try_delete(&theirs, &json!({"dryRun": ["All"]})).unwrap();

    map(&w, "app");
    w.ready(&far);
    refusal(&w, &theirs, json!({}));
    w.delete(&far);
    w.gone(&far);
    assert!(!is_marked(&w.get(&theirs)));
}

#[test]
fn a_composed_usage_orders_the_deletion_of_its_siblings() {
    let w = world();
    w.platform(|call| {
        let labelled = |role: &str| config_map(role).with(json!({"metadata": {"labels": {"role": role}}}));
        let sibling =
            |role| selecting(json!({"role": role})).with(json!({"resourceSelector": {"matchControllerRef": true}}));
        call.compose("database", labelled("database"));
        call.compose("app", labelled("app"));
        let spec = json!({"of": sibling("database"), "by": sibling("app"), "replayDeletion": true});
        call.compose_and_await("usage", json!({"apiVersion": PROTECTION, "kind": "Usage", "spec": spec}));
    });
    let stranger = w.patch(&map(&w, "a-stranger"), json!({"metadata": {"labels": {"role": "database"}}}));
    let composite = w.ready(&w.app(json!({})));
    let (database, app) = (w.child("database", &config_map("database")), w.child("app", &config_map("app")));
    assert!(is_marked(&database) && !is_marked(&w.get(&stranger)));

    w.patch(&app, json!({"metadata": {"finalizers": ["example.org/slow"]}}));
    w.delete(&composite);
    let usage = w.child("usage", &json!({"apiVersion": PROTECTION, "kind": "Usage"}));
    w.until(&database, "refused", |database| database["metadata"]["annotations"][ATTEMPT].is_string());
    // The garbage collector spares it while its user owns it, but an ordered teardown would not.
    w.delete(&usage);
    w.until(&usage, "waiting for its user", |usage| usage.message("Ready").contains(app.name()));
    refusal(&w, &database, json!({}));
    w.patch(&app, json!({"metadata": {"finalizers": null}}));
    w.gone(&database);
    w.gone(&usage);
}

#[test]
fn a_replaced_usage_keeps_its_choice_and_still_goes_with_its_user() {
    let w = World::private(PLUMB, &[]);
    let database = |name: &str| w.patch(&map(&w, name), json!({"metadata": {"labels": {"role": "database"}}}));
    let (chosen, app) = (database("chosen"), map(&w, "app"));
    let spec = json!({"of": selecting(json!({"role": "database"})), "by": party(&app)});
    let usage = w.ready(&usage(&w, "a", spec));
    let first_by_name = database("a-newcomer");
    // What `kubectl replace` leaves of it.
    let replace = || {
        let metadata = json!({"finalizers": null, "ownerReferences": null, "annotations": null});
        w.patch(&usage, json!({"metadata": metadata, "spec": {"of": {"resourceRef": null}}}))
    };

    w.engine().restart_after(|| {
        replace();
        w.patch(&chosen, json!({"metadata": {"labels": null}}));
    });
    let again = w.ready(&usage);
    for field in ["/spec", "/metadata/finalizers", "/metadata/ownerReferences", "/metadata/annotations"] {
        assert_eq!(again.pointer(field), usage.pointer(field));
    }
    assert!(is_marked(&w.get(&chosen)) && !is_marked(&w.get(&first_by_name)));

    w.engine().restart_after(|| {
        replace();
        w.delete(&app);
    });
    w.gone(&usage);
    assert!(!is_marked(&w.get(&chosen)));
}

#[test]
fn a_composed_usage_follows_the_children_that_its_composite_replaces() {
    let w = world();
    w.platform(|call| {
        for (role, field) in [("database", "size"), ("app", "text")] {
            let child = config_map(role).with(json!({"metadata": {"labels": {"role": role}}}));
            call.compose(&format!("{role}-{}", call.spec(field).to_string().trim_matches('"')), child);
        }
        let spec = json!({"of": selecting(json!({"role": "database"})), "by": selecting(json!({"role": "app"}))});
        call.compose_and_await("usage", json!({"apiVersion": PROTECTION, "kind": "Usage", "spec": spec}));
    });
    let composite = w.ready(&w.app(json!({"size": 1, "text": "a"})));
    let usage = w.child("usage", &json!({"apiVersion": PROTECTION, "kind": "Usage"}));
    let old = w.child("database-1", &config_map("database"));

    w.edit(&composite, json!({"size": 2}));
    w.gone(&old);
    let new = w.child("database-2", &config_map("database"));
    w.ready(&composite);
    refusal(&w, &new, json!({}));

    w.edit(&composite, json!({"text": "b"}));
    let app = w.child("app-b", &config_map("app"));
    w.until(&usage, "by the new app", |usage| usage["status"]["userUid"] == app.uid());
    w.ready(&composite);
    assert!(refusal(&w, &new, json!({})).contains(app.name()), "somebody else's attempt moves nothing");
}

#[test]
fn a_refused_prune_that_is_taken_back_is_never_replayed() {
    let w = world();
    w.platform(|call| {
        if call.spec("size") == 1 {
            call.compose("database", config_map("database"));
        }
    });
    let composite = w.ready(&w.app(json!({"size": 1})));
    let database = w.child("database", &config_map("database"));
    let spec = json!({"of": party(&database), "reason": "precious", "replayDeletion": true});
    let usage = w.ready(&usage(&w, "keep", spec));
    refusal(&w, &database, json!({"dryRun": ["All"]}));

    w.failing(&w.edit(&composite, json!({"size": 0})), "is in use");
    w.ready(&w.edit(&composite, json!({"size": 1})));
    w.delete(&usage);
    w.gone(&usage);
    assert!(!w.get(&database).is_deleting() && w.get(&database).uid() == database.uid());
}

#[test]
fn a_usage_by_its_own_composite_does_not_hold_up_that_composites_deletion() {
    let w = world();
    let shared = map(&w, "shared");
    let of = party(&shared);
    w.platform(move |call| {
        let spec = json!({"of": of, "by": party(call.composite())});
        call.compose_and_await("usage", json!({"apiVersion": PROTECTION, "kind": "Usage", "spec": spec}));
    });
    let composite = w.ready(&w.app(json!({})));
    let usage = w.child("usage", &json!({"apiVersion": PROTECTION, "kind": "Usage"}));
    w.delete(&usage);
    w.until(&usage, "waiting for its user", |usage| usage.message("Ready").contains("waiting for App"));
    refusal(&w, &shared, json!({}));

    w.delete_with(&composite, "Foreground");
    w.gone(&usage);
    assert!(!is_marked(&w.get(&shared)));
}

#[test]
fn a_standby_answers_behind_a_service_from_memory_and_through_a_rotation() {
    // The Service leads to the standby alone.
    let port = free_port().unwrap();
    let flags = ["--leader-election", "--webhook-service-name=hooks", &format!("--webhook-service-port={port}")];
    let (w, scratch) = (World::private(PLUMB, &flags), Scratch::default());
    let in_system = |object: Value| object.with(json!({"metadata": {"namespace": "crossplane-system"}}));
    let service = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
    w.apply(&in_system(object("v1", "Service", "hooks")).with(service));
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "crossplane-no-usages");
    w.until(&configuration, "behind the Service", |it| it["webhooks"][0]["clientConfig"]["service"]["port"] == port);

    let flags: Vec<String> =
        flags.iter().map(|flag| (*flag).into()).chain([format!("--webhook-port={port}")]).collect();
    let (kubeconfig, log) = (w.engine_kubeconfig(), scratch.join("standby.log"));
    let _standby = block_on(Controllers::start(PLUMB.as_ref(), &kubeconfig, log, &flags)).unwrap();
    let database = map(&w, "database");
    let guard = w.ready(&usage(&w, "guard", json!({"of": party(&database), "reason": "r"})));
    refusal(&w, &database, json!({}));
    assert!(w.get(&database)["metadata"]["annotations"][ATTEMPT].is_string(), "a standby notes the attempt too");
    {
        let _unreadable = w.proxy().inject(Requests::reads("usages"), Effect::Fail(500));
        refusal(&w, &database, json!({}));
    }

    let secret = w.get(&in_system(object("v1", "Secret", "plumbline-webhook-tls")));
    let overdue = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(100 * 24);
    w.annotate(&secret, "plumbline.dev/rotated-at", &overdue.to_string());
    // The Secret is looked at when the registration changes, which also shows that damage to that is undone.
    w.patch(&configuration, json!({"webhooks": []}));
    w.until(&secret, "rotated", |rotated| rotated["data"]["tls.crt"] == secret["data"]["next.crt"]);
    until("deletions are refused again", || w.try_delete(&database, &json!({"dryRun": ["All"]})).is_err());
    consistently("it is the webhook that refuses", || !refusal(&w, &database, json!({})).is_empty());

    w.delete(&guard);
    w.gone(&guard);
    assert!(w.engine().terminate().success());
}

#[test]
fn a_usage_is_not_ready_while_nothing_enforces_it() {
    let w = World::private(PLUMB, &["--enable-webhooks=false"]);
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "crossplane-no-usages");
    drop(w.try_delete(&configuration, &json!({})));
    let guard = usage(&w, "guard", json!({"of": party(&map(&w, "database")), "reason": "r"}));
    let guard = w.failing(&guard, "--enable-webhooks");
    assert!(guard.fails("Ready") && guard.reason("Stalled") == "WebhookMissing");
}
