//! Composed Deployments and Jobs, whose statuses come from Kubernetes' own controllers and real pods.

use plumb_testkit::node::pod::SERVING_PORT;

use crate::prelude::*;

/// A Deployment whose pod runs the pods' program, and is ready while it serves.
fn server(site: &Site, name: &str, container: Value) -> Value {
    let probe = json!({"tcpSocket": {"port": SERVING_PORT}, "periodSeconds": 1});
    let usual = json!({"name": "main", "image": site.pod_image(), "args": ["serve"], "readinessProbe": probe});
    let labels = json!({"server": name});
    site.here(object("apps/v1", "Deployment", name)).with(json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [usual.with(container)]}},
    }}))
}

/// A Job whose one pod runs the pods' program.
fn job(site: &Site, name: &str, arguments: &[&str]) -> Value {
    let container = json!({"name": "main", "image": site.pod_image(), "args": arguments});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    site.here(object("batch/v1", "Job", name)).with(json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}))
}

/// Waits for a pod of a workload whose container runs and is not ready, or has no probe.
#[track_caller]
fn waiting_pod(site: &Site, workload: &Value) -> Value {
    let is_waiting = |pod: &Value| {
        let is_serving = workload["kind"] == "Deployment" && container_status(pod)["ready"] == true;
        pod["status"]["phase"] == "Running" && !is_serving && !pod.is_deleting()
    };
    eventually(&format!("{} has a new pod", workload.name()), || site.pods(workload).into_iter().find(is_waiting))
}

#[test]
#[ignore = "`make e2e` runs it"]
fn ready_follows_a_deployment_through_a_good_rollout_a_bad_one_and_a_revert() {
    let site = Site::shared(PLUMB);
    let platform = Platform::of_manifests(&site);
    let release = |version: &str| {
        server(&site, "web", json!({"args": ["gated", "serve"], "env": [{"name": "VERSION", "value": version}]}))
    };
    let apply = |web: &Value| platform.apply("app", json!({"extra": {"web": web}}));
    let is_held_back =
        |app: &Value| app.fails("UpToDate") && app.message("UpToDate").contains("web") && !app.holds("Ready");

    let app = apply(&release("1"));
    let first = waiting_pod(&site, &release("1"));
    site.until(&app, "waiting for its pod", is_held_back);
    site.open_gate(&first);
    let app = platform.ready(&app);

    // The old pod serves until the new one is ready, so the composite is usable but behind.
    apply(&release("2"));
    let second = waiting_pod(&site, &release("2"));
    site.until(&app, "waiting for the rollout", is_held_back);
    consistently("Ready is not about the edit", || !site.get(&app).holds("Ready"));
    site.open_gate(&second);
    platform.ready(&app);
    assert!(site.find(&first).is_none_or(|pod| pod.is_deleting()));

    apply(&server(&site, "web", json!({"image": format!("{}-mistyped", site.pod_image())})));
    let cannot_pull = |pod: &Value| container_status(pod)["state"]["waiting"]["reason"].to_string().contains("Image");
    until("a pod cannot pull its image", || site.pods(&release("2")).iter().any(cannot_pull));
    site.until(&app, "waiting for the rollout", is_held_back);

    platform.ready(&apply(&release("2")));
    assert_eq!(site.ready_pods(&release("2"), 1)[0].uid(), second.uid());
    platform.assert_stayed_true(&app, "Ready");

    // Its successor waits at its gate, so nothing serves.
    site.delete(&second);
    site.until(&app, "not Ready", |app| app.fails("Ready"));
    platform.remove(&app);
    site.gone(&release("2"));
}

