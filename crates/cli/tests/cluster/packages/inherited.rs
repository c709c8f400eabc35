//! Revisions and Deployments as Crossplane, or an earlier Plumbline, left them.

use super::*;

/// Waits until an engine that has just started has dealt with all that it found.
#[track_caller]
fn has_looked_at_providers(shop: &Shop) {
    let controller = r#"controller="packages/providerrevision.pkg.crossplane.io""#;
    until("it has had a pass", || shop.engine().metric("controller_runtime_reconcile_total", &[controller]) > 0.0);
    shop.settle();
}

#[test]
fn a_revision_that_is_named_by_generation_stays_until_its_tag_moves() {
    let shop = Shop::private(&[]);
    let pushed = shop.push("platform:v1", &shop.configuration("App", "one", json!({})));
    let package = object(PKG, "Configuration", &shop.name("platform"));
    let name = plumb_xpkg::name_by_generation(package.name(), &pushed.digest.parse().unwrap(), 7);
    shop.engine().restart_after(|| {
        shop.install("Configuration", "platform", &pushed, json!({}));
        shop.create(&revision_of(&package, &name).with(json!({
            "metadata": {"labels": {"pkg.crossplane.io/package": package.name()}},
            "spec": {"image": pushed.reference, "desiredState": "Active", "revision": 7},
        })));
    });
    shop.healthy(&package);
    assert_eq!(shop.word("App"), "one");

    shop.healthy(&shop.edit(&package, json!({"packagePullPolicy": "Always"})));
    let history = shop.history_of(&package);
    assert_eq!(Vec::from_iter(history.iter().map(Object::name)), [name.as_str()]);
    assert_eq!(history[0]["status"]["digest"], pushed.digest);

    let moved = shop.push("platform:v1", &shop.configuration("App", "moved", json!({})));
    shop.engine().restart_after(|| ());
    until("the tag is followed", || shop.active(&package) == [revision_name(&package, &moved)]);
    shop.uninstall(&[&package]);
}

#[test]
fn a_pod_that_runs_a_tag_with_no_active_kind_is_not_restarted_and_still_follows_its_runtime_config() {
    let shop = Shop::private(&[]);
    let documents = [meta("Provider", json!({"capabilities": ["safe-start"]})), part_crd(&shop.group, "Gadget")];
    let pushed = shop.push("gadgets:v1", &documents);
    let configure = |container: Value| {
        let pod = json!({"spec": {"containers": [container.with(json!({"name": "package-runtime"}))]}});
        let spec = json!({"deploymentTemplate": {"spec": {"selector": {}, "template": pod}}});
        shop.apply(
            &object("pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", &shop.id).with(json!({"spec": spec})),
        );
    };
    configure(json!({}));
    let provider = shop.install("Provider", "gadgets", &pushed, json!({"runtimeConfigRef": {"name": shop.id}}));
    let deployment = deployment_of(&provider, &pushed);

    // A rollback of Plumbline, and another upgrade, leave both.
    for managers in [&["pkg.crossplane.io/runtime"][..], &["crossplane"], &["pkg.crossplane.io/runtime", "crossplane"]]
    {
        configure(json!({"args": ["--debug"]}));
        let mut ours = shop.until(&deployment, "configured", |it| container(it)["args"].is_array());
        ours["spec"]["replicas"] = 1.into();
        ours["spec"]["template"]["spec"]["containers"][0]["image"] = pushed.reference.as_str().into();
        let metadata = json!({"ownerReferences": ours["metadata"]["ownerReferences"]});
        let theirs = deployment.clone().with(json!({"metadata": metadata, "spec": ours["spec"]}));
        shop.engine().restart_after(|| {
            shop.delete(&deployment);
            shop.gone(&deployment);
            for manager in managers {
                shop.apply_as(manager, &theirs);
            }
        });
        let running = shop.report_on(&deployment, true);
        has_looked_at_providers(&shop);
        shop.until(&provider, "running", |it| it.reason(HEALTHY) == "HealthyPackageRevision");
        let now = shop.get(&deployment);
        assert_eq!((now.generation(), &now["spec"]), (1, &theirs["spec"]), "{managers:?}");
        assert_eq!(now.uid(), running.uid());

        configure(json!({}));
        let edited = shop.until(&deployment, "without the arguments", |it| container(it)["args"].is_null());
        assert_eq!(container(&edited)["image"], pushed.reference);
    }
    shop.uninstall(&[&provider]);
}
