//! The image, and the chart's pods as a kubelet runs them.

use plumb_testkit::node::{FUNCTIONS, TAGS};

use crate::prelude::*;

#[test]
#[ignore = "`make e2e` runs it"]
fn the_image_alone_runs_plumb_as_a_user_without_rights() {
    let site = Site::shared(PLUMB);
    let image = format!("{}/plumbline:{}", site.registry().host(), TAGS[0]);
    let run = |name: &str, container: Value| {
        // The kubelet refuses to start it unless the image names such a user, and by number.
        let usual = json!({"name": "main", "image": image, "securityContext": {"runAsNonRoot": true}});
        let spec = json!({"restartPolicy": "Never", "containers": [usual.with(container)]});
        let pod = site.create(&site.here(object("v1", "Pod", name)).with(json!({"spec": spec})));
        site.log(&site.until(&pod, "at its end", |pod| container_status(pod)["state"]["terminated"].is_object()))
    };
    assert_eq!(run("version", json!({"args": ["--version"]})), concat!("plumb ", env!("CARGO_PKG_VERSION"), "\n"));

    // With no arguments it runs the controllers, and finds the cluster by itself.
    let log = run("controllers", json!({}));
    assert!(log.contains(&format!("system:serviceaccount:{}:default", site.id)) && log.contains("forbidden"), "{log}");
}

#[test]
#[ignore = "`make e2e` runs it"]
fn every_pod_runs_without_privileges_and_tells_whether_it_leads() {
    let site = Site::shared(PLUMB);
    for (name, replicas) in DEPLOYMENTS {
        let pods = site.ready_pods(&deployment(name), replicas);
        for container in pods.iter().map(Container::of) {
            let rights = ["Uid", "Gid", "CapBnd", "NoNewPrivs", "Seccomp"].map(|field| container.status(field));
            assert_eq!(rights, ["65532", "65532", "0000000000000000", "1", "2"], "of {name}");
            assert!(container.has_read_only_root(), "of {name}");
        }
        let leads = |pod: &&Value| {
            let metrics = site.metrics(pod);
            metrics.lines().any(|line| line.starts_with("leader_election_master_status") && line.ends_with(" 1"))
        };
        until(&format!("one pod of {name} leads"), || pods.iter().filter(leads).count() == 1);
    }
}

#[test]
#[ignore = "`make e2e` runs it"]
fn a_shard_calls_a_function_that_the_values_install_and_so_does_plan() {
    let site = Site::shared(PLUMB);
    let platform = Platform::of_function(&site, FUNCTIONS[0]);
    site.patch(&platform.xrd, json!({"metadata": {"labels": {"plumbline.dev/shard": "data"}}}));
    site.until(&platform.xrd, "served by the shard", |xrd| xrd.message("Established").contains("data"));
    platform.ready(&platform.apply("app", json!({"text": "before"})));

    // From outside the cluster, the only way to the function is a port that the kubelet forwards.
    let files = plumb_testkit::Scratch::default();
    let file = files.write("app.yaml", platform.manifest("app", json!({"text": "after"})).to_string());
    let (status, plan) = site.plumb(&["plan", "--filename", file.to_str().unwrap()]);
    assert!(status == Some(2) && plan.contains(r#"data.value: "before" -> "after""#), "{plan}");
}

#[test]
#[ignore = "`make e2e` runs it"]
fn a_pod_that_hangs_fails_its_probes_and_is_restarted() {
    let site = Site::exclusive(PLUMB);
    let pods = site.ready_pods(&deployment("plumbline"), 2);
    let leader = eventually("a replica leads", || leader(&site));
    let pod = pods.iter().find(|pod| pod.name() == leader).unwrap();
    let platform = Platform::of_function(&site, FUNCTIONS[0]);

    let container = Container::of(pod);
    container.freeze();
    site.until(pod, "unready", |pod| pod.condition("Ready")["status"] == "False");
    platform.ready(&platform.apply("app", json!({"text": "composed by the standby"})));
    let is_verdict = |event: &Value| {
        event["involvedObject"]["uid"] == pod.uid() && event["message"].to_string().contains("failed liveness probe")
    };
    until("the kubelet gives up on it", || site.list(&Release::handle("v1", "Event", "")).iter().any(is_verdict));
    // This only spares the test the grace period, at whose end the kubelet would kill it.
    container.thaw();
    restarted(&site, pod);
}
