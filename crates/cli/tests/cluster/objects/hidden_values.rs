//! Secret values stay out of an Object's status, and still reach those who read them there.

use std::sync::{Arc, Mutex};

use plumb_function::protocol::Match;

use super::*;

const FIRST: &str = "aHVudGVyMg==";
const SECOND: &str = "c3dvcmRmaXNo";

fn never_showed_a_value(w: &World, object: &Value) {
    for version in w.history(object) {
        let status = version["status"].to_string();
        assert!([FIRST, SECOND, "hunter2", "swordfish"].iter().all(|value| !status.contains(value)), "{status}");
    }
}

fn secret_of(object: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": object["status"]["atProvider"]["hidden"]["secretRef"]})
}

#[test]
fn a_hidden_value_travels_through_references_and_wrappers_and_shows_in_no_status() {
    let w = Objects::shared();
    let copy = json!({"metadata": {"annotations": {"example.org/applied": r#"{"data":{"value":"aHVudGVyMg=="}}"#}}});
    let login = w.create(&w.here(secret("hunter2").named("login")).with(copy));
    let observe = || json!({"managementPolicies": ["Observe"]});
    let bare = |it: &Value| w.here(object(it["apiVersion"].as_str().unwrap(), it["kind"].as_str().unwrap(), it.name()));
    let observer = w.ready(&w.wrap(&bare(&login), observe()));
    assert_eq!(shown(&observer)["data"], json!({"value": "redacted"}));

    let from = "status.atProvider.manifest.data.value";
    let first = w.ready(&w.wrap(&w.map("first", ""), patching(&observer, from, "data.value")));
    let outer = w.ready(&w.create(&w.wrapper(&bare(&first), observe()).named("outer")));
    let nested = format!("status.atProvider.manifest.{from}");
    let second = w.ready(&w.wrap(&w.map("second", ""), patching(&outer, &nested, "data.value")));
    assert_eq!(w.get(&w.map("second", ""))["data"]["value"], FIRST);

    w.delete(&secret_of(&observer));
    w.patch(&login, secret("swordfish"));
    w.has_value(&w.map("second", ""), SECOND);
    for object in [&observer, &first, &outer, &second] {
        never_showed_a_value(&w, &w.ready(object));
    }

    let plain = json!({"references": null, "forProvider": {"manifest": config_map("plain")}});
    assert_eq!(shown(&w.ready(&w.edit(&second, plain)))["data"]["value"], "plain");
    w.gone(&secret_of(&second));
}

#[test]
fn a_function_sees_the_values_or_is_not_called() {
    let w = Objects::private(&[]);
    let login = w.create(&w.here(secret("hunter2").named("login")));
    let observer = w.wrapper(&w.here(object("v1", "Secret", "login")), json!({"managementPolicies": ["Observe"]}));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (seen_by_function, child) = (seen.clone(), observer.clone());
    w.platform(move |call| {
        call.compose_and_await("login", child.clone());
        let required = call.require("again", &child, Match::Name("login".into())).pop().unwrap_or_default();
        for (key, object) in [("observed", call.observed("login").clone()), ("required", required)] {
            if let Some(value) = shown(&object)["data"]["value"].as_str() {
                seen_by_function.lock().unwrap().push(value.to_owned());
                call.compose(key, config_map(value));
            }
        }
    });
    let app = w.ready(&w.app(json!({})));
    let copies = ["observed", "required"].map(|key| w.child(key, &config_map(FIRST)));
    w.patch(&login, secret("swordfish"));
    copies.iter().for_each(|copy| drop(w.has_value(copy, SECOND)));

    // A paused Object does not write its Secret again.
    let paused = w.failing(&w.annotate(&observer, PAUSED, "true"), "paused");
    w.delete(&secret_of(&paused));
    w.failing(&app, "hidden values");
    w.annotate(&observer, PAUSED, "false");
    w.ready(&app);
    assert!(copies.iter().all(|copy| w.get(copy).uid() == copy.uid()));
    assert!(seen.lock().unwrap().iter().all(|value| [FIRST, SECOND].contains(&value.as_str())));
    never_showed_a_value(&w, &paused);
}

#[test]
fn a_collection_of_all_secrets_leaves_out_those_that_its_members_make() {
    let w = Objects::shared();
    let wanted = json!({"apiVersion": "v1", "kind": "Secret", "namespace": w.id, "selector": {}});
    let spec = through(&w.id).with(json!({"observeObjects": wanted}));
    w.ready(&w.create(&w.here(object(NAMESPACED, "ObservedObjectCollection", "all")).with(json!({"spec": spec}))));
    w.settle();
    let members = w.list(&w.here(object(NAMESPACED, "Object", "")));
    assert_eq!(members.iter().map(|member| shown(member).name()).collect::<Vec<_>>(), [w.id.as_str()]);
}

#[test]
fn a_shard_whose_watch_lags_is_not_ready_with_an_old_value() {
    let w = Objects::private(&["--xrd-selector=!plumbline.dev/shard"]);
    let shard = Replica::start(&w, "a", |command| command.arg("--shard=a"));
    let wrapper = w.wrapper(&w.here(secret("").named("login")), json!({}));
    w.platform(move |call| {
        let manifest = json!({"stringData": {"value": call.spec("text")}});
        call.compose_and_await("login", wrapper.clone().with(json!({"spec": {"forProvider": {"manifest": manifest}}})));
        let value = shown(call.observed("login"))["data"]["value"].as_str().unwrap_or_default().to_owned();
        call.set_status("text", value);
    });
    w.patch(&w.xrd("App"), json!({"metadata": {"labels": {"plumbline.dev/shard": "a"}}}));
    w.until(&w.xrd("App"), "moved", |xrd| xrd.message("Established") == "served by the shard a");
    let app = w.ready(&w.app(json!({"text": "hunter2"})));
    assert_eq!(app["status"]["text"], FIRST);

    let lag = w.proxy().inject(Requests::watches("/api/v1/secrets"), Effect::Lag);
    assert_eq!(w.ready(&w.edit(&app, json!({"text": "swordfish"})))["status"]["text"], SECOND);
    drop(lag);
    assert!(shard.terminate().success() && w.engine().terminate().success());
    let lease =
        object("coordination.k8s.io/v1", "Lease", "").with(json!({"metadata": {"namespace": "crossplane-system"}}));
    w.list(&lease).iter().for_each(|lease| w.delete(lease));
}

#[test]
fn the_flag_set_to_false_shows_the_values_and_the_default_hides_them_again_without_the_target() {
    let w = Objects::private(&["--sanitize-secrets=false"]);
    let login = w.create(&w.here(secret("hunter2").named("login")));
    let bare = w.here(object("v1", "Secret", "login"));
    let object = w.ready(&w.wrap(&bare, json!({"managementPolicies": ["Observe"]})));
    assert_eq!(shown(&object)["data"]["value"], FIRST);
    assert_eq!(object["status"]["atProvider"].get("hidden"), None);

    assert!(w.engine().terminate().success());
    w.delete(&login);
    let _with_defaults = Replica::start(&w, "default", |command| command);
    let hidden = w.failing(&object, "does not exist");
    assert_eq!(shown(&hidden)["data"]["value"], "redacted");
    assert!(w.get(&secret_of(&hidden))["data"].to_string().contains(FIRST));
}

#[test]
fn an_object_hides_what_another_has_patched_into_its_target() {
    let w = Objects::shared();
    let login = w.create(&w.here(secret("hunter2").named("login")));
    let bare = w.here(object("v1", "ConfigMap", "settings"));
    let observer = w.create(&w.wrapper(&bare, json!({"managementPolicies": ["Observe"]})).named("observer"));
    let writer = w.ready(&w.wrap(&w.map("settings", ""), patching(&login, "data.value", "data.value")));
    let sharer = w.ready(&w.create(&w.wrapper(&bare.with(json!({"data": {"own": "1"}})), json!({})).named("sharer")));
    w.ready(&observer);

    w.remove(&writer);
    w.ready(&w.revise(&sharer, json!({"data": {"own": "2"}})));
    for object in [&observer, &sharer] {
        let current = w.until(object, "showing the edit", |object| shown(object)["data"]["own"] == "2");
        assert_eq!(shown(&current)["data"]["value"], "redacted");
        never_showed_a_value(&w, object);
    }
}

#[test]
fn an_object_that_is_stuck_in_its_deletion_loses_the_values_that_it_showed() {
    let w = Objects::private(&["--sanitize-secrets=false"]);
    let [held, cut_off] =
        ["held", "cut-off"].map(|name| w.ready(&w.wrap(&w.here(secret("hunter2").named(name)), json!({}))));
    assert_eq!(shown(&held)["data"]["value"], FIRST);

    assert!(w.engine().terminate().success());
    w.patch(&held, json!({"metadata": {"finalizers": [FINALIZER, "example.org/other"]}}));
    w.edit(&cut_off, through("missing"));
    [&held, &cut_off].into_iter().for_each(|object| w.delete(object));
    let with_defaults = Replica::start(&w, "default", |command| command);
    for object in [&held, &cut_off] {
        let hidden = w.until(object, "hiding", |object| shown(object)["data"]["value"] == "redacted");
        assert_eq!(w.find(&secret_of(&hidden)), None);
        w.patch(object, json!({"metadata": {"finalizers": null}}));
    }
    assert!(with_defaults.terminate().success());
}

#[test]
fn ready_when_is_judged_on_the_value_and_not_on_its_placeholder() {
    let w = Objects::shared();
    let query = format!("object.status.atProvider.manifest.data.value == '{FIRST}'");
    let child = w.wrapper(&w.here(secret("hunter2").named("login")), json!({}));
    let child = child.with(json!({"metadata": {"annotations": {"plumbline.dev/ready-when": query}}}));
    w.platform(move |call| {
        call.compose("login", child.clone());
    });
    w.ready(&w.app(json!({})));
}
