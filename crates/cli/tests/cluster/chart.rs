//! The Helm chart, from its installation beside Crossplane to its removal, in a cluster of its own.

mod monitoring;

use plumb_testkit::chart::{FOLDER, NAMESPACE, Pod, Release, user_of};

use crate::prelude::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GROUP: &str = "shop.example.com";
const TEMPLATES: &str = "registry.invalid/crossplane-contrib/function-go-templating";

/// What `helm template` makes of some values, which it is given as `--set` would have them.
fn rendered(settings: &[&str]) -> Result<Vec<Value>, String> {
    let mut helm = std::process::Command::new(pinned("helm"));
    let scratch = Scratch::default();
    helm.env_clear().env("HOME", scratch.join("")).env("KUBECONFIG", scratch.join("absent"));
    helm.args(["template", "plumbline", FOLDER]).args(settings.iter().flat_map(|setting| ["--set", setting]));
    let output = helm.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let documents = plumb_api::manifest::parse("chart.yaml", &output.stdout);
    Ok(documents.unwrap().into_iter().map(|document| document.object).collect())
}

#[test]
fn values_that_make_no_sense_are_refused_by_name() {
    for (setting, named) in [
        ("replica=2", "replica"),
        ("replicas=2,leaderElection=false", "leaderElection"),
        ("provider.packages={acme/provider:v1}", "/provider/packages/0"),
        ("shards[0].name=Data", "/shards/0/name"),
        ("aws.enabled=true", "aws.region"),
        ("serviceAccount.create=false", "serviceAccount.name"),
    ] {
        let complaint = rendered(&[setting]).unwrap_err();
        assert!(complaint.contains(named), "{setting}: {complaint}");
    }
}

#[test]
fn the_charts_version_is_the_programs() {
    let manifests = rendered(&[]).unwrap();
    let deployment = manifests.iter().find(|manifest| manifest["kind"] == "Deployment").unwrap();
    let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, concat!("plumbline:v", env!("CARGO_PKG_VERSION")));
}

#[test]
fn it_installs_beside_crossplane_is_upgraded_and_leaves_users_resources_when_removed() {
    let cluster = OtherCluster::start();
    let release = Release::new(cluster.clone(), &cluster.kubeconfig());
    let theirs = install_a_crossplane(&cluster);
    let values = |version: &str| json!({"function": {"packages": [format!("{TEMPLATES}:{version}")]}});

    assert!(release.apply(&values("v0.11.0")).unwrap().contains("plumb migrate take-over"));
    let pods = ["plumbline", "plumbline-rbac-manager"].map(|name| release.start(name, PLUMB)).map(|pod| pod.ready());
    let xrds = crd("compositeresourcedefinitions.apiextensions.crossplane.io");
    assert_eq!(cluster.find(&xrds), None, "a replica that stands by installs nothing");
    assert!(theirs.iter().all(|object| cluster.get(object) == *object));

    remove_crossplane(&cluster, &theirs, &pods);
    let (shop, map) = compose(&cluster);
    check_rights(&cluster);
    for log in pods.map(|pod| pod.terminate()) {
        let is_unexpected = |line: &&str| line.contains("forbidden") && !line.contains(GROUP);
        assert_eq!(log.lines().find(is_unexpected), None);
    }

    let upgrade = values("v0.11.1").with(json!({
        "replicas": 2, "shards": [{"name": "data"}], "aws": {"enabled": true, "region": "eu-west-1"},
        "metrics": {"enabled": true, "dashboard": {"enabled": true}},
    }));
    let notes = release.apply(&upgrade).unwrap();
    check_workloads(&cluster, &release);
    let pods = ["plumbline", "plumbline-shard-data", "plumbline-rbac-manager"].map(|name| release.start(name, PLUMB));
    let pods = pods.map(|pod| pod.ready());
    let function = object("pkg.crossplane.io/v1", "Function", "crossplane-contrib-function-go-templating");
    cluster.until(&function, "upgraded", |it| it["spec"]["package"] == format!("{TEMPLATES}:v0.11.1"));
    cluster.patch(&shop, json!({"spec": {"text": "after"}}));
    cluster.until(&map, "updated", |map| map["data"]["text"] == "after");
    until("editors have their role again", || {
        cluster.may("ann", json!({"verb": "create", "group": GROUP, "resource": "shops"}))
    });
    delete_an_xrd_in_the_foreground(&cluster);
    drop(pods);

    release.helm(&["uninstall", "plumbline"]).unwrap();
    cluster.gone(&Release::handle("v1", "Service", "plumbline-webhooks"));
    for object in [&xrds, &function, &shop, &map] {
        assert_eq!(cluster.get(object)["metadata"]["deletionTimestamp"], Value::Null);
    }
    follow_the_notes(&cluster, &notes, &map);
}

