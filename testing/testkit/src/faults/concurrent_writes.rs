//! What other writers do between the engine's decision and its write.

use std::time::Duration;

use serde_json::{Value, json};

use super::admin::{Admin, Answer};
use super::aws_state;
use super::constants::THEIRS;
use super::kinds::path;
use super::scenario::Scenario;
use super::schedule::{ConcurrentWrite, FaultEffect};
use super::tree::{BYSTANDER, ROLE, role};
use crate::Object;
use crate::manifests::{With, config_map, object, widget};
use crate::object::items;

/// No step has this size.
const ODD_SIZE: i64 = 99;
const BEFORE_REVERT: Duration = Duration::from_millis(400);

/// Makes the other write. If there is nothing yet to write to, the fault does not count.
pub(super) async fn begin(how: ConcurrentWrite, scenario: &Scenario, admin: &Admin) {
    let answer = write(how, scenario, admin).await;
    scenario.update(|state| match answer {
        Some(Ok(stored)) => state.expect(&stored),
        _ => {
            if let Some(last) = state.injected.iter().rposition(|effect| *effect == FaultEffect::ConcurrentWrite(how)) {
                state.injected.remove(last);
            }
        }
    });
}

/// Takes back what is not for the engine to mend.
pub(super) async fn end(how: ConcurrentWrite, scenario: &Scenario, admin: &Admin) {
    if how == ConcurrentWrite::EditAndRevert {
        tokio::time::sleep(BEFORE_REVERT).await;
        let size = scenario.schedule.workload.steps[scenario.read(|state| state.step)].size;
        let stored = resize(scenario, admin, size).await.unwrap_or_default();
        scenario.update(|state| state.expect(&stored));
    }
}

async fn write(how: ConcurrentWrite, scenario: &Scenario, admin: &Admin) -> Option<Answer> {
    let root = scenario.schedule.workload.root(&scenario.name);
    let child = scenario.read(|state| state.live().into_iter().find(|object| object["kind"] == "Widget").cloned());
    Some(match how {
        ConcurrentWrite::EditAndRevert => resize(scenario, admin, ODD_SIZE).await,
        ConcurrentWrite::Drift => admin.merge(&child?, "", &widget(ODD_SIZE)).await,
        ConcurrentWrite::StripOwner => admin.merge(&child?, "", &json!({"metadata": {"ownerReferences": null}})).await,
        ConcurrentWrite::Replace => replace(&child?, scenario, admin).await,
        ConcurrentWrite::Compete => compete(&root, child, scenario, admin).await,
        ConcurrentWrite::ReferToBystander => refer_to_bystander(&root, admin).await?,
        ConcurrentWrite::DeleteInCloud => {
            let (kind, name) = (scenario.schedule.workload.kind(), scenario.name.clone());
            tokio::task::spawn_blocking(move || aws_state::delete(kind, &name).then_some(Ok(Value::Null)))
                .await
                .unwrap()?
        }
    })
}

async fn resize(scenario: &Scenario, admin: &Admin, size: i64) -> Answer {
    let workload = scenario.schedule.workload;
    admin.merge(&workload.root(&scenario.name), "", &workload.resized(&scenario.name, size)).await
}

async fn replace(child: &Value, scenario: &Scenario, admin: &Admin) -> Answer {
    scenario.update(|state| state.has_external_deletion = true);
    admin.force_delete(child).await;
    let metadata = json!({"name": child.name(), "annotations": {ROLE: role(child)}});
    admin.create(&widget(ODD_SIZE).with(json!({"metadata": metadata}))).await
}

async fn compete(root: &Value, child: Option<Value>, scenario: &Scenario, admin: &Admin) -> Answer {
    if let Some(child) = child {
        // With the UID, the apply cannot create.
        let metadata = json!({"name": child.name(), "uid": child.uid(), "labels": {THEIRS: "true"}});
        let stored = admin.apply(&widget(ODD_SIZE).with(json!({"metadata": metadata})), "").await.unwrap_or_default();
        scenario.update(|state| state.expect(&stored));
    }
    let kind = scenario.schedule.workload.kind();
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
