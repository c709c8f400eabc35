//! The RBAC manager, which runs beside every test's engine as the chart's account.

use plumb_testkit::chart::{NAMESPACE, Release, user_of};

use crate::prelude::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const FAMILY: &str = "pkg.crossplane.io/provider-family";

fn role(name: &str) -> Value {
    object(RBAC, "ClusterRole", name)
}

fn system_name(revision: &Value) -> String {
    format!("crossplane:provider:{}:system", revision.name())
}

fn controlled_by(owner: &Value) -> Value {
    let (version, kind) = (&owner["apiVersion"], &owner["kind"]);
    let reference = json!({"apiVersion": version, "kind": kind, "name": owner.name(), "uid": owner.uid()});
    json!({"metadata": {"ownerReferences": [reference.with(json!({"controller": true, "blockOwnerDeletion": true}))]}})
}

/// A revision that the package manager leaves alone, with definitions of these names in its package.
fn revision(w: &World, name: &str, publisher: &str, definitions: &[&str]) -> Value {
    let image = format!("registry.invalid/{publisher}/{name}:v1");
    let revision = w.create(&object("pkg.crossplane.io/v1", "ProviderRevision", &format!("{}-{name}", w.id)).with(
        json!({"metadata": {"labels": {FAMILY: w.id}}, "spec": {"image": image, "desiredState": "Active", "revision": 1}}),
    ));
    let content = |name| json!({"apiVersion": "apiextensions.crossplane.io/v1alpha1", "kind": "ManagedResourceDefinition", "name": name});
    w.set_status(&revision, json!({"objectRefs": definitions.iter().map(content).collect::<Value>()}))
}

