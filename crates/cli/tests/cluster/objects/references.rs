//! References, connection details, and the Secret values that pass through them.

use super::*;

fn holds(w: &World, object: &Value, referent: &Value) -> bool {
    w.get(referent)["metadata"]["finalizers"].to_string().contains(&format!("referred-by-object-{}", object.uid()))
}

#[test]
fn a_patch_waits_for_its_source_and_then_follows_it() {
    let w = Objects::shared();
    let (source, target) = (w.map("source", "north"), w.map("target", "unset"));
    let object = w.failing(&w.wrap(&target, patching(&source, "data.value", "data.value")), "it does not exist");
    assert_eq!(w.find(&target), None);

    w.create(&source);
    w.has_value(&target, "north");
    w.patch(&source, config_map("south"));
    w.has_value(&target, "south");
    assert_eq!(w.ready(&object).generation(), 1);

    w.patch(&source, json!({"data": {"value": null, "other": "1"}}));
    assert!(w.failing(&object, "no such field").states("Ready", "Unknown"));
}

#[test]
fn a_reference_added_later_is_held_and_a_removed_one_let_go() {
    let w = Objects::shared();
    let [first, second] = ["first", "second"].map(|name| w.create(&w.map(name, "1")));
    let object = w.ready(&w.wrap(&w.map("target", "1"), json!({})));
    let refer_to = |referent| w.ready(&w.edit(&object, json!({"references": [{"dependsOn": pointer(referent)}]})));

    refer_to(&first);
    assert!(holds(&w, &object, &first));
    refer_to(&second);
    assert!(holds(&w, &object, &second) && !holds(&w, &object, &first));
    w.remove(&object);
    assert!(!holds(&w, &object, &second));
}

#[test]
fn an_object_keeps_its_target_until_all_that_depend_on_it_have_gone() {
    let w = Objects::shared();
    let base = w.ready(&w.wrap(&w.map("base", "1"), json!({})));
    let wrap = |n| w.wrap(&w.map(&format!("user-{n}"), "1"), json!({"references": [{"dependsOn": {"name": "base"}}]}));
    let users: Vec<_> = (0..8).map(wrap).collect();
    assert!(users.iter().all(|user| holds(&w, &w.ready(user), &base)));

    w.delete(&base);
    w.until(&base, "waiting", |base| base.message("Ready").contains("other finalizers"));
    w.get(&w.map("base", ""));
    users.iter().for_each(|user| w.delete(user));
    w.gone(&base);
    assert_eq!(w.find(&w.map("base", "")), None);
}

#[test]
fn an_object_that_refers_to_its_own_target_can_be_deleted() {
    let w = Objects::shared();
    let target = w.create(&w.map("target", "1"));
    w.remove(&w.ready(&w.wrap(&w.map("target", "1"), patching(&target, "data.value", "data.copy"))));
    assert_eq!(w.find(&target), None);
}

#[test]
fn connection_details_follow_their_sources_and_never_overwrite_another_secret() {
    let w = Objects::shared();
    let (login, target) = (w.create(&w.here(secret("a").named("login"))), w.here(widget(5432).named("db")));
    let detail = |from, path, key| pointer(from).with(json!({"fieldPath": path, "toConnectionSecretKey": key}));
    let details = [detail(&login, "data.value", "value"), detail(&target, "spec.size", "port")];
    let object =
        w.wrap(&target, json!({"connectionDetails": details, "writeConnectionSecretToRef": {"name": "login"}}));
    w.failing(&object, "is not of type");
    assert_eq!(w.get(&login), login);

    w.ready(&w.edit(&object, json!({"writeConnectionSecretToRef": {"name": "out"}})));
    let out = w.here(secret("").named("out"));
    assert_eq!(w.get(&out)["data"], json!({"value": "YQ==", "port": "NTQzMg=="}));
    w.patch(&login, secret("b"));
    w.has_value(&out, "Yg==");
}

#[test]
fn a_value_from_a_secret_reaches_the_target_and_no_spec_status_event_or_log() {
    const ENCODED: &str = "aHVudGVyMg==";
    let w = Objects::private(&["--sanitize-secrets", "--remove-managed-fields"]);
    let (login, target) = (w.here(secret("hunter2").named("login")), w.map("target", "unset"));
    let keeper = w.ready(&w.wrap(&login, json!({})));
    assert_eq!(shown(&keeper)["data"], json!({"redacted": null}));
    assert_eq!(shown(&keeper)["metadata"].get("managedFields"), None);
    let object = w.ready(&w.wrap(&target, patching(&login, "data.value", "data.value")));
    w.has_value(&target, ENCODED);

    // The API server quotes a label that it refuses.
    w.failing(&w.edit(&object, patching(&login, "data.value", "metadata.labels.a")), "refuses metadata.labels");
    w.event(&object, "CannotUpdateExternalResource");
    for text in [json!(w.history(&object)).to_string(), json!(w.events(&object)).to_string(), w.engine().log()] {
        assert!(!text.contains(ENCODED) && !text.contains("hunter2"), "{text}");
    }
}