/// Crossplane's two programs, by their first argument.
const PARTS: [&str; 2] = ["core", "rbac"];

fn name_of(part: &str) -> &'static str {
    if part == "core" { "crossplane" } else { "crossplane-rbac-manager" }
}

/// The objects of Crossplane's release that could be in the way, with both its Leases held.
fn install_a_crossplane(cluster: &Client) -> Vec<Value> {
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.create(&object("v1", "Namespace", NAMESPACE).with(restricted));
    let lease = |name: &str| {
        Release::handle("coordination.k8s.io/v1", "Lease", &format!("crossplane-leader-election-{name}"))
            .with(json!({"spec": {"holderIdentity": "crossplane", "leaseDurationSeconds": 3600}}))
    };
    let deployment = |part: &str| {
        let labels = json!({"app": part});
        Release::handle("apps/v1", "Deployment", name_of(part)).with(json!({"spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": crossplane_pod(part)["spec"]},
        }}))
    };
    let roles = ["", "-admin", "-edit", "-view", "-browse", "-rbac-manager"];
    let roles = roles.map(|suffix| object(RBAC, "ClusterRole", &format!("crossplane{suffix}")));
    cluster.create(&object(RBAC, "ClusterRoleBinding", "ann").with(json!({
        "roleRef": {"kind": "ClusterRole", "name": "crossplane-edit"}, "subjects": [{"kind": "User", "name": "ann"}],
    })));
    PARTS.map(lease).iter().chain(&PARTS.map(deployment)).chain(&roles).map(|object| cluster.create(object)).collect()
}

fn crossplane_pod(part: &str) -> Value {
    let container = json!({"name": "c", "image": "registry.invalid/c", "args": [part, "start"]});
    let restricted = json!({"securityContext": {
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
    }});
    Release::handle("v1", "Pod", name_of(part)).with(json!({"spec": {"containers": [container.with(restricted)]}}))
}

/// Its Leases fall free, as in a restart, then its Deployments go, and its pods last. Only that lets Plumbline lead.
fn remove_crossplane(cluster: &Client, theirs: &[Value], ours: &[Pod]) {
    let (leases, others): (Vec<_>, Vec<_>) = theirs.iter().partition(|object| object["kind"] == "Lease");
    let stands_by_because = |kind: &str, state: &str| {
        for (pod, part) in ours.iter().zip(PARTS) {
            let sign = format!("{kind} crossplane-system/{} {state}", name_of(part));
            until(&format!("the log says {sign:?}"), || pod.log().contains(&sign));
        }
        consistently("the Leases stay free", || {
            leases.iter().all(|it| cluster.get(it)["spec"]["holderIdentity"] == "")
        });
    };
    let pods =
        PARTS.map(|part| eventually("the pod has an account", || cluster.try_create(&crossplane_pod(part)).ok()));
    for lease in &leases {
        cluster.patch(lease, json!({"spec": {"holderIdentity": ""}}));
    }
    stands_by_because("Deployment", "wants 1 replica");
    others.into_iter().for_each(|object| cluster.delete(object));
    stands_by_because("Pod", "has not ended");
    pods.iter().for_each(|pod| cluster.delete(pod));
}

/// An API in a group on which nothing but the RBAC manager grants rights. Returns a composite of it.
fn offer(cluster: &Client, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let xrd = object("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", &format!("{plural}.{GROUP}"));
    let spec = json!({"group": GROUP, "names": {"kind": kind, "plural": plural}, "versions": [version("v1", true)]});
    cluster.create(&xrd.with(json!({"spec": spec})));
    let annotations = json!({
        "gotemplating.fn.crossplane.io/composition-resource-name": "map", "gotemplating.fn.crossplane.io/ready": "True",
    });
    let template = object("v1", "ConfigMap", &plural).with(
        json!({"metadata": {"annotations": annotations}, "data": {"text": "{{ .observed.composite.resource.spec.text }}"}}),
    );
    let input =
        json!({"apiVersion": "gotemplating.fn.crossplane.io/v1beta1", "kind": "GoTemplate", "source": "Inline"});
    cluster.create(&object("apiextensions.crossplane.io/v1", "Composition", &plural).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": format!("{GROUP}/v1"), "kind": kind},
        "pipeline": [{
            "step": "only",
            "functionRef": {"name": "crossplane-contrib-function-go-templating"},
            "input": input.with(json!({"inline": {"template": template.to_string()}})),
        }],
    }})));
    let composite = object(&format!("{GROUP}/v1"), kind, "one");
    let composite =
        cluster.create(&composite.with(json!({"metadata": {"namespace": "default"}, "spec": {"text": "a"}})));
    cluster.until(&composite, "Ready", |composite| composite.holds("Ready"))
}

