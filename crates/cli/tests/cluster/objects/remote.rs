//! Targets in another cluster.

use super::*;

/// A kubeconfig for a new service account with all rights, and that account.
fn account(other: &OtherCluster, name: &str) -> (String, Value) {
    let account =
        other.create(&object("v1", "ServiceAccount", name).with(json!({"metadata": {"namespace": "default"}})));
    other.create(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name).with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    })));
    let issued = other.post_path(&format!("{}/token", other.path(&account)), &json!({"spec": {}})).unwrap();
    (with_user(&other.kubeconfig(), json!({"token": issued["status"]["token"]})), account)
}

#[test]
fn another_cluster_is_watched_through_a_rotated_secret_and_an_outage() {
    let (w, other) = (Objects::shared(), OtherCluster::start());
    other.create(&object("v1", "Namespace", &w.id));
    let (kubeconfig, first) = account(&other, "first");
    w.config("other", w.store("other", &kubeconfig));
    let target = w.map("target", "1");
    let wrapper = w.ready(&w.wrap(&target, through("other")));
    assert_eq!((other.get(&target).uid(), w.find(&target)), (shown(&wrapper).uid(), None));

    w.store("other", &with_user(&kubeconfig, json!({"token": "expired"})));
    w.failing(&wrapper, "does not accept its credentials");
    other.delete(&first);
    w.store("other", &account(&other, "second").0);
    w.ready(&wrapper);

    let other = other.restart_after(|| {
        assert!(w.failing(&wrapper, "does not answer").states("Ready", "Unknown"));
        w.ready(&w.wrap(&w.map("at-home", "1"), json!({})));
    });
    assert_eq!(shown(&w.ready(&wrapper)).uid(), shown(&wrapper).uid());
    other.patch(&target, config_map("edited"));
    other.until(&target, "repaired", |target| target["data"]["value"] == "1");
    w.remove(&wrapper);
    assert_eq!(other.find(&target), None);
}

#[test]
fn a_move_to_another_cluster_deletes_nothing_there() {
    let (w, other) = (Objects::shared(), OtherCluster::start());
    other.create(&object("v1", "Namespace", &w.id));
    w.config("other", w.store("other", &other.kubeconfig()));
    let first = w.map("first", "1");
    // As an Object of the same name in that cluster would leave it.
    let entry = json!({
        "manager": "provider-kubernetes/first", "operation": "Apply", "apiVersion": "v1",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:value": {}}},
    });
    let theirs = other.patch(&other.create(&first), json!({"metadata": {"managedFields": [entry]}}));

    let wrapper = w.ready(&w.wrap(&first, json!({})));
    w.ready(&w.edit(&wrapper, through("other").with(json!({"forProvider": {"manifest": w.map("second", "1")}}))));
    assert!(w.event(&wrapper, "LeftExternalResource")["message"].to_string().contains("no longer uses"));
    w.remove(&wrapper);
    assert_eq!((other.get(&first), other.find(&w.map("second", ""))), (theirs, None));
}
