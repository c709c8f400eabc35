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