fn compose(cluster: &Client) -> (Value, Value) {
    let policy = object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceActivationPolicy", "default");
    cluster.until(&policy, "there", |policy| policy["spec"]["activate"] == json!(["*"]));
    let shop = offer(cluster, "Shop");
    (shop, cluster.get(&object("v1", "ConfigMap", "shops").with(json!({"metadata": {"namespace": "default"}}))))
}

fn check_rights(cluster: &Client) {
    let may = |account: &str, verb: &str, resource: &str, name: &str| {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes = json!({"verb": verb, "group": group, "resource": resource, "name": name});
        cluster.may(&user_of(account), attributes.with(json!({"namespace": NAMESPACE})))
    };
    assert!(may("plumbline", "impersonate", "serviceaccounts", "provider-kubernetes"));
    assert!(!may("plumbline", "impersonate", "serviceaccounts", "plumbline-rbac-manager"));
    assert!(!may("plumbline", "create", "clusterrolebindings.rbac.authorization.k8s.io", ""));
    assert!(!may("plumbline-rbac-manager", "get", "secrets", ""));
    assert!(!may("plumbline-rbac-manager", "patch", "leases.coordination.k8s.io", "crossplane-leader-election-core"));
    assert!(!may("plumbline", "create", "jobs.batch", ""));
    cluster.allow("batch", &["jobs"]);
    assert!(may("plumbline", "create", "jobs.batch", ""));
}

/// Each pod would be admitted as restricted, and the webhook's Service leads to those of the main Deployment alone.
fn check_workloads(cluster: &Client, release: &Release) {
    let service = cluster.get(&Release::handle("v1", "Service", "plumbline-webhooks"));
    for name in ["plumbline", "plumbline-shard-data", "plumbline-rbac-manager", "plumbline-aws"] {
        let (spec, path) = (release.pod_spec(name), format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"));
        assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
        cluster.post_path(&path, &object("v1", "Pod", name).with(json!({"spec": spec}))).unwrap();

        let deployment = cluster.get(&Release::handle("apps/v1", "Deployment", name));
        let labels = &deployment["spec"]["template"]["metadata"]["labels"];
        assert_eq!(labels.clone().with(service["spec"]["selector"].clone()) == *labels, name == "plumbline");
        assert_eq!(
            cluster.find(&Release::handle("policy/v1", "PodDisruptionBudget", name)).is_some(),
            name == "plumbline"
        );
    }
    let registered = &cluster.get(&webhook())["webhooks"][0]["clientConfig"]["service"];
    assert_eq!(
        [&registered["name"], &registered["port"]],
        [&json!(service.name()), &service["spec"]["ports"][0]["port"]]
    );
}

/// As Argo CD does. The garbage collector then takes the XRD's roles before its composites have gone.
fn delete_an_xrd_in_the_foreground(cluster: &Client) {
    let stall = offer(cluster, "Stall");
    let xrd = object("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", &format!("stalls.{GROUP}"));
    let role = cluster.get(&object(
        RBAC,
        "ClusterRole",
        &format!("crossplane:composite:{}:aggregate-to-crossplane", xrd.name()),
    ));
    let ours = &stall["metadata"]["finalizers"];
    let mut finalizers = ours.clone();
    finalizers.as_array_mut().unwrap().push(json!("example.com/slow"));
    cluster.patch(&stall, json!({"metadata": {"finalizers": finalizers}}));

    cluster.delete_with(&xrd, "Foreground");
    cluster.until(&role, "kept for as long as it is needed", |kept| kept.uid() != role.uid());
    cluster.until(&stall, "waiting", |stall| stall.message("Ready").contains("example.com/slow"));
    // Removing the finalizer that is left takes the rights of that role.
    cluster.patch(&stall, json!({"metadata": {"finalizers": ours}}));
    cluster.gone(&xrd);
    cluster.gone(&object("v1", "ConfigMap", "stalls").with(json!({"metadata": {"namespace": "default"}})));
    cluster.gone(&role);
}

fn webhook() -> Value {
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "crossplane-no-usages")
}

/// The webhook stays, blocks only what is in use, and the notes say how to remove it.
fn follow_the_notes(cluster: &Client, notes: &str, map: &Value) {
    let dry_run = json!({"dryRun": ["All"]});
    cluster.try_delete(map, &dry_run).unwrap();
    cluster.patch(map, json!({"metadata": {"labels": {"crossplane.io/in-use": "true"}}}));
    assert!(cluster.try_delete(map, &dry_run).unwrap_err().message.contains("plumbline-webhooks"));

    assert!(notes.contains(&format!("kubectl delete validatingwebhookconfiguration {}", webhook().name())));
    cluster.delete(&webhook());
    until("nothing is blocked", || cluster.try_delete(map, &dry_run).is_ok());
}
