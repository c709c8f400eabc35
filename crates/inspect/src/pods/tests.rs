//! Statuses and events have the shapes that Kubernetes 1.34 gave them with containerd. Those of a lack of memory, an
//! eviction and a lost node follow the API's documentation.

use serde_json::json;

use super::*;
use crate::testing::{THEN, composing, object, ready, surveyed_tree, tree, unready};
use crate::{Cause, Diagnosis, is_stalled};

const LATER: &str = "2026-01-01T00:00:05Z";
const MUCH_LATER: &str = "2026-01-01T05:00:00Z";
const REFUSED: &str = "dial tcp 10.0.0.12:80: connect: connection refused";
const QUOTA: &str = r#"pods "web-0" is forbidden: exceeded quota: pods, requested: pods=1"#;

fn with(mut object: Value, patch: Value) -> Value {
    plumb_object::merge_patch::apply(&mut object, &patch);
    object
}

/// A workload named `web` that has no available pod.
fn workload(kind: &str, conditions: &[&str]) -> Value {
    with(
        object(kind, "web", conditions),
        json!({
            "metadata": {"uid": "web"},
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
            "status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "desiredNumberScheduled": 1},
        }),
    )
}

fn deployment() -> Value {
    workload("Deployment", &["Available=False MinimumReplicasUnavailable"])
}

