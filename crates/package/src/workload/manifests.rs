//! The Deployment, Service and ServiceAccount of a revision.
//!
//! The pod template is the one that Crossplane makes, down to the order of its lists, so that taking its Deployment
//! over restarts no pod.

use plumb_api::names::label;
use plumb_api::package::{MetadataTemplate, PackageKind, Revision, RuntimeConfigSpec, TemplateMetadata};
use plumb_object::json::{self, items, text};
use plumb_object::{ObjectExt, OwnerReference};
use plumb_xpkg::Digest;
use serde_json::{Value, json};

use crate::certificates::ROTATED_AT;
use crate::json::{append, at, default};

pub(crate) const PORT: u16 = 9443;
const METRICS_PORT: u16 = 8080;
pub(super) const CONTAINER: &str = "package-runtime";
const USER: u32 = 2000;

/// All that the manifests are made from.
pub(crate) struct ManifestBuilder<'a> {
    pub(crate) kind: PackageKind,
    pub(crate) revision: &'a Revision,
    pub(crate) namespace: &'a str,
    pub(crate) config: RuntimeConfigSpec,
    /// The image, after any ImageConfig has rewritten it.
    pub(crate) image: String,
    /// The pull secret that an ImageConfig adds.
    pub(crate) pull_secret: Option<String>,
    /// Whether its signature is asked for.
    pub(crate) is_signed: bool,
    /// False for a ServiceAccount of the user's, which must not be deleted with the revision.
    pub(crate) owns_account: bool,
}

