//! The CRDs of this crate's kinds.

use plumb_object::{Kind, MAX_LABEL_VALUE};
use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::composition::{Composition, CompositionRevision};
use crate::crd::{Column, Crd, Version, rule};
use crate::environment::EnvironmentConfig;
use crate::package::{
    Configuration, ConfigurationRevision, DeploymentRuntimeConfig, Function, FunctionRevision, ImageConfig, Lock,
    Provider, ProviderRevision,
};
use crate::xrd::{Names, Xrd};
use crate::{managed, operation, usage};

const RULES: &str = "x-kubernetes-validations";

/// The CRDs of Crossplane's core kinds.
pub fn crds() -> Vec<Value> {
    let all = [xrd(), composition(), composition_revision(), environment_config()].into_iter().chain(packages());
    let all = all.chain(operation::crds()).chain(usage::crds()).chain(managed::crds());
    all.map(|crd| crd.build()).collect()
}

fn xrd() -> Crd {
    Crd::of::<Xrd>()
        .short_names(&["xrd", "xrds"])
        .categories(&["crossplane"])
        .columns([Column::condition("ESTABLISHED", "Established"), Column::condition("OFFERED", "Offered")])
        .columns([Column::age()])
        .version(xrd_v1())
        .reconciled()
}

fn xrd_v1() -> Version {
    let legacy_only = |field| {
        let expression = format!("self.scope == 'LegacyCluster' || !has(self.{field})");
        rule(&expression, &format!("{field} needs the scope LegacyCluster"))
    };
    let webhook = rule("self.strategy == 'Webhook' && has(self.webhook)", "needs strategy: Webhook and a webhook");
    Version::new("v1")
        .stored()
        .deprecated(
            "apiextensions.crossplane.io/v1 CompositeResourceDefinition is deprecated; use v2 unless you need claims",
        )
        .amend("spec", RULES, json!([legacy_only("claimNames"), legacy_only("connectionSecretKeys")]))
        .amend("spec.scope", "enum", json!(["LegacyCluster", "Namespaced", "Cluster"]))
        .amend("spec.scope", "default", json!("LegacyCluster"))
        .amend("spec.claimNames", RULES, json!(Names::rules()))
        .amend("spec.conversion", RULES, json!([webhook]))
        .amend("spec.defaultCompositeDeletePolicy", "default", json!("Background"))
}

/// A Composition's revisions carry its name in a label, so one with a longer name could never have any.
fn composition() -> Crd {
    let name = json!({"name": {"type": "string", "maxLength": MAX_LABEL_VALUE}});
    Crd::of::<Composition>()
        .version(Version::new("v1").amend("metadata", "properties", name))
        .short_names(&["comp"])
        .categories(&["crossplane"])
        .columns(composite_columns())
        .reconciled()
}

fn composition_revision() -> Crd {
    Crd::of::<CompositionRevision>()
        .short_names(&["comprev"])
        .categories(&["crossplane"])
        .columns([Column::text("REVISION", ".spec.revision")])
        .columns(composite_columns())
        .reconciled()
}

fn composite_columns() -> [Column; 3] {
    [
        Column::text("XR-KIND", ".spec.compositeTypeRef.kind"),
        Column::text("XR-APIVERSION", ".spec.compositeTypeRef.apiVersion"),
        Column::age(),
    ]
}

fn environment_config() -> Crd {
    Crd::of::<EnvironmentConfig>().short_names(&["envcfg"]).categories(&["crossplane"]).columns([Column::age()])
}

fn packages() -> [Crd; 9] {
    const RUNTIME_FIELDS: [&str; 7] = [
        "spec.runtimeConfigRef",
        "spec.tlsServerSecretName",
        "spec.tlsClientSecretName",
        "status.endpoint",
        "status.caFingerprint",
        "status.tlsServerSecretName",
        "status.tlsClientSecretName",
    ];
    let runtime = || {
        vec![
            Column::condition("RUNTIME-HEALTHY", "RuntimeHealthy"),
            Column::condition("RUNTIME-ACTIVE", "RuntimeActive"),
        ]
    };
    [
        package::<Function>().version(Version::new("v1beta1")),
        package_revision::<FunctionRevision>(runtime()).version(Version::new("v1beta1")),
        package::<Provider>(),
        package_revision::<ProviderRevision>(runtime()).without("status.endpoint"),
        package::<Configuration>().without("spec.runtimeConfigRef"),
        RUNTIME_FIELDS.into_iter().fold(package_revision::<ConfigurationRevision>(Vec::new()), Crd::without),
        Crd::of::<Lock>().columns([Column::age()]).reconciled(),
        Crd::of::<DeploymentRuntimeConfig>().categories(&["crossplane"]),
        Crd::of::<ImageConfig>().categories(&["crossplane"]).columns([Column::age()]),
    ]
}