#[test]
#[ignore = "`make e2e` runs it"]
fn a_deployment_waits_for_its_job_which_runs_once_though_its_ttl_removes_it() {
    let site = Site::shared(PLUMB);
    site.allow("batch", &["jobs"]);
    let platform = Platform::of_manifests(&site);
    let migration =
        job(&site, "migrate", &["gated", "exit", "0"]).with(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let web = server(&site, "web", json!({}));
    let web = web.with(json!({"metadata": {"annotations": {"plumbline.dev/depends-on": "migrate"}}}));
    let spec = json!({"extra": {"migrate": migration, "web": web}});

    let app = platform.apply("app", spec.clone());
    let pod = waiting_pod(&site, &migration);
    consistently("the Deployment waits", || site.find(&web).is_none());
    site.open_gate(&pod);
    platform.ready(&app);
    site.gone(&migration);

    platform.ready(&platform.apply("app", spec.with(json!({"text": "an edit that is not about the Job"}))));
    consistently("the Job stays away", || site.find(&migration).is_none());
    platform.remove(&app);
}

#[test]
#[ignore = "`make e2e` runs it"]
fn an_object_is_ready_once_its_job_has_succeeded_and_stalls_when_that_fails() {
    let site = Site::shared(PLUMB);
    let package = format!("{}/crossplane-contrib/provider-kubernetes:v1.2.1", site.registry().host());
    site.create(&object(PKG, "Provider", "provider-kubernetes").with(json!({"spec": {"package": package}})));
    let config = object("kubernetes.m.crossplane.io/v1alpha1", "ClusterProviderConfig", "default");
    site.create(&config.with(json!({"spec": {"credentials": {"source": "InjectedIdentity"}}})));
    site.create(&site.here(object("rbac.authorization.k8s.io/v1", "RoleBinding", "provider")).with(json!({
        "roleRef": {"kind": "ClusterRole", "name": "edit"},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "provider-kubernetes"}],
    })));
    let wrap = |job: &Value| {
        let spec = json!({"readiness": {"policy": "DeriveFromObject"}, "forProvider": {"manifest": job}});
        let wrapper = site.here(object("kubernetes.m.crossplane.io/v1alpha1", "Object", job.name()));
        site.create(&wrapper.with(json!({"spec": spec})))
    };
    let jobs = [job(&site, "good", &["gated", "exit", "0"]), job(&site, "bad", &["exit", "3"])];
    let [good, bad] = jobs.each_ref().map(wrap);

    let pod = waiting_pod(&site, &jobs[0]);
    site.until(&good, "waiting for its Job", |good| good.fails("Ready"));
    site.open_gate(&pod);
    site.until(&good, "Ready", |good| good.holds("Ready"));
    let stalled = site.until(&bad, "Stalled", |bad| bad.holds("Stalled"));
    assert!(stalled.fails("Ready") && stalled.message("Stalled").contains("BackoffLimitExceeded"), "{stalled:#}");

    for (wrapper, job) in [good, bad].iter().zip(&jobs) {
        site.delete(wrapper);
        site.gone(wrapper);
        assert_eq!(site.find(job), None);
    }
    site.gone(&pod);
}

#[test]
#[ignore = "`make e2e` runs it"]
fn why_names_each_pod_and_what_the_kubelet_or_the_scheduler_has_against_it() {
    let site = Site::shared(PLUMB);
    let platform = Platform::of_manifests(&site);
    let mistyped = format!("{}-mistyped", site.pod_image());
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "punched-cards"}}}}});
    let faults = [
        (server(&site, "typo", json!({"image": mistyped})), format!("cannot pull {mistyped}")),
        (server(&site, "crash", json!({"args": ["exit", "3"]})), "keeps ending with exit code 3".into()),
        (server(&site, "homeless", json!({})).with(nowhere), "Unschedulable".into()),
        (
            server(&site, "secretless", json!({"envFrom": [{"secretRef": {"name": "lost"}}]})),
            r#""lost" not found"#.into(),
        ),
        (server(&site, "deaf", json!({"args": ["idle"]})), "fails its readiness probe".into()),
    ];
    let children = Value::from_iter(faults.iter().map(|(server, _)| (server.name(), server.clone())));
    let app = platform.apply("app", json!({"extra": children}));

    let kind = format!("apps.{}", site.group);
    for (server, cause) in &faults {
        let pod = eventually("it has a pod", || site.pods(server).pop());
        until(&format!("why says of {} {cause:?}", pod.name()), || {
            let (_, said) = site.plumb(&["why", &kind, "app", "--namespace", &site.id, "--output=wide"]);
            said.split("\n\n").any(|part| part.starts_with(&format!("Pod/{}", pod.name())) && part.contains(cause))
        });
    }
    platform.remove(&app);
}