/// A pod whose container `app` is not ready, and has this status.
fn pod(name: &str, container: Value) -> Value {
    let spec = json!({"name": "app", "image": "r.example/app:v9", "resources": {"limits": {"memory": "64Mi"}}});
    let status = with(json!({"name": "app", "ready": false, "started": false}), container);
    with(
        object("Pod", name, &["PodScheduled=True", "Ready=False ContainersNotReady"]),
        json!({
            "metadata": {"uid": name, "creationTimestamp": THEN, "annotations": null},
            "spec": {"restartPolicy": "Always", "nodeName": "n1", "containers": [spec]},
            "status": {"phase": "Pending", "containerStatuses": [status]},
        }),
    )
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn ended(code: i64, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": THEN, "finishedAt": LATER}})
}

fn looping(last_run: Value) -> Value {
    with(waiting("CrashLoopBackOff", "back-off 40s restarting failed container=app"), json!({"lastState": last_run}))
}

fn running_with(probe: &str, more: Value) -> Value {
    let status = json!({"started": probe != "startupProbe", "state": {"running": {"startedAt": LATER}}});
    let mut pod = with(pod("p", with(status, more)), json!({"status": {"phase": "Running"}}));
    pod["spec"]["containers"][0][probe] = json!({"httpGet": {"port": 80}});
    pod
}

fn stating(conditions: &[&str]) -> Value {
    let conditions = object("Pod", "p", conditions)["status"]["conditions"].take();
    with(pod("p", json!({})), json!({"status": {"conditions": conditions, "containerStatuses": null}}))
}

fn warning(reason: &str, message: &str) -> Event {
    let about = json!({"fieldPath": "spec.containers{app}"});
    Event::read(
        &json!({"type": "Warning", "reason": reason, "message": message, "lastTimestamp": LATER, "involvedObject": about}),
    )
}

fn causes_in(objects: &[&Value], survey: Survey) -> Vec<Cause> {
    Diagnosis::with_flags(&[surveyed_tree(objects, survey)], "").causes
}

/// The one cause under a composite whose Deployment has this pod.
#[track_caller]
fn cause_of(pod: &Value, warnings: &[Event]) -> Cause {
    let web = deployment();
    let mut survey = Survey::of(&web, vec![pod.clone()]);
    if survey.in_need_of_events(&web).any(|object| object == pod) {
        survey.add_events(pod.uid().into(), Ok(warnings.to_vec()));
    }
    let mut causes = causes_in(&[&composing(unready("App", "app", "web"), [&web]), &web], survey);
    assert_eq!(Vec::from_iter(causes.iter().map(|cause| (cause.path.len(), cause.blocks))), [(3, true)]);
    causes.remove(0)
}

#[track_caller]
fn says(pod: &Value, warnings: &[Event]) -> String {
    let cause = cause_of(pod, warnings);
    format!("{} {}: {}", cause.health.adjective(), cause.reason, cause.message)
}

#[test]
fn a_container_that_cannot_start_says_why() {
    for (reason, detail, words) in [
        ("ErrImagePull", "not found", "cannot pull r.example/app:v9: not found"),
        ("ImagePullBackOff", "", "cannot pull r.example/app:v9"),
        ("CreateContainerConfigError", r#"secret "db" not found"#, r#"cannot be configured: secret "db" not found"#),
        ("RunContainerError", "no such file", "cannot start: no such file"),
        ("AReasonOfTomorrow", "", "cannot start"),
    ] {
        let pod = pod("p", waiting(reason, detail));
        assert_eq!(says(&pod, &[]), format!("failing {reason}: container app {words}"));
        assert!(!State::of(&pod, None).needs_events());
    }
}

#[test]
fn a_crash_loop_gives_its_exit_code_in_each_of_its_phases() {
    let last_run = with(ended(3, "Error"), json!({"terminated": {"message": "starting\nno database\n"}}));
    let between_crashes = running_with("readinessProbe", json!({"lastState": last_run}));
    let just_crashed = pod("p", json!({"state": last_run, "lastState": last_run}));
    for (pod, flag) in [(pod("p", looping(last_run)), ""), (just_crashed, ""), (between_crashes, " --previous")] {
        assert_eq!(
            says(&pod, &[]),
            "failing CrashLoopBackOff: container app keeps ending with exit code 3: no database"
        );
        assert_eq!(
            cause_of(&pod, &[]).advice.command.unwrap(),
            format!("kubectl logs pod/p -n ns --container=app{flag}")
        );
    }
    let after = |code, reason| says(&pod("p", looping(ended(code, reason))), &[]);
    assert!(after(0, "Completed").ends_with("keeps ending with exit code 0"));
    assert!(after(137, "OOMKilled").contains("OOMKilled: container app ran out of memory, at its limit of 64Mi"));
    assert_eq!(after(128, "StartError"), "failing StartError: container app cannot start");
}

#[test]
fn an_init_container_is_named_unless_it_has_succeeded() {
    let with_init = |status: Value, main: Value| {
        let init = json!({"initContainerStatuses": [with(status, json!({"name": "migrate"}))]});
        says(&with(pod("p", main), json!({"status": init})), &[])
    };
    let failed = with_init(looping(ended(7, "Error")), waiting("PodInitializing", ""));
    assert!(failed.ends_with("init container migrate keeps ending with exit code 7"), "{failed}");
    assert!(with_init(json!({"state": ended(0, "Completed")}), waiting("ErrImagePull", "")).contains("container app"));
}

#[test]
fn a_pod_without_a_node_or_behind_a_gate_says_so() {
    let homeless = stating(&["PodScheduled=False Unschedulable 0/1 nodes are available"]);
    assert_eq!(says(&homeless, &[]), "failing Unschedulable: it has no node: 0/1 nodes are available");
    let gates = json!({"spec": {"schedulingGates": [{"name": "a"}], "readinessGates": [{"conditionType": "lb"}]}});
    let gated = with(stating(&["PodScheduled=False SchedulingGated"]), gates.clone());
    assert_eq!(says(&gated, &[]), "pending SchedulingGated: it waits for the scheduling gates a");
    let held = stating(&["ContainersReady=True", "Ready=False"]);
    assert!(says(&with(held.clone(), gates), &[]).ends_with("it waits for the readiness gates lb"));
    assert_eq!(says(&held, &[warning("NodeNotReady", "")]), "failing NodeNotReady: its node n1 is not ready");
}

#[test]
fn a_volume_that_is_missing_shows_in_events_and_only_until_the_pod_has_come_further() {
    let missing = [warning("FailedMount", r#"MountVolume.SetUp failed for volume "tls" : secret "db" not found"#)];
    let mut pod = pod("p", waiting("ContainerCreating", ""));
    assert_eq!(says(&pod, &missing), format!("failing FailedMount: it lacks a volume: {}", missing[0].message));
    pod["status"]["conditions"][0]["type"] = "PodReadyToStartContainers".into();
    assert_eq!(says(&pod, &missing), "pending Unavailable: a container is waiting (ContainerCreating)");
}

#[test]
fn a_probe_that_fails_is_named_with_its_answer() {
    let failed = |probe: &str| [warning("Unhealthy", &format!("{probe} probe failed: {REFUSED}"))];
    let unready = running_with("readinessProbe", json!({}));
    let expected = |probe: &str| format!("failing ProbeFailing: container app fails its {probe}: {REFUSED}");
    assert_eq!(says(&unready, &failed("Readiness")), expected("readiness probe"));
    assert_eq!(says(&running_with("startupProbe", json!({})), &failed("Startup")), expected("startup probe"));
    let killed = pod("p", looping(ended(137, "Error")));
    assert_eq!(says(&killed, &failed("Liveness")), expected("liveness probe, and was stopped with exit code 137"));
    assert!(says(&killed, &[warning("FailedPostStartHook", "")]).contains("its postStart hook"));

    let awaited = "pending ContainersNotReady: container app has not passed its readiness probe";
    let [event] = failed("Readiness");
    assert_eq!(says(&unready, &[Event { container: Some("other".into()), ..event }]), awaited);
    let long_run = with(ended(1, "Error"), json!({"terminated": {"finishedAt": MUCH_LATER}}));
    let restarted = json!({"lastState": long_run, "state": {"running": {"startedAt": MUCH_LATER}}});
    let said = says(&running_with("readinessProbe", restarted), &failed("Readiness"));
    assert_eq!(said, format!("{awaited}, and last ended with exit code 1"));
    assert!(says(&pod("p", looping(ended(3, "Error"))), &failed("Liveness")).ends_with("exit code 3"));
}

#[test]
fn words_in_names_and_messages_decide_nothing() {
    let mut pod = pod("oomkilled-quota", looping(with(ended(1, "Error"), json!({"terminated": {"message": "quota"}}))));
    pod["spec"]["containers"][0]["image"] = "ErrImagePull/credentials".into();
    assert_eq!(cause_of(&pod, &[]).advice.text, "Read the container's log to see why it ends.");
}

#[test]
fn a_failed_pod_is_final_only_once_its_job_has_failed() {
    let failed = with(
        pod("p", json!({"state": ended(4, "Error")})),
        json!({"spec": {"restartPolicy": "Never"}, "status": {"phase": "Failed"}}),
    );
    for (conditions, health) in [(&[][..], Health::Failing), (&["Failed=True BackoffLimitExceeded"], Health::Stalled)] {
        let job = workload("Job", conditions);
        let tree = surveyed_tree(&[&job], Survey::of(&job, vec![failed.clone()]));
        assert_eq!(is_stalled(&tree), health == Health::Stalled);
        let causes = Diagnosis::with_flags(&[tree], "").causes;
        let said = Vec::from_iter(causes.iter().map(|cause| (cause.health, cause.message.as_str())));
        assert_eq!(said, [(health, "container app ended with exit code 4")]);
    }
}

#[test]
fn a_rollout_that_has_given_up_is_not_explained_away_by_a_pod_that_waits() {
    let web = workload("Deployment", &["Available=False", "Progressing=False ProgressDeadlineExceeded"]);
    let kinds_with = |reason| {
        let causes = causes_in(&[&web], Survey::of(&web, vec![pod("p", waiting(reason, ""))]));
        Vec::from_iter(causes.iter().map(|cause| cause.resources[0].r#type.kind.clone()))
    };
    assert_eq!(kinds_with("ContainerCreating"), ["Deployment", "Pod"]);
    assert_eq!(kinds_with("ErrImagePull"), ["Pod"]);
}

#[test]
fn pods_that_are_refused_show_in_a_condition_or_in_events_until_one_is_created() {
    let web = workload("Deployment", &["Available=False", &format!("ReplicaFailure=True FailedCreate {QUOTA}")]);
    assert_eq!(State::of(&web, None).summary(), format!("FailedCreate: its pods are refused: {QUOTA}"));
    for kind in ["StatefulSet", "DaemonSet", "Job"] {
        let web = workload(kind, &[]);
        let reasons_beside = |created: &str| {
            let other =
                with(pod("p", waiting("ErrImagePull", "")), json!({"metadata": {"creationTimestamp": created}}));
            let mut survey = Survey::of(&web, vec![other]);
            assert_eq!(Vec::from_iter(survey.in_need_of_events(&web)), [&web]);
            survey.add_events("web".into(), Ok(vec![warning("FailedCreate", QUOTA)]));
            Vec::from_iter(causes_in(&[&web], survey).into_iter().map(|cause| cause.reason))
        };
        assert_eq!(reasons_beside(THEN), ["FailedCreate", "ErrImagePull"], "{kind}");
        assert_eq!(reasons_beside(MUCH_LATER), ["ErrImagePull"], "{kind}");
    }
}

#[test]
fn few_pods_are_shown_with_every_reason_among_them_and_the_rest_are_counted() {
    let web = deployment();
    let pull = |n: usize| pod(&format!("p{n}"), waiting(["ErrImagePull", "ImagePullBackOff"][n % 2], ""));
    let pods = (0..40).map(pull).chain([pod("z", looping(ended(3, "Error")))]);
    let causes = causes_in(&[&web], Survey::of(&web, pods.collect()));
    assert_eq!(Vec::from_iter(causes.iter().map(|cause| cause.resources.len())), [4, 1]);
    assert!(causes[0].advice.text.ends_with("Deployment/web has 36 more unwell pods."));
}

#[test]
fn pods_that_are_anothers_or_on_their_way_out_are_left_out() {
    let shown = |pods: &[&Value]| {
        let survey = Survey::of(&deployment(), pods.iter().copied().cloned().collect());
        Vec::from_iter(survey.pods.iter().map(|pod| pod.name().to_owned()))
    };
    let of = |kind: &str, name: &str| {
        let owners = json!([{"kind": kind, "name": name, "controller": true}]);
        with(pod(name, waiting("ErrImagePull", "")), json!({"metadata": {"ownerReferences": owners}}))
    };
    let own = of("ReplicaSet", "web-5c9d");
    let evicted = with(pod("evicted", json!({})), json!({"status": {"phase": "Failed", "reason": "Evicted"}}));
    let leaving = with(pod("leaving", json!({})), json!({"metadata": {"deletionTimestamp": THEN}}));
    assert_eq!(
        shown(&[&own, &of("ReplicaSet", "web-api-77f8"), &of("Job", "web-1"), &evicted, &leaving]),
        ["web-5c9d"]
    );
    assert_eq!([shown(&[&evicted]), shown(&[&leaving])], [["evicted"], ["leaving"]]);
}

#[test]
fn a_selector_is_sent_whole_and_none_lists_nothing() {
    let expressions = json!([
        {"key": "a", "operator": "In", "values": ["x", "y"]}, {"key": "b", "operator": "NotIn", "values": ["z"]},
        {"key": "c", "operator": "Exists"}, {"key": "d", "operator": "DoesNotExist"},
    ]);
    let web = with(deployment(), json!({"spec": {"selector": {"matchExpressions": expressions}}}));
    assert_eq!(selector(&web).unwrap(), "app=web,a in (x,y),b notin (z),c,!d");
    assert_eq!(selector(&with(web, json!({"spec": null}))), None);
}

#[test]
fn only_what_is_not_well_is_surveyed() {
    let count = |object: &Value| tree([object]).unsurveyed().count();
    let healthy = with(workload("Deployment", &["Available=True"]), json!({"status": {"availableReplicas": 1}}));
    assert_eq!([&deployment(), &healthy, &unready("App", "app", "web")].map(count), [1, 0, 0]);
    let revision = |state: &str, condition: &str| {
        count(&with(object("ProviderRevision", "r", &[condition]), json!({"spec": {"desiredState": state}})))
    };
    assert_eq!(revision("Active", "RuntimeHealthy=False Unhealthy no pod"), 1);
    assert_eq!(revision("Inactive", "RuntimeHealthy=False Unhealthy no pod"), 0);
    assert_eq!(revision("Active", "RevisionHealthy=False Unhealthy a bad CRD"), 0);
}

#[test]
fn what_was_not_read_is_said_and_never_taken_for_patience() {
    let web = deployment();
    for gap in [Gap::Forbidden("pods"), Gap::Failed("pods", "timeout".into()), Gap::Truncated, Gap::Skipped] {
        let cause = causes_in(&[&web], Survey::lacking(&web, gap.clone())).remove(0);
        assert_eq!(cause.message, format!("0 of 1 pods are available; {}", gap.clause()));
        assert!(!cause.advice.text.contains("may only need time"));
    }
    let remote = with(ready("Object", "o"), json!({"status": {"atProvider": {"manifest": web}}}));
    let causes = Diagnosis::with_flags(&[tree([&remote])], "").causes;
    assert!(causes.iter().any(|cause| cause.advice.text.contains("in its own cluster")), "{causes:?}");
}
