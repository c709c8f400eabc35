//! The rules of the kinds that roll out pods.

use serde_json::Value;

use super::{Readiness, describe, outdated, true_condition};
use crate::Condition;

/// How far a rollout has come, in the terms that all workloads share.
struct Progress {
    desired: i64,
    /// How many pods must have the current template before the rollout counts as done.
    to_update: i64,
    updated: i64,
    available: i64,
    /// All pods, old ones included.
    total: i64,
}

impl Progress {
    /// The progress of a kind that has `spec.replicas`.
    fn of_replicas(object: &Value, updated: i64, available: i64) -> Self {
        let desired = object["spec"]["replicas"].as_i64().unwrap_or(1);
        Self { desired, to_update: desired, updated, available, total: count(object, "replicas") }
    }

    fn unfinished(&self) -> Option<String> {
        let Self { desired, to_update, updated, available, total } = self;
        if updated < to_update {
            Some(format!("{updated} of {to_update} pods are updated"))
        } else if total > desired {
            Some(format!("{total} pods remain, and {desired} are wanted"))
        } else if available < desired {
            Some(format!("{available} of {desired} pods are available"))
        } else {
            None
        }
    }

    /// The verdict on a kind with no `Available` condition, which is usable while any pod serves.
    fn judge(&self, object: &Value, obstacle: Option<String>) -> Readiness {
        if self.available <= 0 && object["status"]["observedGeneration"].is_null() {
            return unreported();
        }
        let why = outdated(object, []).or(obstacle).or_else(|| self.unfinished());
        verdict(why, self.available > 0 || self.desired == 0)
    }
}

/// Kubernetes omits a count of zero.
fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn verdict(why: Option<String>, usable: bool) -> Readiness {
    match why {
        None => Readiness::Ready,
        Some(why) if usable => Readiness::CatchingUp(why),
        Some(why) => Readiness::NotReady(why),
    }
}

fn unreported() -> Readiness {
    Readiness::NotReady("its controller has not reported on it".into())
}

fn replica_failure(object: &Value) -> Option<String> {
    true_condition(object, "ReplicaFailure").as_ref().map(describe)
}

pub(super) fn deployment(object: &Value) -> Readiness {
    let outdated = outdated(object, []);
    let halted = Condition::of(object, "Progressing").filter(Condition::is_false);
    let stuck = halted.as_ref().filter(|halted| halted.reason == "ProgressDeadlineExceeded");
    if let (Some(stuck), None) = (stuck, &outdated) {
        return Readiness::Failed(describe(stuck));
    }
    let Some(available) = Condition::of(object, "Available") else { return unreported() };
    let progress = Progress::of_replicas(object, count(object, "updatedReplicas"), count(object, "availableReplicas"));
    let unfinished = progress.unfinished().map(|why| match replica_failure(object) {
        Some(failure) => failure,
        None if object["spec"]["paused"] == true => format!("its rollout is paused, and {why}"),
        None => why,
    });
    // With `maxUnavailable: 100%`, or one replica and `maxUnavailable: 1`, Available is True while no pod serves.
    let usable = available.is_true() && stuck.is_none() && (progress.available > 0 || progress.desired == 0);
    let complaint = if available.is_true() { halted.as_ref() } else { Some(&available) };
    verdict(outdated.or(unfinished).or_else(|| complaint.map(describe)), usable)
}

pub(super) fn stateful_set(object: &Value) -> Readiness {
    let spec = &object["spec"];
    let status = &object["status"];
    let waits = spec["minReadySeconds"].as_i64().is_some_and(|seconds| seconds > 0);
    let available = count(object, if waits { "availableReplicas" } else { "readyReplicas" });
    let one_revision = status["currentRevision"] == status["updateRevision"];
    let current = if one_revision { count(object, "currentReplicas") } else { 0 };
    let mut progress = Progress::of_replicas(object, count(object, "updatedReplicas").max(current), available);
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    progress.to_update = if updates_on_delete(object) { 0 } else { progress.desired.saturating_sub(partition) };
    progress.judge(object, None)
}

pub(super) fn daemon_set(object: &Value) -> Readiness {
    let Some(desired) = object["status"]["desiredNumberScheduled"].as_i64() else { return unreported() };
    let progress = Progress {
        desired,
        to_update: if updates_on_delete(object) { 0 } else { desired },
        updated: count(object, "updatedNumberScheduled"),
        available: count(object, "numberAvailable").min(count(object, "numberReady")),
        total: desired,
    };
    progress.judge(object, None)
}

pub(super) fn replica_set(object: &Value) -> Readiness {
    let progress = Progress { to_update: 0, ..Progress::of_replicas(object, 0, count(object, "availableReplicas")) };
    progress.judge(object, replica_failure(object))
}

/// Under the strategy `OnDelete` pods are replaced only when someone deletes them, so there is no rollout to wait for.
fn updates_on_delete(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] == "OnDelete"
}
