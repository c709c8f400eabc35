use serde_json::json;

use super::Readiness::{CatchingUp, Failed, NotReady, Ready};
use super::*;

/// An object at generation 2. Each condition is `Type=Status` or `Type=Status:Reason`.
fn object(kind: &str, spec: Value, mut status: Value, conditions: &[&str]) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let condition = |text: &&str| {
        let parts: Vec<_> = text.split(['=', ':']).collect();
        json!({"type": parts[0], "status": parts[1], "reason": parts.get(2), "message": "hunter2"})
    };
    status["conditions"] = conditions.iter().map(condition).collect();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status})
}

fn with(kind: &str, conditions: &[&str]) -> Value {
    object(kind, json!({}), json!({}), conditions)
}

fn deployment(seen: i64, [total, updated, available]: [i64; 3], conditions: &[&str]) -> Value {
    let status = json!({
        "observedGeneration": seen, "replicas": total, "updatedReplicas": updated, "availableReplicas": available
    });
    object("apps/v1/Deployment", json!({"replicas": 2}), status, conditions)
}

const AVAILABLE: &[&str] = &["Available=True", "Progressing=True"];
const OLD: &str = "its status is not yet about generation 2";

#[test]
fn a_deployment_is_usable_throughout_a_rollout_and_ready_after_it() {
    let steps = [
        (1, [2, 2, 2], CatchingUp(OLD.into())),
        (2, [3, 1, 2], CatchingUp("1 of 2 pods are updated".into())),
        (2, [3, 2, 2], CatchingUp("3 pods remain, and 2 are wanted".into())),
        (2, [2, 2, 1], CatchingUp("1 of 2 pods are available".into())),
        (2, [2, 2, 2], Ready),
    ];
    for (seen, counts, expected) in steps {
        let object = deployment(seen, counts, AVAILABLE);
        assert_eq!(rollout(&object).as_deref(), expected.why());
        assert_eq!(all_true(&object), expected);
        assert_eq!(derive(&object), expected);
    }
}

#[test]
fn a_deployment_that_does_not_serve_is_not_ready() {
    assert_eq!(derive(&deployment(2, [2, 2, 1], &["Available=False"])), NotReady("1 of 2 pods are available".into()));
    assert_eq!(derive(&deployment(2, [2, 2, 0], AVAILABLE)), NotReady("0 of 2 pods are available".into()));
}

#[test]
fn a_missed_progress_deadline_is_final_until_the_next_edit() {
    let stuck = ["Available=True", "Progressing=False:ProgressDeadlineExceeded"];
    let failure = Failed("Progressing is False (ProgressDeadlineExceeded)".into());
    assert_eq!(derive(&deployment(2, [3, 1, 2], &stuck)), failure);
    assert_eq!(derive(&deployment(1, [3, 1, 2], &stuck)), NotReady(OLD.into()));
    let retrying = deployment(2, [2, 2, 2], &["Available=True", "Progressing=False:ReplicaSetCreateError"]);
    assert_eq!(derive(&retrying), CatchingUp("Progressing is False (ReplicaSetCreateError)".into()));
}

#[test]
fn a_workload_without_a_status_is_not_ready_even_if_it_wants_no_pods() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
        let new = object(&format!("apps/v1/{kind}"), json!({"replicas": 0}), json!({}), &[]);
        assert_eq!(derive(&new), NotReady("its controller has not reported on it".into()), "{kind}");
    }
}

