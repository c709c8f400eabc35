//! What a capture asks the release for. Only built-in functions run, so the stored objects need nothing beside them.

use serde_json::{Value, json};

use super::NAME;
use crate::manifests::{With, config_map, object, plural, secret, version};
use crate::test_env::TestEnv;
use crate::{PackageImage, Registry};

const EXTENSIONS: &str = "apiextensions.crossplane.io/v1";
const PACKAGES: &str = "pkg.crossplane.io/v1";
const OBJECTS: &str = "kubernetes.m.crossplane.io/v1alpha1";
const GROUP: &str = "stored.example.org";
const PLATFORM: &str = "stored.example.org/v1";
/// It has the cluster's own keys, so each cluster gets a new one and no file has it.
pub(super) const KUBECONFIG: &str = "kubeconfig";

/// The kinds that are captured, each after those that define it.
pub(super) const KINDS: &[(&str, &str)] = &[
    (PACKAGES, "Function"),
    (PACKAGES, "Provider"),
    (PACKAGES, "Configuration"),
    (PACKAGES, "ConfigurationRevision"),
    ("pkg.crossplane.io/v1beta1", "Lock"),
    (EXTENSIONS, "CompositeResourceDefinition"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    (EXTENSIONS, "Composition"),
    (EXTENSIONS, "CompositionRevision"),
    (OBJECTS, "ProviderConfig"),
    (PLATFORM, "App"),
    (PLATFORM, "Database"),
    (PLATFORM, "Store"),
    (PLATFORM, "XStore"),
    (OBJECTS, "Object"),
    (OBJECTS, "ProviderConfigUsage"),
    ("protection.crossplane.io/v1beta1", "Usage"),
    ("parts.example.org/v1", "Widget"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
];

pub(super) const AWS_KINDS: &[(&str, &str)] = &[
    ("sqs.services.k8s.aws/v1alpha1", "Queue"),
    ("sns.services.k8s.aws/v1alpha1", "Topic"),
    ("s3.services.k8s.aws/v1alpha1", "Bucket"),
    ("iam.services.k8s.aws/v1alpha1", "Role"),
    ("dynamodb.services.k8s.aws/v1alpha1", "Table"),
];

/// A Secret with a password that is generated once, and a Widget that depends on it.
const DATA: &str = r#"
{{ $password := dig "resources" "login" "resource" "data" "password" (randAlphaNum 24 | b64enc) .observed }}
apiVersion: v1
kind: Secret
metadata:
  namespace: stored
  annotations: {gotemplating.fn.crossplane.io/composition-resource-name: login, gotemplating.fn.crossplane.io/ready: "True"}
data: {password: {{ $password | quote }}}
---
apiVersion: parts.example.org/v1
kind: Widget
metadata:
  namespace: stored
  annotations:
    gotemplating.fn.crossplane.io/composition-resource-name: disk
    gotemplating.fn.crossplane.io/ready: "True"
    plumbline.dev/depends-on: login
spec: {size: {{ .observed.composite.resource.spec.size }}}
"#;

const CONNECTION: &str = r"
---
apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
kind: CompositeConnectionDetails
data: {password: {{ $password | quote }}}
";

/// A nested composite, an Object and an orphan.
const APP: &str = r#"
{{ $size := .observed.composite.resource.spec.size }}
apiVersion: stored.example.org/v1
kind: Database
metadata:
  annotations: {gotemplating.fn.crossplane.io/composition-resource-name: database}
spec: {size: {{ $size }}}
---
apiVersion: kubernetes.m.crossplane.io/v1alpha1
kind: Object
metadata:
  annotations: {gotemplating.fn.crossplane.io/composition-resource-name: settings}
spec:
  providerConfigRef: {kind: ProviderConfig, name: default}
  forProvider:
    manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: stored}, data: {value: "{{ $size }}"}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    gotemplating.fn.crossplane.io/composition-resource-name: archive
    gotemplating.fn.crossplane.io/ready: "True"
    plumbline.dev/prune: orphan
data: {kept: for ever}
"#;

/// A registry with the Configuration that defines `Database`.
pub(super) fn registry() -> Registry {
    let meta = object("meta.pkg.crossplane.io/v1", "Configuration", NAME);
    let documents = [meta, xrd("v2", "Database"), composition("Database", DATA)].map(|it| it.to_string());
    let registry = Registry::start();
    // A revision is named after the digest, which must not depend on this machine's CPU.
    registry.push("databases:v1", &PackageImage::new(documents.join("\n---\n")).platform("linux", "amd64"));
    registry
}

/// Creates what a file does not have.
pub(super) fn prepare(env: &TestEnv) {
    env.client.create(&object("v1", "Namespace", NAME));
    let kubeconfig = std::fs::read_to_string(env.engine_kubeconfig()).unwrap();
    env.client.create(&here(secret(&kubeconfig).named(KUBECONFIG)));
}

pub(super) fn provider() -> Value {
    package("Provider", "kubernetes", "xpkg.crossplane.io/crossplane-contrib/provider-kubernetes:v1.2.1")
}

/// In the order of their creation.
pub(super) fn manifests(registry: &Registry) -> Vec<Value> {
    let source = json!({"source": "Secret", "secretRef": {"namespace": NAME, "name": KUBECONFIG, "key": "value"}});
    let party =
        |api_version, kind, name| json!({"apiVersion": api_version, "kind": kind, "resourceRef": {"name": name}});
    let region =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "site", "namespace": NAME, "fieldPath": "data.value"});
    let wrapping = |name: &str, target: Value| {
        let config = json!({"kind": "ProviderConfig", "name": "default"});
        let spec = json!({"providerConfigRef": config, "forProvider": {"manifest": here(target.named(name))}});
        here(object(OBJECTS, "Object", name)).with(json!({"spec": spec}))
    };
    vec![
        provider(),
        package("Function", "templates", "xpkg.crossplane.io/crossplane-contrib/function-go-templating:v0.12.2"),
        package("Function", "ready", "xpkg.crossplane.io/crossplane-contrib/function-auto-ready:v0.7.0"),
        package("Configuration", "databases", &format!("{}/databases:v1", registry.host())),
        xrd("v2", "App"),
        xrd("v1", "XStore").with(json!({"spec": {"claimNames": {"kind": "Store", "plural": "stores"}}})),
        composition("App", APP),
        composition("XStore", &format!("{DATA}{CONNECTION}"))
            .with(json!({"spec": {"writeConnectionSecretsToNamespace": NAME}})),
        here(object(OBJECTS, "ProviderConfig", "default")).with(json!({"spec": {"credentials": source}})),
        here(object(PLATFORM, "App", "shop")).with(json!({"spec": {"size": 1}})),
        here(object(PLATFORM, "Store", "orders"))
            .with(json!({"spec": {"size": 1, "writeConnectionSecretToRef": {"name": "orders"}}})),
        here(config_map("eu").named("site")),
        wrapping("copy", config_map("1"))
            .with(json!({"spec": {"references": [{"patchesFrom": region, "toFieldPath": "data.region"}]}})),
        wrapping("key", object("v1", "Secret", "").with(json!({"data": {"key": "bm90LWEtcmVhbC1rZXk="}}))),
        here(object("protection.crossplane.io/v1beta1", "Usage", "orders"))
            .with(json!({"spec": {"of": party(PLATFORM, "Store", "orders"), "by": party(PLATFORM, "App", "shop")}})),
    ]
}

