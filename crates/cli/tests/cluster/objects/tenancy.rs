//! Being built in widens nobody's rights.

use super::*;

const ACCOUNT: &str = "system:serviceaccount:crossplane-system:provider-kubernetes";

/// Credentials that a namespaced config may not have, each with the word that allows it. All of them would work.
fn liberties(w: &Objects, scratch: &Scratch) -> [(&'static str, Value); 6] {
    let kubeconfig = std::fs::read_to_string(w.kubeconfig()).unwrap();
    let elsewhere = w.create(&object("v1", "Namespace", &format!("{}-other", w.id)));
    w.create(&secret(&kubeconfig).with(json!({"metadata": {"name": "theirs", "namespace": elsewhere.name()}})));
    let account = w.create(&w.here(object("v1", "ServiceAccount", "tenant")));
    w.grant(&format!("system:serviceaccount:{}:tenant", w.id));
    let token =
        w.post_path(&format!("{}/token", w.path(&account)), &json!({"spec": {}})).unwrap()["status"]["token"].take();

    let api_version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": token}});
    let arguments = json!(["-c", r#": > "$0"; echo "$1""#, scratch.join("ran"), answer.to_string()]);
    let exec = json!({"exec": {"apiVersion": api_version, "command": "/bin/sh", "args": arguments, "interactiveMode": "Never"}});
    let token_file = json!({"tokenFile": scratch.write("token", token.as_str().unwrap())});
    [
        (
            "secrets",
            json!({"source": "Secret", "secretRef": {"namespace": elsewhere.name(), "name": "theirs", "key": "value"}}),
        ),
        ("files", json!({"source": "Filesystem", "fs": {"path": scratch.write("kubeconfig", &kubeconfig)}})),
        ("files", w.store("token-file", &with_user(&kubeconfig, token_file))),
        ("exec", w.store("exec", &with_user(&kubeconfig, exec))),
        ("environment", json!({"source": "Environment", "env": {"name": "PLUMB_TEST_UNSET"}})),
        ("identity", json!({"source": "InjectedIdentity"})),
    ]
}

fn wrap_through(w: &Objects, index: usize, credentials: Value) -> Value {
    let name = format!("liberty-{index}");
    w.config(&name, credentials);
    w.wrap(&w.map(&name, "1"), through(&name))
}

/// An Object whose config is an administrator's.
fn wrap_through_cluster_config(w: &Objects, name: &str, credentials: &Value) -> Value {
    let config = object(NAMESPACED, "ClusterProviderConfig", &format!("{}-{name}", w.id));
    w.create(&config.clone().with(json!({"spec": {"credentials": credentials}})));
    w.wrap(&w.map(name, "1"), json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": config.name()}}))
}

/// An Object that copies from a ConfigMap in the namespace that [`liberties`] made.
fn wrap_reaching_out(w: &Objects) -> Value {
    let foreign = w.create(
        &config_map("private").with(json!({"metadata": {"name": "a", "namespace": format!("{}-other", w.id)}})),
    );
    w.wrap(&w.map("copy", "unset"), patching(&foreign, "data.value", "data.value"))
}

#[test]
fn a_tenant_reaches_nothing_outside_its_namespace() {
    let (w, scratch) = (Objects::shared(), Scratch::default());
    for (index, (word, credentials)) in liberties(&w, &scratch).into_iter().enumerate() {
        let refused = w.failing(&wrap_through(&w, index, credentials), &format!("--allow-tenants={word}"));
        assert_eq!(refused.reason("Stalled"), "TenancyViolation");
    }
    assert!(!scratch.join("ran").exists());
    w.failing(&wrap_reaching_out(&w), "--allow-tenants=references");
    let everywhere = json!({"references": [{"dependsOn": {"apiVersion": "v1", "kind": "Namespace", "name": w.id}}]});
    w.failing(&w.wrap(&w.map("wide", "1"), everywhere), "--allow-tenants=references");
    assert!(w.writes().iter().all(|write| write.resource != "configmaps"));
}

#[test]
fn whoever_writes_the_secret_of_a_cluster_config_runs_and_reads_nothing() {
    let (w, scratch) = (Objects::shared(), Scratch::default());
    let [_, _, token_file, exec, ..] = liberties(&w, &scratch);
    for (word, credentials) in [token_file, exec] {
        w.failing(&wrap_through_cluster_config(&w, word, &credentials), "--trust-kubeconfig-secrets");
    }
    assert!(!scratch.join("ran").exists());
}

#[test]
fn an_operator_can_allow_each_liberty() {
    let w = Objects::private(&[
        "--allow-tenants=secrets,files,environment,exec,references,identity",
        "--trust-kubeconfig-secrets",
    ]);
    let scratch = Scratch::default();
    for (index, (word, credentials)) in liberties(&w, &scratch).into_iter().enumerate() {
        if word == "exec" {
            w.remove(&w.ready(&wrap_through_cluster_config(&w, word, &credentials)));
        }
        let object = wrap_through(&w, index, credentials);
        match word {
            "environment" => drop(w.failing(&object, "PLUMB_TEST_UNSET is not set")),
            "identity" => drop(w.failing(&object, ACCOUNT)),
            _ => w.remove(&w.ready(&object)),
        }
    }
    assert!(scratch.join("ran").exists());
    assert_eq!(shown(&w.ready(&wrap_reaching_out(&w)))["data"]["value"], "private");
}

#[test]
fn an_injected_identity_has_only_the_providers_rights_and_polls_what_it_may_not_watch() {
    let w = Objects::shared();
    let object = wrap_through_cluster_config(&w, "target", &json!({"source": "InjectedIdentity"}));
    let target = w.map("target", "1");
    w.failing(&object, &format!("User \"{ACCOUNT}\" cannot get"));
    assert_eq!(w.find(&target), None);

    w.grant(ACCOUNT);
    assert!(w.ready(&object).message("UpToDate").contains("is polled"));
    w.event(&object, "CannotWatch");
    w.annotate(&object, "crossplane.io/poll-interval", "1s");
    for _ in 0..2 {
        w.patch(&target, config_map("edited"));
        w.has_value(&target, "1");
    }
    w.remove(&object);
}

#[test]
fn references_are_read_with_the_providers_rights_and_not_plumblines() {
    let w = Objects::shared();
    let source = w.create(&w.here(widget(1).named("source")));
    let object = w.wrap_as(CLUSTER_WIDE, &w.map("target", "1"), patching(&source, "metadata.uid", "data.value"));
    w.failing(&object, ACCOUNT);
    w.grant(ACCOUNT);
    assert_eq!(shown(&w.ready(&object))["data"]["value"], source.uid());
}
