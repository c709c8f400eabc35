//! Each mistake gives one stable message that names the step or field, deletes nothing, and clears once it is fixed.

use crate::prelude::*;

/// Composes a ConfigMap, except at size 13, where it makes `mistake` instead.
fn platform_that_errs(w: &World, mistake: impl Fn(&mut Call) + Send + Sync + 'static) {
    w.platform(move |call| if call.spec("size") == 13 { mistake(call) } else { call.compose("map", config_map("a")) });
}

/// Checks what all mistakes have in common, on a composite that was Ready with its ConfigMap.
#[track_caller]
fn assert_reported_calmly(w: &World, app: &Value, named: &[&str]) {
    let failing = w.failing(app, named[0]);
    let message = failing.message("Synced");
    assert!(named.iter().all(|words| message.contains(words)), "{message}");
    assert_eq!(failing.reason("Synced"), "ReconcileError");

    // A nudge forces another attempt, which must find nothing new to say.
    w.annotate(app, "example.org/nudge", "1");
    consistently("the status is stable", || w.get(app)["status"] == failing["status"]);
    assert!(!w.children(&config_map(""))["map"].is_deleting());
}

#[track_caller]
fn assert_mistake_comes_and_goes(w: &World, named: &[&str]) {
    let app = w.ready(&w.app(json!({"size": 1})));
    w.edit(&app, json!({"size": 13}));
    assert_reported_calmly(w, &app, named);
    let failing = w.get(&app);
    assert!(!failing.holds("Ready") && failing.holds("Reconciling"), "{}", failing["status"]);
    w.ready(&w.edit(&app, json!({"size": 2})));
}

#[test]
fn a_fatal_result() {
    let w = world();
    platform_that_errs(&w, |call| call.fatal("thirteen is unlucky"));
    assert_mistake_comes_and_goes(&w, &["thirteen is unlucky", "step-0"]);
}

#[test]
fn a_misspelt_kind() {
    let w = world();
    platform_that_errs(&w, |call| call.compose("typo", config_map("a").with(json!({"kind": "ConfigMpa"}))));
    assert_mistake_comes_and_goes(&w, &["ConfigMpa", "typo"]);
}

#[test]
fn a_child_without_a_kind() {
    let w = world();
    platform_that_errs(&w, |call| call.compose("shapeless", json!({"metadata": "nonsense"})));
    assert_mistake_comes_and_goes(&w, &["shapeless"]);
}

#[test]
fn a_child_with_a_misspelt_field() {
    let w = world();
    platform_that_errs(&w, |call| call.compose("typo", config_map("a").with(json!({"imutable": true}))));
    assert_mistake_comes_and_goes(&w, &["imutable", "typo"]);
}

#[test]
fn a_child_that_the_api_server_refuses() {
    let w = world();
    platform_that_errs(&w, |call| call.compose("negative", widget(-1)));
    assert_mistake_comes_and_goes(&w, &["spec.size", "negative"]);
}

#[test]
fn a_status_outside_the_schema() {
    let w = world();
    platform_that_errs(&w, |call| {
        call.compose("map", config_map("a"));
        call.set_status("size", "many");
    });
    assert_mistake_comes_and_goes(&w, &["status.size"]);
}

#[test]
fn requirements_that_never_settle() {
    let w = world();
    platform_that_errs(&w, |call| {
        let asked = call.request.required_resources.keys().max().cloned().unwrap_or_default();
        call.require(&format!("{asked}x"), &config_map(""), Match::Name("absent".into()));
    });
    assert_mistake_comes_and_goes(&w, &["step-0", "requirements"]);
}

#[test]
fn a_response_beyond_the_size_limit() {
    let w = world();
    platform_that_errs(&w, |call| call.response.context = Some(json!({"load": "x".repeat(65 << 20)}).into()));
    assert_mistake_comes_and_goes(&w, &["step-0"]);
}

#[test]
fn a_missing_function() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));

    let late = w.serve(Protocol::V1, one_config_map);
    w.publish(&w.composition("App", [step(&late)]));
    assert_reported_calmly(&w, &app, &[&late.name, "step-0"]);
    w.install(&late);
    w.ready(&app);
}

#[test]
fn a_missing_secret() {
    let w = world();
    let function = w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));

    let credential = json!({"name": "api", "source": "Secret", "secretRef": {"namespace": w.id, "name": "api-token"}});
    w.publish(&w.composition("App", [step(&function).with(json!({"credentials": [credential]}))]));
    assert_reported_calmly(&w, &app, &["api-token", "step-0"]);
    w.create(&w.here(secret("x").named("api-token")));
    w.ready(&app);
}

#[test]
fn a_field_path_index_beyond_the_limit() {
    let w = world();
    let package = json!({"package": "xpkg.crossplane.io/crossplane-contrib/function-patch-and-transform:v0.10.8"});
    w.create(&object("pkg.crossplane.io/v1", "Function", &w.id).with(json!({"spec": package})));
    w.define(&w.xrd("App"));
    let patching = |path: &str| {
        let resource = json!({
            "name": "map", "base": config_map("a"), "readinessChecks": [{"type": "None"}],
            "patches": [{"fromFieldPath": "spec.text", "toFieldPath": path}],
        });
        let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": [resource]});
        w.publish(&w.composition("App", [json!({"functionRef": {"name": w.id}, "input": input})]));
    };
    patching("data.value");
    let app = w.ready(&w.app(json!({"text": "b"})));
    w.child("map", &config_map("b"));

    patching("metadata.finalizers[4000000000]");
    assert_reported_calmly(&w, &app, &["4000000000", "step-0"]);
    patching("data.value");
    w.ready(&app);
}

#[test]
fn retries_slow_down() {
    let w = world();
    let (sender, times) = std::sync::mpsc::channel();
    w.platform(move |call| {
        call.fatal("never");
        let _ = sender.send(std::time::Instant::now());
    });
    w.app(json!({}));

    // A busy machine only lengthens the gaps, so this fails for a hot loop and for nothing else.
    let mut last = eventually("the first run", || times.try_recv().ok());
    let mut gaps = std::iter::repeat_with(|| {
        let now = eventually("a retry", || times.try_recv().ok());
        now - std::mem::replace(&mut last, now)
    });
    assert!(gaps.by_ref().take(12).any(|gap| gap.as_secs() >= 2), "twelve retries came without a pause");
}