/// Runs a revision in a namespace, as an account of the revision's name.
fn deploy(w: &World, revision: &Value, namespace: &str) -> Value {
    let (labels, container) = (json!({"app": revision.name()}), json!({"name": "c", "image": "registry.invalid/c"}));
    let pod = json!({"serviceAccountName": revision.name(), "containers": [container]});
    w.create(&object("apps/v1", "Deployment", revision.name()).with(controlled_by(revision)).with(json!({
        "metadata": {"namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })))
}

fn may(w: &World, revision: &Value, verb: &str, definition: &str) -> bool {
    let (resource, group) = definition.split_once('.').unwrap();
    w.may(&user_of(revision.name()), json!({"verb": verb, "group": group, "resource": resource}))
}

/// Events about cluster-wide objects go into `default`.
#[track_caller]
fn is_told(w: &World, about: &Value, words: &str) {
    let path = format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={}", about.uid());
    until(&format!("an event says {words:?}"), || w.get_path(&path).unwrap()["items"].to_string().contains(words));
}

#[test]
fn an_xrd_gets_crossplanes_roles_which_are_put_right_when_edited_and_else_left_alone() {
    let w = world();
    let xrd = w.define(&w.xrd("App"));
    let name = |level: &str| format!("crossplane:composite:{}:aggregate-to-{level}", xrd.name());
    let [system, edit, view, browse] =
        ["crossplane", "edit", "view", "browse"].map(|level| w.until(&role(&name(level)), "there", |_| true));

    let rule = |verbs: Value| json!({"apiGroups": [w.group], "resources": ["apps", "apps/status"], "verbs": verbs});
    let finalizers = json!({"apiGroups": [w.group], "resources": ["apps/finalizers"], "verbs": ["update"]});
    assert_eq!(system["rules"], json!([rule(json!(["*"])), finalizers]));
    assert_eq!(edit["rules"], json!([rule(json!(["*"]))]));
    assert_eq!([&view["rules"], &browse["rules"]], [&json!([rule(json!(["get", "list", "watch"]))]); 2]);
    let into = |level: &str| format!("rbac.crossplane.io/aggregate-to-{level}");
    assert_eq!(view["metadata"]["labels"], json!({into("view"): "true", into("ns-view"): "true"}));
    let owner = controlled_by(&xrd.clone().with(json!({"apiVersion": "apiextensions.crossplane.io/v1"})));
    assert_eq!(edit["metadata"]["ownerReferences"], owner["metadata"]["ownerReferences"]);

    let same_rights = w.patch(&edit, json!({"rules": [edit["rules"][0], edit["rules"][0]]}));
    w.patch(&view, json!({"metadata": {"labels": {into("edit"): "true", "team": "a"}}, "rules": edit["rules"]}));
    w.delete(&browse);
    w.until(&browse, "back", |role| role.uid() != browse.uid());
    let corrected = w.until(&view, "put right", |role| role["rules"] == view["rules"]);
    assert_eq!(corrected["metadata"]["labels"], view["metadata"]["labels"].clone().with(json!({"team": "a"})));
    assert_eq!(w.get(&edit), same_rights);
}

#[test]
fn editors_may_scale_a_composite_that_has_the_subresource() {
    let w = world();
    let mut xrd = w.xrd("App");
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    xrd["spec"]["versions"][0]["subresources"] = json!({"scale": scale});
    let name = format!("crossplane:composite:{}:aggregate-to-edit", w.define(&xrd).name());
    let edit = w.until(&role(&name), "there", |_| true);
    assert_eq!(edit["rules"][1], json!({"apiGroups": [w.group], "resources": ["apps/scale"], "verbs": ["*"]}));
}

#[test]
fn a_provider_gets_its_kinds_and_its_familys_and_only_in_plumblines_namespace() {
    let w = world();
    let [disks, nets, keys] = ["disks", "nets", "keys"].map(|plural| format!("{plural}.{}", w.group));
    let (storage, network) = (revision(&w, "storage", "acme", &[&disks]), revision(&w, "network", "acme", &[&nets]));
    let stranger = revision(&w, "stranger", "other", &[&keys]);
    w.create(&part_crd(&w.group, "Net").with(controlled_by(&network)));
    deploy(&w, &storage, &w.id);
    let deployment = deploy(&w, &storage, NAMESPACE);
    deploy(&w, &stranger, NAMESPACE);

    until("each has its rights", || may(&w, &storage, "patch", &nets) && may(&w, &stranger, "patch", &keys));
    assert!(may(&w, &storage, "watch", &disks) && may(&w, &storage, "get", "secrets."));
    assert!(!may(&w, &storage, "delete", &disks) && !may(&w, &storage, "get", &keys));
    assert!(!may(&w, &stranger, "get", &nets), "a label alone makes no family");
    let binding = object(RBAC, "ClusterRoleBinding", &system_name(&storage));
    let account = json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": storage.name()});
    assert_eq!(w.get(&binding)["subjects"], json!([account]));

    let crds = "customresourcedefinitions.apiextensions.k8s.io";
    assert!(!may(&w, &storage, "watch", crds));
    w.set_status(&storage, storage["status"].clone().with(json!({"capabilities": ["SafeStart"]})));
    until("it may wait for its CRDs", || may(&w, &storage, "watch", crds));
    w.delete(&deployment);
    w.until(&binding, "without subjects", |binding| binding["subjects"].is_null());
}

#[test]
fn no_rights_are_granted_on_a_kind_that_is_somebody_elses() {
    let w = world();
    let [own, taken, later] = ["disks", "vaults", "gates"].map(|plural| format!("{plural}.{}", w.group));
    w.create(&part_crd(&w.group, "Vault"));
    let foreign = ["clusterrolebindings.rbac.authorization.k8s.io", "providers.pkg.crossplane.io", &taken];
    let provider = revision(&w, "wide", "acme", &[&foreign[..], &[&own, &later]].concat());
    deploy(&w, &provider, NAMESPACE);

    until("it has what is nobody's yet", || may(&w, &provider, "create", &own) && may(&w, &provider, "create", &later));
    assert_eq!(foreign.map(|definition| may(&w, &provider, "create", definition)), [false; 3]);
    is_told(&w, &provider, &format!("{taken} (its CRD was installed by something else)"));
    w.create(&part_crd(&w.group, "Gate"));
    until("it has lost what became another's", || !may(&w, &provider, "create", &later));

    let xrd = w.create(
        &w.xrd("Vault")
            .named("leases.coordination.k8s.io")
            .with(json!({"spec": {"group": "coordination.k8s.io", "names": {"kind": "Lease", "plural": "leases"}}})),
    );
    is_told(&w, &xrd, "its group is Kubernetes's");
    assert_eq!(w.get(&role("crossplane:composite:leases.coordination.k8s.io:aggregate-to-edit"))["rules"], Value::Null);
    w.delete(&xrd);
}

#[test]
fn a_role_that_something_else_controls_is_not_taken() {
    let w = world();
    let holder = w.create(&Release::handle("v1", "Namespace", &format!("{}-holder", w.id)));
    let name = format!("crossplane:provider:{}-late:aggregate-to-edit", w.id);
    let theirs = w.create(&role(&name).with(controlled_by(&holder)));
    let provider = revision(&w, "late", "acme", &[&format!("disks.{}", w.group)]);

    is_told(&w, &provider, &format!("ClusterRole {name} is controlled by Namespace"));
    assert_eq!(w.get(&theirs), theirs);
    w.delete(&theirs);
    w.until(&role(&system_name(&provider)), "there", |_| true);
}
