//! Puts captured objects into a cluster, with their status and their field managers.
//!
//! The API server chooses UIDs and generations itself, so whatever refers to the old ones is changed to the new.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::NAME;
use crate::aws::{ACCOUNT, Moto, elements};
use crate::object::text;
use crate::{Client, Object, eventually};

/// Texts of the capture, each with what takes its place.
pub(super) type Names = BTreeMap<String, String>;

/// Returns the objects as they are then stored. `once_created` runs when all UIDs are known, and may add names.
pub(super) fn objects(
    client: &Client,
    captured: &[Value],
    mut names: Names,
    once_created: impl FnOnce(&mut Names, &[Value]),
) -> Vec<Value> {
    let mut waiting: Vec<&Value> = captured.iter().collect();
    while !waiting.is_empty() {
        // The garbage collector would take an object whose owner does not exist, and a name cannot change later.
        let awaits_another = |object: &Value| {
            let fixed = format!("{} {}", object.name(), object["metadata"]["ownerReferences"]);
            waiting.iter().any(|other| fixed.contains(other.uid()))
        };
        let next = waiting.remove(waiting.iter().position(|object| !awaits_another(object)).unwrap());
        let mut manifest = renamed(next, &names);
        for field in ["uid", "resourceVersion", "managedFields"] {
            manifest["metadata"].as_object_mut().unwrap().remove(field);
        }
        if next["kind"] == "Lock" {
            remove(client, next);
        }
        names.insert(next.uid().to_owned(), client.create(&manifest).uid().to_owned());
    }
    once_created(&mut names, captured);
    captured.iter().map(|object| complete(client, &renamed(object, &names))).collect()
}

/// Gives a created object all that the capture has.
fn complete(client: &Client, captured: &Value) -> Value {
    let mut wanted = captured.clone();
    // A generation starts again at 1, and none of the captured objects was behind its spec.
    if let Some(stamp) = wanted.pointer_mut("/metadata/annotations/plumbline.dev~1changed-at") {
        *stamp = "1".into();
    }
    let stored = put(client, &wanted, "");
    if wanted["status"].is_object() && wanted["kind"] != "CustomResourceDefinition" {
        set_observed_generation(&mut wanted["status"], stored.generation());
        put(client, &wanted, "/status");
    }
    let managers = &captured["metadata"]["managedFields"];
    let stored = client.patch(&wanted, json!({"metadata": {"managedFields": managers}}));
    assert_eq!(managers_of(&stored), managers_of(captured), "{} {}", stored["kind"], stored.name());
    stored
}

fn put(client: &Client, wanted: &Value, subresource: &str) -> Value {
    eventually("no other writer comes between", || {
        let mut manifest = wanted.clone();
        let live = client.get(wanted);
        for field in ["resourceVersion", "managedFields"] {
            manifest["metadata"][field] = live["metadata"][field].clone();
        }
        match client.put_path(&format!("{}{subresource}", client.path(wanted)), &manifest) {
            Err(refusal) if refusal.code == 409 => None,
            answer => Some(answer.unwrap()),
        }
    })
}

fn managers_of(object: &Value) -> Vec<String> {
    let entries = crate::object::items(&object["metadata"]["managedFields"]);
    let mut all: Vec<String> = entries.iter().map(Value::to_string).collect();
    all.sort();
    all
}

fn set_observed_generation(status: &mut Value, generation: i64) {
    if let Some(observed) = status.get_mut("observedGeneration") {
        *observed = generation.into();
    }
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        set_observed_generation(condition, generation);
    }
}

pub(super) fn renamed(captured: &Value, names: &Names) -> Value {
    let mut text = captured.to_string();
    for (old, new) in names {
        text = text.replace(old, new);
    }
    serde_json::from_str(&text).unwrap()
}

/// Removes an object if it exists, with no controller to see to its finalizers.
pub(super) fn remove(client: &Client, object: &Value) {
    if client.find(object).is_some() {
        client.patch(object, json!({"metadata": {"finalizers": null}}));
        client.delete(object);
    }
}

/// AWS tells a resource from an earlier one of its name by these, and it chooses them itself.
pub(super) fn take_new_ids_from_aws(captured: &[Value], names: &mut Names) {
    let moto = Moto::get();
    let queue = json!({"QueueUrl": format!("{}/{ACCOUNT}/{NAME}", moto.url), "AttributeNames": ["All"]});
    let queue = moto.sqs("GetQueueAttributes", queue).unwrap();
    let role = moto.query("iam", "GetRole", &[("RoleName", NAME)]).unwrap();
    let table = moto.dynamodb("DescribeTable", json!({"TableName": NAME})).unwrap();
    for (field, new) in [
        ("createdTimestamp", text(&queue["Attributes"]["CreatedTimestamp"])),
        ("roleID", elements(&role, "RoleId")[0]),
        ("tableID", text(&table["Table"]["TableId"])),
    ] {
        if let Some(old) = captured.iter().find_map(|object| object["status"][field].as_str()) {
            names.insert(old.to_owned(), new.to_owned());
        }
    }
}
