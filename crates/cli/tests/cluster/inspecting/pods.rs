//! From a workload down to its pods. No kubelet runs here, so the tests write what a real one was seen to write.

use super::*;

const IMAGE: &str = "registry.invalid/app:v9";

/// A workload with one replica, of which its controller reports that it is not available.
fn workload(f: &Foreign, kind: &str, name: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "app", "image": IMAGE}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    // Added later, the annotation would raise a Deployment's generation.
    let metadata = json!({"annotations": {"crossplane.io/composition-resource-name": name}});
    let manifest = f.manifest(kind, name).with(json!({"apiVersion": "apps/v1", "metadata": metadata, "spec": spec}));
    let unavailable = json!([{"type": "Available", "status": "False", "reason": "MinimumReplicasUnavailable"}]);
    let (manifest, status) = match kind {
        "Deployment" => (manifest, json!({"replicas": 1, "updatedReplicas": 1, "conditions": unavailable})),
        "StatefulSet" => (manifest, json!({"replicas": 1, "updatedReplicas": 1})),
        "DaemonSet" => (manifest, json!({"desiredNumberScheduled": 1, "updatedNumberScheduled": 1})),
        _ => {
            let spec = json!({"manualSelector": true, "template": {"spec": {"restartPolicy": "Never"}}});
            return f.create(&manifest.with(json!({"apiVersion": "batch/v1", "spec": spec})));
        }
    };
    f.set_status(&f.create(&manifest), status.with(json!({"observedGeneration": 1})))
}

/// A pod with these labels, whose container is not ready and has this status.
fn pod(f: &Foreign, name: &str, labels: Value, container: Value) -> Value {
    let spec = json!({"containers": [{"name": "app", "image": IMAGE, "readinessProbe": {"tcpSocket": {"port": 80}}}]});
    let manifest = f.manifest("Pod", name).with(json!({"metadata": {"labels": labels}, "spec": spec}));
    report(f, &eventually("the pod has an account", || f.try_create(&manifest).ok()), container)
}

fn report(f: &Foreign, pod: &Value, container: Value) -> Value {
    let container = json!({"name": "app", "image": IMAGE, "imageID": "", "ready": false}).with(container);
    f.set_status(pod, json!({"phase": "Pending", "containerStatuses": [container]}))
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn crashing(code: i64, last_words: &str) -> Value {
    let last_run = json!({"terminated": {"exitCode": code, "reason": "Error", "message": last_words}});
    waiting("CrashLoopBackOff", "back-off 40s restarting failed container=app").with(json!({"lastState": last_run}))
}

#[test]
fn why_and_trace_name_the_pod_and_its_cause_under_every_kind_of_workload() {
    let f = Foreign::default();
    let kinds = [("Deployment", "web"), ("StatefulSet", "db"), ("DaemonSet", "agent"), ("Job", "migrate")];
    let mut children = Vec::from(kinds.map(|(kind, name)| workload(&f, kind, name)));
    let of = |name: &str, container| pod(&f, &format!("{name}-0"), json!({"app": name}), container);
    of("web", waiting("ErrImagePull", "not found"));
    f.warn(&of("db", waiting("ContainerCreating", "")), "FailedMount", r#"secret "tls" not found"#);
    of("migrate", crashing(3, UNRULY));
    of("stranger", crashing(99, ""));
    f.warn(&children[2], "FailedCreate", "exceeded quota: pods");

    let target = workload(&f, "Deployment", "api");
    let probed = of("api", json!({"started": true, "state": {"running": {}}}));
    f.warn(&probed, "Unhealthy", "Readiness probe failed: connection refused");
    let wrapper = f.add("Object", "api", &[Foreign::READY[0], "Ready=False Unavailable"]);
    children.push(f.set_status(&wrapper, wrapper["status"].clone().with(json!({"atProvider": {"manifest": target}}))));
    f.composite("App", "app", "agent, api, db, migrate, web", &children);

    let causes = [
        "ErrImagePull: container app cannot pull registry.invalid/app:v9: not found",
        r#"FailedMount: it lacks a volume: secret "tls" not found"#,
        "FailedCreate: its pods are refused: exceeded quota: pods",
        "CrashLoopBackOff: container app keeps ending with exit code 3: <img src=x",
        "ProbeFailing: container app fails its readiness probe: connection refused",
    ];
    for command in ["why app app", "why", "trace app app -o wide"] {
        let said = plumb(&f, command);
        assert_has(&said, &causes);
        assert!(!["stranger", "may only need time", "\x1b"].iter().any(|it| said.contains(it)), "{said}");
    }
    let steps =
        ["App/app → Object/api → Deployment/api → Pod/api-0", "kubectl logs pod/migrate-0 -n ns --container=app"];
    assert_has(&plumb(&f, "why app app"), &steps);
    assert_eq!(f.writes().len(), 0);
}

#[test]
fn a_user_who_may_not_list_pods_is_told_so() {
    let f = Foreign::default();
    f.composite("App", "app", "web", &[workload(&f, "Deployment", "web")]);
    admit_reader(&f, &["get"]);
    let role = f.manifest("Role", "reader").with(json!({"apiVersion": "rbac.authorization.k8s.io/v1"}));
    let rule = json!({"apiGroups": ["platform.example.org", "apps"], "resources": ["*"], "verbs": ["get"]});
    f.patch(&role, json!({"rules": [rule]}));
    let deployments = json!({"namespace": f.id, "group": "apps", "resource": "deployments", "verb": "get"});
    until("the role is in force", || f.may("reader", deployments.clone()));

    let refusal = "0 of 1 pods are available; you may not list its pods";
    assert_has(&success(as_reader(&f, "why app app")), &[refusal, "kubectl auth can-i list pods -n"]);
    assert_has(&success(as_reader(&f, "trace app app")), &[refusal]);
}

#[test]
fn the_page_follows_a_pod_although_its_workload_does_not_change() {
    let f = Foreign::default();
    f.composite("App", "app", "web", &[workload(&f, "Deployment", "web")]);
    let mut ui = Running::start(here(&f, "ui app/app"));
    let browser = Browser::at(&ui.address());
    browser.sees(".card", "Deployment web is pending");

    let pod = pod(&f, "web-0", json!({"app": "web"}), waiting("ContainerCreating", ""));
    browser.sees(".card", "Pod web-0 is pending");
    f.warn(&pod, "FailedMount", r#"secret "tls" not found"#);
    browser.sees(".card", r#"it lacks a volume: secret "tls" not found"#);
    report(&f, &pod, crashing(3, UNRULY));
    browser.sees(".card", "exit code 3: <img src=x onerror=alert(1)>");
    assert_eq!(browser.texts(".box.path strong, .box.cause strong"), ["app", "web", "web-0"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    assert_eq!(browser.errors(), [""; 0]);
}