#[test]
fn a_stateful_set_updates_as_far_as_its_strategy_asks() {
    let status = json!({
        "observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1, "currentReplicas": 2,
        "currentRevision": "a", "updateRevision": "b",
    });
    let judge = |strategy| {
        derive(&object("apps/v1/StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status.clone(), &[]))
    };
    assert_eq!(judge(json!({})), CatchingUp("1 of 3 pods are updated".into()));
    assert_eq!(judge(json!({"rollingUpdate": {"partition": 2}})), Ready);
    assert_eq!(judge(json!({"type": "OnDelete"})), Ready);
}

#[test]
fn a_daemon_set_needs_a_pod_on_every_node() {
    let judge = |desired: i64, available: i64| {
        let status = json!({
            "observedGeneration": 2, "desiredNumberScheduled": desired, "updatedNumberScheduled": desired,
            "numberAvailable": available, "numberReady": available,
        });
        derive(&object("apps/v1/DaemonSet", json!({}), status, &[]))
    };
    assert_eq!(judge(3, 0), NotReady("0 of 3 pods are available".into()));
    assert_eq!(judge(3, 2), CatchingUp("2 of 3 pods are available".into()));
    assert_eq!((judge(3, 3), judge(0, 0)), (Ready, Ready));
}

#[test]
fn a_job_is_ready_when_complete_and_failed_with_its_reason() {
    for judge in [derive, all_true] {
        assert_eq!(judge(&with("batch/v1/Job", &[])), NotReady("the Job has not completed".into()));
        assert_eq!(judge(&with("batch/v1/Job", &["Suspended=True"])), NotReady("the Job is suspended".into()));
        assert_eq!(judge(&with("batch/v1/Job", &["Suspended=False", "Complete=True"])), Ready);
        let failed = with("batch/v1/Job", &["Failed=True:BackoffLimitExceeded"]);
        assert_eq!(judge(&failed), Failed("Failed is True (BackoffLimitExceeded)".into()));
    }
    assert_eq!(rollout(&with("batch/v1/Job", &[])), None);
}

#[test]
fn a_cron_job_is_ready_unless_its_last_run_failed() {
    let judge = |status| derive(&object("batch/v1/CronJob", json!({}), status, &[]));
    let (earlier, later) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
    assert_eq!(judge(json!({})), Ready);
    assert_eq!(judge(json!({"lastScheduleTime": earlier, "lastSuccessfulTime": later})), Ready);
    assert_eq!(judge(json!({"lastScheduleTime": later, "active": [{}]})), Ready);
    assert!(!judge(json!({"lastScheduleTime": later, "lastSuccessfulTime": earlier})).is_usable());
}

#[test]
fn a_pod_serves_or_runs_to_completion() {
    let judge =
        |policy: &str, status| derive(&object("v1/Pod", json!({"restartPolicy": policy}), status, &["Ready=True"]));
    assert_eq!(judge("Always", json!({"phase": "Running"})), Ready);
    assert_eq!(judge("Never", json!({"phase": "Running"})), NotReady("the Pod has not completed".into()));
    assert_eq!(judge("Never", json!({"phase": "Succeeded"})), Ready);
    assert_eq!(judge("Never", json!({"phase": "Failed"})), Failed("its phase is Failed".into()));
    let pulling =
        json!({"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]});
    assert_eq!(judge("Always", pulling), NotReady("a container is waiting (ErrImagePull)".into()));
}

#[test]
fn load_balancers_need_an_address() {
    let address = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    for kind in ["v1/Service", "networking.k8s.io/v1/Ingress"] {
        assert!(!derive(&object(kind, json!({"type": "LoadBalancer"}), json!({}), &[])).is_usable());
        assert_eq!(derive(&object(kind, json!({"type": "LoadBalancer"}), address.clone(), &[])), Ready);
    }
    assert_eq!(derive(&with("v1/Service", &[])), Ready);
}

#[test]
fn other_built_in_kinds_follow_their_status() {
    let claim = |phase: &str| derive(&object("v1/PersistentVolumeClaim", json!({}), json!({"phase": phase}), &[]));
    assert_eq!((claim("Bound"), claim("Lost")), (Ready, Failed("its phase is Lost".into())));
    let definition = |conditions| derive(&with("apiextensions.k8s.io/v1/CustomResourceDefinition", conditions));
    assert_eq!(definition(&["NamesAccepted=True", "Established=True"]), Ready);
    assert_eq!(definition(&["NamesAccepted=False"]), Failed("NamesAccepted is False".into()));
    assert_eq!(all_true(&with("v1/Node", &["DiskPressure=False", "Ready=True"])), Ready);
    let autoscaler = |conditions| derive(&with("autoscaling/v2/HorizontalPodAutoscaler", conditions));
    assert_eq!(autoscaler(&["ScalingActive=False:ScalingDisabled"]), Ready);
    assert!(!autoscaler(&["AbleToScale=True", "ScalingActive=False:FailedGetResourceMetric"]).is_usable());
}

#[test]
fn plain_data_is_ready_until_it_is_deleted() {
    let mut role = with("rbac.authorization.k8s.io/v1/Role", &[]);
    assert_eq!(of_builtin(&role), Some(Ready));
    role["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(of_builtin(&role), Some(NotReady("it is being deleted".into())));
}

#[test]
fn a_kind_that_is_ready_by_existing_still_catches_up_with_an_edit() {
    let budget = object("policy/v1/PodDisruptionBudget", json!({}), json!({"observedGeneration": 1}), &[]);
    assert_eq!(derive(&budget), CatchingUp(OLD.into()));
}

#[test]
fn a_daemon_set_that_does_not_say_how_many_pods_it_wants_is_not_ready() {
    assert!(!derive(&object("apps/v1/DaemonSet", json!({}), json!({"observedGeneration": 2}), &[])).is_usable());
}

#[test]
fn a_custom_kind_with_a_familiar_name_follows_its_ready_condition() {
    let service = |conditions| with("example.org/v1/Service", conditions);
    assert_eq!(of_builtin(&service(&[])), None);
    assert_eq!(derive(&service(&[])), NotReady("it has no Ready condition".into()));
    assert_eq!(derive(&service(&["Ready=True"])), Ready);
    assert_eq!(derive(&service(&["Ready=False:Creating"])), NotReady("Ready is False (Creating)".into()));
    assert_eq!(derive(&service(&["Ready=True", "Reconciling=True"])), CatchingUp("Reconciling is True".into()));
    assert_eq!(derive(&service(&["Ready=False", "Stalled=True:Invalid"])), Failed("Stalled is True (Invalid)".into()));
}

#[test]
fn a_verdict_on_an_older_generation_is_catching_up() {
    let mut widget = with("example.org/v1/Widget", &["Ready=True"]);
    widget["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert_eq!((derive(&widget), all_true(&widget)), (CatchingUp(OLD.into()), CatchingUp(OLD.into())));
}

#[test]
fn all_true_knows_which_conditions_are_bad_news() {
    let judge = |conditions| all_true(&with("example.org/v1/Widget", conditions));
    assert_eq!(judge(&["Synced=True", "UpToDate=False", "Stalled=False", "Failed=False"]), Ready);
    assert_eq!(judge(&["Ready=True", "Synced=Unknown"]), NotReady("Synced is Unknown".into()));
    assert_eq!(judge(&["Failed=True"]), Failed("Failed is True".into()));
    assert_eq!(judge(&["Ready=True", "Degraded=True"]), NotReady("Degraded is True".into()));
    assert!(!judge(&[]).is_usable() && !judge(&["Reconciling=True"]).is_usable());
}

#[test]
fn malformed_objects_are_not_ready() {
    let workload = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": [], "status": "fine"});
    for object in [json!(null), json!([1]), json!({"status": {"conditions": [7]}}), workload] {
        assert!(!derive(&object).is_usable() && !all_true(&object).is_usable(), "{object}");
    }
}
