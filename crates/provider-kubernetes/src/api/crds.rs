//! The CRDs, and what differs between the families.

use plumb_api::crd::{Column, Crd, Version, rule};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::collection::Collection;
use super::config::{ProviderConfig, Usage};
use super::object::Object;
use super::{CLUSTER_CONFIG, COLLECTION, Family, OBJECT, USAGE};

const CONFIG_REF: &str = "spec.providerConfigRef";
const MANAGED: &[&str] = &["crossplane", "managed", "kubernetes"];
const PROVIDER: &[&str] = &["crossplane", "provider", "kubernetes"];

/// The CRDs of provider-kubernetes' kinds.
pub fn crds() -> Vec<Value> {
    let mut crds = Vec::new();
    for family in Family::ALL {
        crds.extend([object(family), collection(family).build(), usage(family).build()]);
        for kind in family.config_kinds() {
            crds.push(config(family, kind).build());
        }
    }
    crds
}

fn start<T: JsonSchema>(family: Family, kind: &str) -> Crd {
    let crd = Crd::shaped_like::<T>(family.kind(kind), &format!("{}s", kind.to_lowercase()));
    if family == Family::Namespaced && kind != CLUSTER_CONFIG { crd.namespaced() } else { crd }
}

fn version(name: &str) -> Version {
    Version::new(name).amend("", "required", json!(["spec"]))
}

/// Both versions of the cluster-scoped Object have one schema, the union of the two, so they need no webhook.
fn object(family: Family) -> Value {
    let in_manifest = |name, field| Column::text(name, format!(".spec.forProvider.manifest.{field}"));
    let crd = start::<Object>(family, OBJECT)
        .categories(MANAGED)
        .columns([in_manifest("KIND", "kind"), in_manifest("APIVERSION", "apiVersion").wide()])
        .columns([in_manifest("METANAME", "metadata.name").wide()])
        .columns([in_manifest("METANAMESPACE", "metadata.namespace").wide()])
        .columns(status_columns())
        .reconciled();
    let mut crd = match family {
        Family::Cluster => {
            let version = |name| {
                let required = json!(["name", "namespace"]);
                with_config_ref(family, version(name)).amend("spec.writeConnectionSecretToRef", "required", required)
            };
            let warning = "kubernetes.crossplane.io/v1alpha1 Object is deprecated; use v1alpha2";
            let crd = crd.without("spec.providerConfigRef.kind").without("spec.providerRef.kind");
            crd.version(version("v1alpha1").deprecated(warning)).version(version("v1alpha2"))
        }
        Family::Namespaced => {
            let absent = ["deletionPolicy", "managementPolicy", "providerRef", "providerConfigRef.policy"];
            let crd = absent.iter().fold(crd, |crd, field| crd.without(&format!("spec.{field}")));
            crd.without("spec.writeConnectionSecretToRef.namespace")
                .version(with_config_ref(family, version("v1alpha1")))
        }
    }
    .build();
    default_referents(&mut crd);
    crd
}

fn default_referents(crd: &mut Value) {
    let api_version = format!("{}/v1alpha1", crd["spec"]["group"].as_str().unwrap_or_default());
    for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
        let reference =
            &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["references"]["items"];
        for way in ["dependsOn", "patchesFrom"] {
            reference["properties"][way]["properties"]["apiVersion"]["default"] = api_version.as_str().into();
        }
    }
}

fn collection(family: Family) -> Crd {
    let short_name =
        rule("size(self.metadata.name) < 64", "the name becomes a label, and so has at most 63 characters");
    start::<Collection>(family, COLLECTION)
        .categories(MANAGED)
        .columns([Column::text("KIND", ".spec.observeObjects.kind")])
        .columns([Column::text("APIVERSION", ".spec.observeObjects.apiVersion").wide()])
        .columns(status_columns())
        .without(&format!("{CONFIG_REF}.{}", unused_in_config_ref(family)))
        .version(with_config_ref(family, version("v1alpha1")).amend(
            "",
            "x-kubernetes-validations",
            json!([short_name]),
        ))
        .reconciled()
}

fn config(family: Family, kind: &str) -> Crd {
    start::<ProviderConfig>(family, kind)
        .categories(PROVIDER)
        .columns([Column::condition("READY", "Ready"), Column::text("USERS", ".status.users"), Column::age()])
        .columns([Column::text("SECRET-NAME", ".spec.credentials.secretRef.name").wide()])
        .version(version("v1alpha1"))
        .reconciled()
}

fn usage(family: Family) -> Crd {
    start::<Usage>(family, USAGE)
        .categories(PROVIDER)
        .columns([Column::age(), Column::text("CONFIG-NAME", ".providerConfigRef.name")])
        .columns([
            Column::text("RESOURCE-KIND", ".resourceRef.kind"),
            Column::text("RESOURCE-NAME", ".resourceRef.name"),
        ])
        .without(&format!("providerConfigRef.{}", unused_in_config_ref(family)))
        .version(Version::new("v1alpha1").amend("", "required", json!(["providerConfigRef", "resourceRef"])))
}

/// REASON tells a pause from a failure, and the two generations whether an edit has been acted on.
fn status_columns() -> [Column; 7] {
    [
        Column::text("PROVIDERCONFIG", ".spec.providerConfigRef.name"),
        Column::condition("SYNCED", "Synced"),
        Column::condition("READY", "Ready"),
        Column::reason("REASON", "Synced"),
        Column::text("GENERATION", ".metadata.generation").wide(),
        Column::text("OBSERVED", ".status.observedGeneration").wide(),
        Column::age(),
    ]
}

fn with_config_ref(family: Family, version: Version) -> Version {
    match family {
        Family::Cluster => version.amend(CONFIG_REF, "default", json!({"name": "default"})),
        Family::Namespaced => version
            .amend(CONFIG_REF, "default", json!({"kind": CLUSTER_CONFIG, "name": "default"}))
            .amend(CONFIG_REF, "required", json!(["kind", "name"])),
    }
}

fn unused_in_config_ref(family: Family) -> &'static str {
    match family {
        Family::Cluster => "kind",
        Family::Namespaced => "policy",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_the_cluster_scoped_object_have_one_schema_and_the_newer_is_stored() {
        let crds = crds();
        assert_eq!(crds.len(), 9);
        let [older, newer] = crds[0]["spec"]["versions"].as_array().unwrap().as_slice() else { panic!() };
        assert_eq!(older["schema"], newer["schema"]);
        assert_eq!((&newer["name"], &newer["storage"]), (&json!("v1alpha2"), &json!(true)));
    }
}
