//! Which of Kubernetes' own kinds has which rule, and the rules of those that are not workloads.

use jiff::Timestamp;
use plumb_object::ObjectExt;
use plumb_object::json::items;
use serde_json::{Value, json};

use super::{Readiness, brief, describe, outdated, true_condition, workloads};
use crate::{Condition, types};

/// How a built-in kind is judged.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// It is ready by existing.
    Exists,
    /// It rolls out pods.
    Workload(fn(&Value) -> Readiness),
    /// Its status says whether it is ready.
    Status(fn(&Value) -> Readiness),
}

impl Rule {
    pub(super) fn of(object: &Value) -> Option<Self> {
        if object.api_version().is_empty() || object.kind().is_empty() {
            return None;
        }
        let group = object.api_version().split_once('/').map_or("", |(group, _)| group);
        Some(match (group, object.kind()) {
            ("apps", "Deployment") => Self::Workload(workloads::deployment),
            ("apps", "StatefulSet") => Self::Workload(workloads::stateful_set),
            ("apps", "DaemonSet") => Self::Workload(workloads::daemon_set),
            ("apps", "ReplicaSet") | ("", "ReplicationController") => Self::Workload(workloads::replica_set),
            ("batch", "Job") => Self::Status(job),
            ("batch", "CronJob") => Self::Status(cron_job),
            ("", "Pod") => Self::Status(pod),
            ("", "PersistentVolumeClaim") => Self::Status(|claim| by_phase(claim, &["Bound"], "Lost")),
            ("", "PersistentVolume") => Self::Status(|volume| by_phase(volume, &["Available", "Bound"], "Failed")),
            ("", "Service") => Self::Status(service),
            ("", "Node") => Self::Status(|node| by_condition(node, types::READY)),
            ("networking.k8s.io", "Ingress") => Self::Status(load_balancer),
            ("autoscaling", "HorizontalPodAutoscaler") => Self::Status(autoscaler),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Status(definition),
            ("apiregistration.k8s.io", "APIService") => Self::Status(|api| by_condition(api, "Available")),
            ("", "ConfigMap" | "Secret" | "Namespace" | "ServiceAccount" | "ResourceQuota" | "LimitRange")
            | ("", "Endpoints" | "PodTemplate")
            | ("apps", "ControllerRevision")
            | ("policy", "PodDisruptionBudget")
            | ("networking.k8s.io", "NetworkPolicy" | "IngressClass")
            | ("storage.k8s.io", "StorageClass" | "CSIDriver" | "VolumeAttributesClass")
            | ("scheduling.k8s.io", "PriorityClass")
            | ("node.k8s.io", "RuntimeClass")
            | ("discovery.k8s.io", "EndpointSlice")
            | ("coordination.k8s.io", "Lease")
            | ("resource.k8s.io", "DeviceClass" | "ResourceClaimTemplate")
            | ("rbac.authorization.k8s.io" | "admissionregistration.k8s.io" | "flowcontrol.apiserver.k8s.io", _) => {
                Self::Exists
            }
            _ => return None,
        })
    }

    pub(super) fn judge(self, object: &Value) -> Readiness {
        match self {
            Self::Exists => outdated(object, []).map_or(Readiness::Ready, Readiness::CatchingUp),
            Self::Workload(judge) | Self::Status(judge) => judge(object),
        }
    }
}

fn by_condition(object: &Value, r#type: &str) -> Readiness {
    match Condition::of(object, r#type) {
        Some(condition) if condition.is_true() => Readiness::Ready,
        Some(condition) => Readiness::NotReady(describe(&condition)),
        None => Readiness::NotReady(format!("it has no {type} condition")),
    }
}

fn by_phase(object: &Value, ready: &[&str], failed: &str) -> Readiness {
    let phase = object["status"]["phase"].as_str().unwrap_or("Pending");
    if ready.contains(&phase) {
        return Readiness::Ready;
    }
    let why = format!("its phase is {}", brief(phase));
    if phase == failed { Readiness::Failed(why) } else { Readiness::NotReady(why) }
}

fn job(job: &Value) -> Readiness {
    if let Some(failure) = true_condition(job, "Failed") {
        Readiness::Failed(describe(&failure))
    } else if true_condition(job, "Complete").is_some() {
        Readiness::Ready
    } else if true_condition(job, "Suspended").is_some() {
        Readiness::NotReady("the Job is suspended".into())
    } else {
        Readiness::NotReady("the Job has not completed".into())
    }
}

/// A CronJob that has yet to run is ready: its first run may be months away.
fn cron_job(cron: &Value) -> Readiness {
    let time = |field: &str| cron["status"][field].as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let idle = cron["spec"]["suspend"] != true && items(&cron["status"]["active"]).is_empty();
    if idle && time("lastSuccessfulTime") < time("lastScheduleTime") {
        return Readiness::NotReady("its last run did not succeed".into());
    }
    Readiness::Ready
}

fn pod(pod: &Value) -> Readiness {
    let status = &pod["status"];
    let runs_to_completion = pod["spec"]["restartPolicy"].as_str().is_some_and(|policy| policy != "Always");
    let waiting = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| items(&status[list]))
        .find_map(|container| container["state"]["waiting"]["reason"].as_str());
    match (status["phase"].as_str(), waiting) {
        (Some("Succeeded" | "Failed"), _) => by_phase(pod, &["Succeeded"], "Failed"),
        (Some("Running"), _) if !runs_to_completion && true_condition(pod, types::READY).is_some() => Readiness::Ready,
        (_, Some(reason)) => Readiness::NotReady(format!("a container is waiting ({})", brief(reason))),
        (Some("Running"), None) if runs_to_completion => Readiness::NotReady("the Pod has not completed".into()),
        (Some("Running"), None) => by_condition(pod, types::READY),
        (_, None) => match Condition::of(pod, "PodScheduled").filter(Condition::is_false) {
            Some(unscheduled) => Readiness::NotReady(describe(&unscheduled)),
            None => by_phase(pod, &[], "Failed"),
        },
    }
}

fn service(service: &Value) -> Readiness {
    if service["spec"]["type"] == "LoadBalancer" { load_balancer(service) } else { Readiness::Ready }
}

fn load_balancer(object: &Value) -> Readiness {
    if items(&object["status"]["loadBalancer"]["ingress"]).is_empty() {
        return Readiness::NotReady("its load balancer has no address".into());
    }
    Readiness::Ready
}

fn autoscaler(autoscaler: &Value) -> Readiness {
    // autoscaling/v1 has no field for conditions, and keeps them in an annotation.
    let annotated = autoscaler
        .annotation("autoscaling.alpha.kubernetes.io/conditions")
        .and_then(|text| serde_json::from_str::<Value>(text).ok())
        .map(|conditions| json!({"status": {"conditions": conditions}}));
    let object = annotated.as_ref().unwrap_or(autoscaler);
    let scaled_to_zero =
        Condition::of(object, "ScalingActive").is_some_and(|active| active.reason == "ScalingDisabled");
    if scaled_to_zero || true_condition(object, "ScalingLimited").is_some() {
        return Readiness::Ready;
    }
    by_condition(object, "ScalingActive")
}

fn definition(definition: &Value) -> Readiness {
    match Condition::of(definition, "NamesAccepted").filter(Condition::is_false) {
        Some(conflict) => Readiness::Failed(describe(&conflict)),
        None => by_condition(definition, "Established"),
    }
}
