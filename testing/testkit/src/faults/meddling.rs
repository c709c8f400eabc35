//! What other writers do between the engine's decision and its write.

use std::time::Duration;

use serde_json::{Value, json};

use super::admin::{Admin, Answer};
use super::cloud;
use super::kinds::path;
use super::lane::Lane;
use super::schedule::{Harm, Meddling};
use super::tree::{BYSTANDER, ROLE, role};
use crate::Object;
use crate::manifests::{With, config_map, object, widget};
use crate::object::items;

/// The label and the condition of a competing field manager.
pub(super) const THEIRS: &str = "Theirs";
/// No step has this size.
const ODD_SIZE: i64 = 99;
const DETOUR: Duration = Duration::from_millis(400);

/// If there is nothing yet to meddle with, the fault does not count.
pub(super) async fn begin(how: Meddling, lane: &Lane, admin: &Admin) {
    let answer = meddle(how, lane, admin).await;
    lane.update(|state| match answer {
        Some(Ok(stored)) => state.expect(&stored),
        _ => drop(state.struck.iter().rposition(|it| *it == Harm::Meddle(how)).map(|last| state.struck.remove(last))),
    });
}

/// Takes back what is not for the engine to mend.
pub(super) async fn end(how: Meddling, lane: &Lane, admin: &Admin) {
    if how == Meddling::Detour {
        tokio::time::sleep(DETOUR).await;
        let size = lane.schedule.workload.steps[lane.read(|state| state.step)].size;
        let stored = resize(lane, admin, size).await.unwrap_or_default();
        lane.update(|state| state.expect(&stored));
    }
}

async fn meddle(how: Meddling, lane: &Lane, admin: &Admin) -> Option<Answer> {
    let root = lane.schedule.workload.root(&lane.name);
    let child = lane.read(|state| state.live().into_iter().find(|object| object["kind"] == "Widget").cloned());
    Some(match how {
        Meddling::Detour => resize(lane, admin, ODD_SIZE).await,
        Meddling::Drift => admin.merge(&child?, "", &widget(ODD_SIZE)).await,
        Meddling::StripOwner => admin.merge(&child?, "", &json!({"metadata": {"ownerReferences": null}})).await,
        Meddling::Replace => replace(&child?, lane, admin).await,
        Meddling::Compete => compete(&root, child, lane, admin).await,
        Meddling::ReferToBystander => refer_to_bystander(&root, admin).await?,
        Meddling::DeleteInCloud => {
            let (kind, name) = (lane.schedule.workload.kind(), lane.name.clone());
            tokio::task::spawn_blocking(move || cloud::delete(kind, &name).then_some(Ok(Value::Null))).await.unwrap()?
        }
    })
}

async fn resize(lane: &Lane, admin: &Admin, size: i64) -> Answer {
    let workload = lane.schedule.workload;
    admin.merge(&workload.root(&lane.name), "", &workload.resized(&lane.name, size)).await
}

async fn replace(child: &Value, lane: &Lane, admin: &Admin) -> Answer {
    lane.update(|state| state.is_robbed = true);
    admin.wipe(child).await;
    let metadata = json!({"name": child.name(), "annotations": {ROLE: role(child)}});
    admin.create(&widget(ODD_SIZE).with(json!({"metadata": metadata}))).await
}

async fn compete(root: &Value, child: Option<Value>, lane: &Lane, admin: &Admin) -> Answer {
    if let Some(child) = child {
        // With the UID, the apply cannot create.
        let metadata = json!({"name": child.name(), "uid": child.uid(), "labels": {THEIRS: "true"}});
        let stored = admin.apply(&widget(ODD_SIZE).with(json!({"metadata": metadata})), "").await.unwrap_or_default();
        lane.update(|state| state.expect(&stored));
    }
    let kind = lane.schedule.workload.kind();
    let condition =
        json!({"type": THEIRS, "status": "True", "reason": THEIRS, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let theirs = object(kind.api_version, kind.name, root.name()).with(json!({"status": {"conditions": [condition]}}));
    admin.apply(&theirs, "/status").await
}

async fn refer_to_bystander(root: &Value, admin: &Admin) -> Option<Answer> {
    let live = admin.read(&path(root)).await.ok().filter(|live| live["kind"] == "App")?;
    let bystander = config_map("0").named(&format!("{}{BYSTANDER}", root.name()));
    let _ = admin.create(&bystander).await;
    let mut references = items(&live["spec"]["crossplane"]["resourceRefs"]).to_vec();
    references.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": bystander.name()}));
    let guard = json!({"resourceVersion": live["metadata"]["resourceVersion"]});
    Some(admin.merge(root, "", &json!({"metadata": guard, "spec": {"crossplane": {"resourceRefs": references}}})).await)
}
