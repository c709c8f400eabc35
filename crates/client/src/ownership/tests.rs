use super::*;

const CHILD: Applier<'_> = Applier { manager: "us", status: false };
const STATUS: Applier<'_> = Applier { manager: "us", status: true };

fn ours(fields: &Value) -> Value {
    json!({"manager": "us", "operation": "Apply", "fieldsV1": fields})
}

fn theirs(manager: &str, fields: &Value) -> Value {
    json!({"manager": manager, "operation": "Update", "fieldsV1": fields})
}

/// What another manager still owns once we are about to apply `desired`.
fn left_to(manager: &str, their_set: &Value, our_set: &Value, desired: &Value, refusal: &str) -> Value {
    let mut entries = vec![ours(our_set), theirs(manager, their_set)];
    CHILD.take_dropped(&mut entries, desired, refusal);
    assert_eq!(entries[0], ours(our_set));
    entries.get(1).map_or(Value::Null, |entry| entry["fieldsV1"].clone())
}

#[test]
fn a_copy_gives_up_only_what_we_owned_and_drop() {
    let our_set = json!({"f:spec": {"f:kept": {}, "f:dropped": {}, "f:tags": {"f:ours": {}}}});
    let copy =
        json!({"f:spec": {".": {}, "f:kept": {}, "f:dropped": {}, "f:tags": {".": {}, "f:ours": {}, "f:b": {}}}});
    let desired = json!({"spec": {"kept": 1}});
    let rest = json!({"f:spec": {".": {}, "f:kept": {}, "f:tags": {"f:b": {}}}});
    assert_eq!(left_to(BEFORE_FIRST_APPLY, &copy, &our_set, &desired, ""), rest);
    assert_eq!(left_to("velero-server", &copy, &our_set, &desired, ""), rest);
    assert_eq!(left_to("autoscaler", &copy, &our_set, &desired, ""), copy, "a co-owner in its own right keeps all");
}

#[test]
fn a_restorer_is_known_by_our_annotation_and_keeps_the_external_name() {
    let [key, name] = [annotation::RESOURCE_NAME, annotation::EXTERNAL_NAME].map(|name| format!("f:{name}"));
    let metadata = json!({"f:annotations": {key: {}, name: {}}});
    let set = json!({"f:metadata": metadata, "f:spec": {"f:a": {}}});
    let desired = json!({"metadata": {"annotations": {annotation::RESOURCE_NAME: "a"}}});
    assert_eq!(left_to("kubectl-create", &set, &set, &desired, ""), json!({"f:metadata": metadata}));
}

#[test]
fn a_dropped_item_goes_with_its_defaults_and_a_struct_only_once_they_are_refused() {
    let (kept, dropped) = (r#"k:{"port":80,"protocol":"TCP"}"#, r#"k:{"port":81,"protocol":"TCP"}"#);
    let (stated, defaulted) = (json!({".": {}, "f:port": {}}), json!({".": {}, "f:port": {}, "f:protocol": {}}));
    let our_set = json!({"f:ports": {kept: stated, dropped: stated}, "f:probe": {"f:path": {}}});
    let copy = json!({"f:ports": {kept: defaulted, dropped: defaulted}, "f:probe": {"f:path": {}, "f:period": {}}});
    let left = |refusal| left_to(BEFORE_FIRST_APPLY, &copy, &our_set, &json!({"ports": [{"port": 80}]}), refusal);
    assert_eq!(left(""), json!({"f:ports": {kept: defaulted}, "f:probe": {"f:period": {}}}));
    assert_eq!(left("spec.probe: Required value: no handler"), json!({"f:ports": {kept: defaulted}}));
}

#[test]
fn an_ended_condition_becomes_ours_alone_and_other_writers_conditions_stay() {
    let conditions = |types: &[&str]| {
        let members = types.iter().map(|r#type| (format!(r#"k:{{"type":"{type}"}}"#), json!({".": {}})));
        json!({"f:status": {"f:conditions": members.collect::<Value>()}})
    };
    let live = json!({"status": {"conditions": [{"type": "Audited"}, {"type": RECONCILING}]}});
    let desired = json!({"status": {"conditions": [{"type": READY}]}});
    let mut entries = vec![theirs("restorer", &conditions(&["Audited", RECONCILING]))];
    STATUS.claim_conditions(&mut entries, &ended_conditions(&live, &desired["status"]), "a/v1");
    STATUS.take_dropped(&mut entries, &desired, "");
    assert_eq!(entries[0]["fieldsV1"], conditions(&["Audited"]));
    assert!(STATUS.has_entry(&entries[1]));
    assert_eq!(entries[1]["fieldsV1"], conditions(&[RECONCILING]));
}

#[test]
fn entries_of_a_retired_version_join_those_of_the_current_one() {
    let under = |version: &str, fields: Value| {
        let mut entry = theirs("kubectl", &fields);
        entry["apiVersion"] = version.into();
        entry
    };
    let served = under("a/v3", json!({"f:c": {}}));
    let entries = vec![under("a/v1", json!({"f:a": {}})), under("a/v2", json!({"f:b": {}})), served.clone()];
    let moved = move_to_version(entries, &["a/v1".into()], "a/v2");
    assert_eq!(moved, [under("a/v2", json!({"f:a": {}, "f:b": {}})), served]);
}

#[test]
fn only_collections_that_lose_every_member_are_emptied() {
    let one = json!({"f:a": {}});
    let our_set = json!({"f:spec": {
        "f:a/b": one, "f:swapped": one, "f:shared": one, "f:dropped": one, "f:held": one, "f:set": {"v:1": {}},
    }});
    let their_set = json!({"f:spec": {"f:shared": {"f:b": {}}, "f:held": {}}});
    let a = json!({"a": 1});
    let live = json!({
        "metadata": {"managedFields": [ours(&our_set), theirs("them", &their_set)]},
        "spec": {"a/b": a, "swapped": a, "shared": {"a": 1, "b": 2}, "dropped": a, "held": a, "set": [1]},
    });
    let desired = json!({"spec": {"a/b": {}, "swapped": {"b": 2}, "shared": {}, "set": []}});
    let emptied = Emptied::find(CHILD, &live, &desired);
    assert_eq!(emptied.patch(&live), json!({"spec": {"a/b": {"a": null}, "held": {"a": null}, "set": []}}));
    let unchanged = json!({"spec": {"a/b": a, "swapped": {"b": 2}, "shared": {}, "set": [1]}});
    assert_eq!(emptied.unchanged_in(&desired, &live), unchanged);
    assert!(Emptied::find(CHILD, &emptied.cleared(&live), &desired).is_empty());
}

#[test]
fn a_null_counts_only_where_an_empty_map_was_applied() {
    let desired = json!({"list": [{"map": {}}], "other": null});
    assert!(has_empty_map(&desired) && !has_empty_map(&json!({"list": [], "a": {"b": 1}})));
    assert!(has_null_for_empty_map(&desired, &json!({"list": [{"map": null}]})));
    assert!(!has_null_for_empty_map(&desired, &json!({"list": [{}], "other": null})));
}