pub(super) fn aws_manifests() -> Vec<Value> {
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}});
    let trust = json!({"Version": "2012-10-17", "Statement": [trust]}).to_string();
    let specs = [
        json!({"queueName": NAME, "visibilityTimeout": "45"}),
        json!({"name": NAME, "displayName": "Orders"}),
        json!({"name": NAME, "versioning": {"status": "Enabled"}}),
        json!({"name": NAME, "assumeRolePolicyDocument": trust}),
        json!({
            "tableName": NAME,
            "billingMode": "PAY_PER_REQUEST",
            "attributeDefinitions": [{"attributeName": "id", "attributeType": "S"}],
            "keySchema": [{"attributeName": "id", "keyType": "HASH"}],
        }),
    ];
    let manifest = |((api_version, kind), spec): (&(&str, &str), Value)| {
        here(object(api_version, kind, NAME)).with(json!({"spec": spec}))
    };
    AWS_KINDS.iter().zip(specs).map(manifest).collect()
}

fn here(manifest: Value) -> Value {
    manifest.with(json!({"metadata": {"namespace": NAME}}))
}

fn package(kind: &str, name: &str, image: &str) -> Value {
    object(PACKAGES, kind, &format!("{NAME}-{name}")).with(json!({"spec": {"package": image}}))
}

fn xrd(api_version: &str, kind: &str) -> Value {
    let names = json!({"kind": kind, "plural": plural(kind)});
    let (api_version, name) =
        (format!("apiextensions.crossplane.io/{api_version}"), format!("{}.{GROUP}", plural(kind)));
    object(&api_version, "CompositeResourceDefinition", &name)
        .with(json!({"spec": {"group": GROUP, "names": names, "versions": [version("v1", true)]}}))
}

fn composition(kind: &str, template: &str) -> Value {
    let input = json!({
        "apiVersion": "gotemplating.fn.crossplane.io/v1beta1", "kind": "GoTemplate",
        "source": "Inline", "inline": {"template": template},
    });
    object(EXTENSIONS, "Composition", &format!("{NAME}-{}", kind.to_lowercase())).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": PLATFORM, "kind": kind},
        "mode": "Pipeline",
        "pipeline": [
            {"step": "compose", "functionRef": {"name": format!("{NAME}-templates")}, "input": input},
            {"step": "ready", "functionRef": {"name": format!("{NAME}-ready")}},
        ],
    }}))
}
