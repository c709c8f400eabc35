//! Installs the provider's CRDs, or takes them from the real provider, and runs their controllers.

use std::sync::Arc;

use plumb_api::managed::Mrd;
use plumb_api::names::annotation;
use plumb_api::package::is_permanent_owner;
use plumb_client::{ApiError, Cluster, Key};
use plumb_managed::{Conventions, Creation, Managed};
use plumb_object::{Kind, ObjectExt, TypeRef};
use plumb_runtime::{Controller, Profile, Runtime, install_crds};
use serde_json::json;

use crate::Context;
use crate::api::{COLLECTION, Family, OBJECT, crds};
use crate::collection::Collections;
use crate::config::Configs;
use crate::object::Objects;

/// The provider's controllers, which stop when it is dropped. The CRDs stay, and so does every Object.
pub struct Serving {
    _controllers: Vec<Controller>,
}

impl Serving {
    pub(crate) async fn start(runtime: &Runtime, context: &Arc<Context>) -> Result<Self, ApiError> {
        let cluster = runtime.cluster();
        install(cluster).await?;
        let conventions = Conventions {
            creation: Creation::Repeatable,
            poll: context.settings.poll,
            poll_while_waiting: None,
            ..Conventions::crossplane()
        };
        let mut controllers = Vec::new();
        for family in Family::ALL {
            let api = cluster.api(&family.kind(OBJECT)).await?;
            let objects = Managed::new(Objects(context.clone()), conventions.clone(), api.r#type(), &context.metrics);
            controllers.push(runtime.start(profile("managed", api.r#type(), OBJECT), api, objects));

            let api = cluster.api(&family.kind(COLLECTION)).await?;
            let collections = Collections(context.clone());
            controllers.push(runtime.start(profile("managed", api.r#type(), COLLECTION), api, collections));

            for &kind in family.config_kinds() {
                let api = cluster.api(&family.kind(kind)).await?;
                let configs = Configs { context: context.clone(), family, kind };
                controllers.push(runtime.start(profile("providerconfig", api.r#type(), kind), api, configs));
            }
        }
        Ok(Self { _controllers: controllers })
    }
}

fn profile(prefix: &str, r#type: &TypeRef, role: &'static str) -> Profile {
    let name = format!("{prefix}/{}.{}", r#type.kind.to_lowercase(), r#type.group());
    Profile::new(name, role, "CannotObserveExternalResource")
}

/// Installs the CRDs. The conversion webhook is removed last: until both versions have one schema, reading without it
/// would lose fields.
async fn install(cluster: &Cluster) -> Result<(), ApiError> {
    let crds = crds();
    let keys: Vec<Key> = crds.iter().map(|crd| Key::named(crd.name())).collect();
    for key in &keys {
        pause_definition(cluster, key).await?;
    }
    install_crds(cluster, &crds).await?;
    for key in &keys {
        detach(cluster, key).await?;
    }
    Ok(())
}

/// Pauses the real provider's ManagedResourceDefinition for a CRD, which would otherwise put its own schema back.
async fn pause_definition(cluster: &Cluster, key: &Key) -> Result<(), ApiError> {
    let api = cluster.api_of::<Mrd>().await?;
    let Some(definition) = api.get(key).await? else { return Ok(()) };
    if definition.metadata().annotations.get(annotation::PAUSED).is_none_or(|paused| paused != "true") {
        api.merge(&definition, json!({"metadata": {"annotations": {annotation::PAUSED: "true"}}})).await?;
    }
    Ok(())
}

/// Takes the real provider's conversion webhook and owner references off a CRD. The webhook has stopped, and deleting
/// the revision would delete the CRD with all its objects.
async fn detach(cluster: &Cluster, key: &Key) -> Result<(), ApiError> {
    let api = cluster.api(cluster.crd_changes().r#type()).await?;
    let Some(crd) = api.get(key).await? else { return Ok(()) };
    let (packaged, others): (Vec<_>, Vec<_>) = (crd.metadata().owner_references.iter().cloned()).partition(|owner| {
        owner.api_version.starts_with("pkg.crossplane.io/") || owner.kind == Mrd::KIND || is_permanent_owner(owner)
    });
    let converts = crd.json().is_ok_and(|crd| crd["spec"]["conversion"]["strategy"] == "Webhook");
    if converts || !packaged.is_empty() {
        let conversion = json!({"strategy": "None", "webhook": null});
        api.merge(&crd, json!({"metadata": {"ownerReferences": others}, "spec": {"conversion": conversion}})).await?;
    }
    Ok(())
}
