//! The control plane under `plumb up`, which is also the one under these tests.

use std::process::Command;

use crate::prelude::*;

#[test]
fn a_service_accounts_token_works_and_rbac_limits_it() {
    let w = world();
    let account = w.until(&w.here(object("v1", "ServiceAccount", "default")), "created", |_| true);
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let token = w.post_path(&format!("{}/token", w.path(&account)), &request).unwrap()["status"]["token"].take();
    let mut config: Value = serde_json::from_slice(&std::fs::read(w.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token});
    let scratch = Scratch::default();
    let kubeconfig = scratch.write("kubeconfig", config.to_string());
    let list = || {
        let mut kubectl = Command::new(binaries().kubectl().expect("PLUMB_K8S_BIN must hold kubectl too"));
        let path = format!("/api/v1/namespaces/{}/configmaps", w.id);
        kubectl.env_clear().env("KUBECONFIG", &kubeconfig).args(["get", "--raw", &path]).output().unwrap()
    };
    let refusal = String::from_utf8(list().stderr).unwrap();
    assert!(refusal.contains("Forbidden") && refusal.contains("system:serviceaccount"), "{refusal}");

    // The role `view` has rules only if the aggregation controller runs.
    w.create(&w.here(object("rbac.authorization.k8s.io/v1", "RoleBinding", "view")).with(json!({
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": w.id}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    })));
    until("the binding takes effect", || list().status.success());
}

#[test]
fn quotas_are_enforced_and_a_deleted_namespace_goes() {
    let w = world();
    let quota = w.here(object("v1", "ResourceQuota", "none")).with(json!({"spec": {"hard": {"secrets": "0"}}}));
    w.until(&w.create(&quota), "counted", |quota| quota["status"]["used"]["secrets"] == "0");
    let create = || w.try_create(&w.here(secret("").with(json!({"metadata": {"generateName": "s-"}}))));
    until("the quota refuses", || create().is_err_and(|refusal| refusal.message.contains("exceeded quota")));

    let namespace = object("v1", "Namespace", &w.id);
    w.delete(&namespace);
    w.gone(&namespace);
}
