//! A function that runs as pods, behind its headless Service.

use crate::load::Fleet;
use crate::prelude::*;

fn runtime_config(site: &Site, replicas: usize) -> Value {
    let probe = json!({"tcpSocket": {"port": "grpc"}, "periodSeconds": 1});
    let pod = json!({"spec": {"containers": [{"name": "package-runtime", "readinessProbe": probe}]}});
    let template = json!({"spec": {"replicas": replicas, "selector": {}, "template": pod}});
    let config = object("pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", &site.id);
    config.with(json!({"spec": {"deploymentTemplate": template}}))
}

/// Waits until the function has two pods and its Service names both, and returns them.
#[track_caller]
fn both_replicas(site: &Site, function: &Value) -> [Value; 2] {
    let pods = site.ready_pods(&deployment_of(function), 2);
    site.until(&Release::handle("v1", "Endpoints", function.name()), "naming both pods", |endpoints| {
        let addresses = endpoints["subsets"][0]["addresses"].to_string();
        pods.iter().all(|pod| addresses.contains(pod.uid()))
    });
    pods.try_into().unwrap()
}

#[track_caller]
fn await_call(site: &Site, pod: &Value) {
    until(&format!("{} is called", pod.name()), || site.log(pod).contains("composing"));
}

#[test]
#[ignore = "`make e2e` runs it"]
fn two_replicas_share_the_calls_and_only_the_loss_of_both_is_noticed() {
    let site = Site::shared(PLUMB);
    let pushed = site.push_package(&format!("{}:v1", site.id), "Function", &[], &["function"]);
    site.apply(&runtime_config(&site, 2));
    let spec = json!({"package": pushed.reference, "runtimeConfigRef": {"name": site.id}});
    let function = healthy(&site, &site.create(&object(PKG, "Function", &site.id).with(json!({"spec": spec}))));
    let [first, second] = both_replicas(&site, &function);
    let platform = Platform::of_function(&site, function.name());
    let fleet = Fleet::start(&site, &platform);

    fleet.edit_during(|| {
        await_call(&site, &first);
        await_call(&site, &second);

        Container::of(&first).kill();
        fleet.await_progress();
        restarted(&site, &first);
        both_replicas(&site, &function);

        // Its successor has another address.
        site.delete(&second);
        site.gone(&second);
        await_call(&site, &first);
        both_replicas(&site, &function);
    });
    fleet.assert_stayed_true("Synced");

    site.apply(&runtime_config(&site, 0));
    site.ready_pods(&deployment_of(&function), 0);
    site.until(&function, "unhealthy", |function| function.fails("Healthy"));
    let app = platform.apply("late", json!({"text": "while no replica runs"}));
    site.until(&app, "naming the function", |app| app.fails("Synced") && app.message("Synced").contains(&site.id));
    site.apply(&runtime_config(&site, 2));
    platform.ready(&app);
    fleet.assert_stayed_true("Ready");
}