impl ManifestBuilder<'_> {
    pub(crate) fn owner(&self) -> OwnerReference {
        OwnerReference::controlled_by(self.kind.revision(), &self.revision.metadata)
    }

    pub(crate) fn service_name(&self) -> &str {
        let template = metadata_of(self.config.service_template.as_ref());
        template.and_then(|metadata| metadata.name.as_deref()).unwrap_or(self.package())
    }

    /// The Service. A function's is headless, so that callers spread their calls over its pods.
    pub(super) fn service(&self) -> Value {
        let mut port =
            json!({"name": self.port_name(), "protocol": "TCP", "port": PORT, "targetPort": self.port_name()});
        let mut spec = json!({"selector": self.selector()});
        if self.kind == PackageKind::Function {
            spec["clusterIP"] = "None".into();
            port["appProtocol"] = "tls".into();
        }
        spec["ports"] = json!([port]);
        json!({"metadata": self.metadata(metadata_of(self.config.service_template.as_ref()), self.package()), "spec": spec})
    }

    /// `more_secrets` are pull secrets beside the package's own.
    pub(super) fn service_account(&self, more_secrets: &[String]) -> Value {
        let template = metadata_of(self.config.service_account_template.as_ref());
        let mut secrets = Vec::new();
        for name in self.pull_secrets().chain(more_secrets) {
            let secret = json!({"name": name});
            if !secrets.contains(&secret) {
                secrets.push(secret);
            }
        }
        let mut account =
            json!({"metadata": self.metadata(template, &self.revision.metadata.name), "imagePullSecrets": secrets});
        if !self.owns_account {
            account.remove_metadata("ownerReferences");
        }
        account
    }

    pub(super) fn deployment(&self, rotated_at: Option<&str>) -> Value {
        let template = self.config.deployment_template.clone().unwrap_or_default();
        let mut spec = template.spec.unwrap_or_default();
        default(&mut spec, "replicas", 1);
        *at(&mut spec, "selector.matchLabels") = self.selector();
        for (name, value) in json::fields(&self.selector()) {
            json::set(&mut spec, &["template", "metadata", "labels", name], value.clone());
        }
        self.fill_pod(at(&mut spec, "template.spec"));
        if self.kind == PackageKind::Provider {
            add_prometheus_annotations(at(&mut spec, "template"));
        }
        if let Some(time) = rotated_at {
            at(&mut spec, "template").set_annotation(ROTATED_AT, time);
        }
        let metadata = self.metadata(template.metadata.as_ref(), &self.revision.metadata.name);
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    }

    /// Runs the digest that was checked, since a tag can move. No pod is restarted for it: a `live` Deployment that
    /// names the tag, or a digest that has since been forgotten, stays as it is.
    pub(super) fn pin(&self, deployment: &mut Value, live: &Value, digest: Option<&Digest>) {
        const RUNTIME: &str = "/spec/template/spec/containers/0";
        let tagged = canonical(&self.image);
        let Some(container) = deployment.pointer_mut(RUNTIME) else { return };
        if container["image"] != tagged || tagged.contains('@') {
            return;
        }
        let running = live.pointer(RUNTIME).map_or("", |live| text(&live["image"]));
        // An image that was loaded onto the nodes by hand is known there by its tag alone.
        let is_preloaded = container["imagePullPolicy"] == "Never" && !self.is_signed;
        match digest {
            _ if running == tagged || is_preloaded => {}
            Some(digest) => container["image"] = format!("{tagged}@{digest}").into(),
            None if running.starts_with(&format!("{tagged}@")) => container["image"] = running.into(),
            None => {}
        }
    }

    fn fill_pod(&self, pod: &mut Value) {
        default(pod, "securityContext", json!({"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER}));
        default(pod, "serviceAccountName", self.service_account(&[]).name());
        let secrets: Vec<_> = self.pull_secrets().chain(&self.pull_secret).map(|name| json!({"name": name})).collect();
        if let Some(pod) = pod.as_object_mut() {
            pod.remove("imagePullSecrets");
            if !secrets.is_empty() {
                pod.insert("imagePullSecrets".into(), secrets.into());
            }
        }

        let mut containers = items(&pod["containers"]).to_vec();
        let given = containers.iter().position(|container| container["name"] == CONTAINER);
        let mut container = given.map_or_else(|| json!({"name": CONTAINER}), |place| containers.remove(place));
        let spec = &self.revision.spec;
        for (side, secret) in [("client", &spec.tls_client_secret_name), ("server", &spec.tls_server_secret_name)] {
            if let Some(secret) = secret {
                mount_certificate(pod, &mut container, side, secret);
            }
        }
        self.fill_container(&mut container);
        containers.insert(0, container);
        pod["containers"] = containers.into();
    }

    fn fill_container(&self, container: &mut Value) {
        default(container, "image", canonical(&self.image));
        default(container, "imagePullPolicy", "IfNotPresent");
        if let Some(policy) = &self.revision.spec.options.package_pull_policy {
            container["imagePullPolicy"] = policy.as_str().into();
        }
        let restrictions = json!({
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER,
            "privileged": false, "allowPrivilegeEscalation": false,
        });
        default(container, "securityContext", restrictions);
        for (name, port) in [("metrics", METRICS_PORT), (self.port_name(), PORT)] {
            if !items(&container["ports"]).iter().any(|given| given["name"] == name) {
                append(container, "ports", [json!({"name": name, "containerPort": port})]);
            }
        }
        append(container, "env", self.environment());
    }

    fn environment(&self) -> Vec<Value> {
        let from = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let from_label = |name: &str, label: &str| from(name, &format!("metadata.labels['{label}']"));
        let mut variables = vec![
            from_label(&format!("{}_NAME", self.kind.name().to_uppercase()), &self.package_label()),
            from_label("REVISION_NAME", label::PACKAGE_REVISION),
            json!({"name": "REVISION_UID", "value": self.revision.metadata.uid}),
        ];
        if self.kind == PackageKind::Provider {
            variables.insert(0, from("POD_NAMESPACE", "metadata.namespace"));
            variables.push(json!({"name": "WEBHOOK_TLS_CERT_DIR", "value": "$(TLS_SERVER_CERTS_DIR)"}));
        }
        variables
    }

    fn metadata(&self, template: Option<&TemplateMetadata>, usual_name: &str) -> Value {
        let mut metadata = json!(template);
        default(&mut metadata, "name", usual_name);
        metadata["namespace"] = self.namespace.into();
        metadata["ownerReferences"] = json!([self.owner()]);
        metadata
    }

    fn selector(&self) -> Value {
        json!({label::PACKAGE_REVISION: self.revision.metadata.name, self.package_label(): self.package()})
    }

    fn package(&self) -> &str {
        let metadata = &self.revision.metadata;
        metadata.labels.get(label::PACKAGE).unwrap_or(&metadata.name)
    }

    fn package_label(&self) -> String {
        format!("pkg.crossplane.io/{}", self.kind.name().to_lowercase())
    }

    fn port_name(&self) -> &'static str {
        if self.kind == PackageKind::Function { "grpc" } else { "webhook" }
    }

    fn pull_secrets(&self) -> impl Iterator<Item = &String> {
        self.revision.spec.options.package_pull_secrets.iter().map(|secret| &secret.name)
    }
}

fn metadata_of(template: Option<&MetadataTemplate>) -> Option<&TemplateMetadata> {
    template?.metadata.as_ref()
}

fn mount_certificate(pod: &mut Value, container: &mut Value, side: &str, secret: &str) {
    let (volume, folder) = (format!("tls-{side}-certs"), format!("/tls/{side}"));
    let files = ["tls.crt", "tls.key", "ca.crt"].map(|file| json!({"key": file, "path": file}));
    append(pod, "volumes", [json!({"name": volume, "secret": {"secretName": secret, "items": files}})]);
    append(container, "volumeMounts", [json!({"name": volume, "mountPath": folder, "readOnly": true})]);
    append(container, "env", [json!({"name": format!("TLS_{}_CERTS_DIR", side.to_uppercase()), "value": folder})]);
}

fn add_prometheus_annotations(pod: &mut Value) {
    let ports = items(&pod["spec"]["containers"][0]["ports"]);
    let port = ports.iter().find(|port| port["name"] == "metrics").map(|port| port["containerPort"].to_string());
    if pod["metadata"]["annotations"]["prometheus.io/scrape"].is_null() {
        pod.set_annotation("prometheus.io/scrape", "true");
        pod.set_annotation("prometheus.io/port", &port.unwrap_or_default());
        pod.set_annotation("prometheus.io/path", "/metrics");
    }
}

/// An image as Crossplane writes it: with Docker Hub in full, and without a tag that has a digest beside it.
fn canonical(image: &str) -> String {
    let Ok(reference) = image.parse::<plumb_xpkg::Reference>() else { return image.to_owned() };
    let (registry, repository) = (reference.registry(), reference.repository());
    let source = match registry {
        "docker.io" | "index.docker.io" if !repository.contains('/') => format!("index.docker.io/library/{repository}"),
        "docker.io" => format!("index.docker.io/{repository}"),
        _ => reference.source(),
    };
    format!("{source}{}{}", if reference.digest().is_some() { '@' } else { ':' }, reference.identifier())
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMAGE: &str = "index.docker.io/team/p:v1";

    fn deployment(kind: PackageKind, spec: &Value) -> Value {
        with_manifests(kind, spec, |manifests| manifests.deployment(None))
    }

    fn with_manifests(kind: PackageKind, spec: &Value, build: impl Fn(ManifestBuilder<'_>) -> Value) -> Value {
        let revision = json!({
            "metadata": {"name": "p-1", "labels": {label::PACKAGE: "p"}},
            "spec": {"desiredState": "Active", "image": "", "revision": 1, "tlsServerSecretName": "p-tls-server"},
        });
        build(ManifestBuilder {
            kind,
            revision: &plumb_api::decode(&revision).unwrap(),
            namespace: "system",
            config: plumb_api::decode(&json!({"deploymentTemplate": {"spec": spec}})).unwrap(),
            image: "docker.io/team/p:v1".into(),
            pull_secret: None,
            is_signed: false,
            owns_account: true,
        })
    }

    #[test]
    fn a_runtime_config_comes_first_and_cannot_move_the_selector() {
        let own = json!({
            "name": CONTAINER, "env": [{"name": "A", "value": "a"}], "ports": [{"name": "metrics", "containerPort": 1}],
        });
        let pod = json!({"spec": {"containers": [{"name": "sidecar"}, own]}});
        let given = json!({"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": pod});
        let spec = &deployment(PackageKind::Provider, &given)["spec"];
        let names = |list: &Value| items(list).iter().map(|item| text(&item["name"])).collect::<Vec<_>>().join(" ");
        let containers = &spec["template"]["spec"]["containers"];
        assert_eq!(names(containers), "package-runtime sidecar");
        assert_eq!(names(&containers[0]["ports"]), "metrics webhook");
        assert_eq!(
            names(&containers[0]["env"]),
            "A TLS_SERVER_CERTS_DIR POD_NAMESPACE PROVIDER_NAME REVISION_NAME REVISION_UID WEBHOOK_TLS_CERT_DIR"
        );
        assert_eq!(containers[0]["image"], IMAGE);
        assert_eq!(spec["template"]["metadata"]["annotations"]["prometheus.io/port"], "1");
        assert_eq!((&spec["replicas"], &spec["selector"]["matchLabels"]["a"]), (&json!(2), &Value::Null));
    }

    #[test]
    fn a_template_of_the_wrong_shape_still_gives_a_pod() {
        for spec in [json!({"template": 1}), json!({"template": {"spec": {"containers": "a"}, "metadata": []}})] {
            let deployment = deployment(PackageKind::Function, &spec);
            assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["name"], CONTAINER);
        }
    }

    #[test]
    fn a_new_pod_runs_the_digest_and_one_that_runs_is_left_alone() {
        let digest = Digest::of(b"");
        let pinned = format!("{IMAGE}@{digest}");
        let spec = |container: Value| json!({"template": {"spec": {"containers": [container]}}});
        let never = json!({"imagePullPolicy": "Never"});
        for (mut given, running, known, is_signed, expected) in [
            (json!({}), "", true, false, pinned.as_str()),
            (json!({}), "index.docker.io/team/p:v0", true, false, pinned.as_str()),
            (json!({}), IMAGE, true, true, IMAGE),
            (json!({}), pinned.as_str(), false, false, pinned.as_str()),
            (json!({}), "", false, false, IMAGE),
            (json!({"image": "r.example/own:v1"}), "", true, false, "r.example/own:v1"),
            (never.clone(), "", true, false, IMAGE),
            (never, "", true, true, pinned.as_str()),
        ] {
            given["name"] = CONTAINER.into();
            let live = json!({"spec": spec(json!({"image": running}))});
            let deployment = with_manifests(PackageKind::Provider, &spec(given.clone()), |manifests| {
                let (mut deployment, manifests) =
                    (manifests.deployment(None), ManifestBuilder { is_signed, ..manifests });
                manifests.pin(&mut deployment, &live, known.then_some(&digest));
                deployment
            });
            assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], expected, "{given} {running}");
        }
    }
}