fn package<T: Kind + JsonSchema>() -> Crd {
    Crd::of::<T>()
        .categories(&["crossplane", "pkg"])
        .columns([
            Column::condition("INSTALLED", "Installed"),
            Column::condition("HEALTHY", "Healthy"),
            Column::text("PACKAGE", ".spec.package"),
            Column::age(),
        ])
        .reconciled()
}

fn package_revision<T: Kind + JsonSchema>(runtime: Vec<Column>) -> Crd {
    let crd = Crd::of::<T>().categories(&["crossplane", "pkgrev"]).reconciled();
    crd.columns([Column::condition("HEALTHY", "RevisionHealthy")]).columns(runtime).columns([
        Column::text("IMAGE", ".spec.image"),
        Column::text("STATE", ".spec.desiredState"),
        Column::age(),
        Column::text("REVISION", ".spec.revision").wide(),
        Column::text("DEP-FOUND", ".status.foundDependencies").wide(),
        Column::text("DEP-INSTALLED", ".status.installedDependencies").wide(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions() -> Vec<(String, Value)> {
        let of_crd = |crd: Value| {
            let kind = crd["spec"]["names"]["kind"].as_str().unwrap().to_owned();
            let versions = crd["spec"]["versions"].as_array().unwrap().clone();
            versions.into_iter().map(move |version| (format!("{kind}/{}", version["name"].as_str().unwrap()), version))
        };
        crds().into_iter().flat_map(of_crd).collect()
    }

    fn assert_structural(schema: &Value, at: &str) {
        assert!(schema["type"].is_string() || schema["x-kubernetes-preserve-unknown-fields"] == true, "{at}");
        for keyword in ["$ref", "anyOf", "oneOf", "const", "nullable"] {
            assert!(schema.get(keyword).is_none(), "{at} has {keyword}");
        }
        let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.as_str(), field));
        let inner = ["items", "additionalProperties"].into_iter().filter_map(|key| Some((key, schema.get(key)?)));
        fields.chain(inner).for_each(|(name, field)| assert_structural(field, &format!("{at}.{name}")));
    }

    #[test]
    fn schemas_are_structural() {
        for (name, version) in versions() {
            assert_structural(&version["schema"]["openAPIV3Schema"], &name);
        }
    }

    #[test]
    fn objects_are_stored_where_crossplane_stores_them() {
        let stored: Vec<_> =
            versions().into_iter().filter(|(_, v)| v["storage"] == true).map(|(name, _)| name).collect();
        assert_eq!(
            stored.join(" "),
            "CompositeResourceDefinition/v1 Composition/v1 CompositionRevision/v1 EnvironmentConfig/v1beta1 \
             Function/v1 FunctionRevision/v1 Provider/v1 ProviderRevision/v1 Configuration/v1 \
             ConfigurationRevision/v1 Lock/v1beta1 DeploymentRuntimeConfig/v1beta1 ImageConfig/v1beta1 \
             Operation/v1alpha1 CronOperation/v1alpha1 WatchOperation/v1alpha1 \
             Usage/v1beta1 ClusterUsage/v1beta1 Usage/v1alpha1 ManagedResourceDefinition/v1alpha1 \
             ManagedResourceActivationPolicy/v1alpha1"
        );
    }

    #[test]
    fn only_reconciled_kinds_start_at_generation_minus_one() {
        for (name, version) in versions() {
            let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
            let defaults = (&status["default"], &status["properties"]["observedGeneration"]["default"]);
            if ["DeploymentRuntimeConfig", "ImageConfig", "EnvironmentConfig"].iter().any(|kind| name.starts_with(kind))
            {
                assert_eq!(defaults, (&Value::Null, &Value::Null), "{name}");
            } else {
                assert_eq!(defaults, (&json!({}), &json!(-1)), "{name}");
                assert_eq!(status["properties"]["conditions"]["x-kubernetes-list-map-keys"], json!(["type"]));
                assert_eq!(version["subresources"], json!({"status": {}}));
            }
        }
    }
}
