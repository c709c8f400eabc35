//! Applies manifests in an order that works, whatever order they were written in.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use plumb_api::managed::{ActivationPolicy, Mrd};
use plumb_api::manifest::{self, Manifest};
use plumb_api::xrd::Xrd;
use plumb_client::{ApiError, Cluster, Key};
use plumb_object::json::items;
use plumb_object::{Kind, ObjectExt, TypeRef};
use plumb_status::Condition;
use plumb_status::types::SYNCED;
use serde_json::{Value, json};

use super::api_error;
use super::catalog::{Catalog, Resource};
use super::packages::{self, Wait};

const MANAGER: &str = "plumb-up";
const SERVING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a definition may report an error before that counts as more than transient.
const ERROR_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// An object as the API server stored it.
#[derive(Debug)]
pub(super) struct Applied {
    pub(super) resource: Resource,
    pub(super) object: Value,
}

/// A refusal for want of a webhook, which a package may be about to serve.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WebhookUnavailable(String);

fn is_webhook_unavailable(error: &ApiError) -> bool {
    let ApiError::Refused { code: 500, message, .. } = error else { return false };
    message.contains("failed calling webhook") || message.contains("conversion webhook")
}

/// The order in which kinds are applied. Within a stage, the order of the files holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Definitions,
    Namespaces,
    Others,
    /// After their pull Secrets, ImageConfigs and runtime configs.
    Packages,
    /// Until its controller has counted, a new quota refuses everything that it covers.
    Quotas,
    /// Last, so that they find their Compositions, Functions and Secrets.
    Composites,
}

impl Stage {
    fn of(manifest: &Manifest, is_composite: bool) -> Self {
        let type_ref = manifest.type_ref();
        match (type_ref.group(), &*type_ref.kind) {
            ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("apiextensions.crossplane.io", Xrd::KIND | Mrd::KIND | ActivationPolicy::KIND) => Self::Definitions,
            ("pkg.crossplane.io", "Provider") if packages::is_builtin(&manifest.object) => Self::Definitions,
            ("pkg.crossplane.io", "Provider" | "Function" | "Configuration") => Self::Packages,
            ("", "Namespace") => Self::Namespaces,
            ("", "ResourceQuota") => Self::Quotas,
            _ if is_composite => Self::Composites,
            _ => Self::Others,
        }
    }
}

/// Refuses an object that could not be addressed.
pub(super) fn check_identity(manifest: &Manifest) -> Result<(), manifest::Error> {
    if manifest.object.name().is_empty() {
        return Err(
            manifest.error("metadata.name", "must be a string: it is how the next start finds the object again")
        );
    }
    let is_label = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    // A namespace of another type must be refused, and not read as absent.
    let namespace = &manifest.object["metadata"]["namespace"];
    if !namespace.is_null() && !namespace.as_str().is_some_and(is_label) {
        return Err(manifest.error("metadata.namespace", "must be a string of lower-case letters, digits and '-'"));
    }
    Ok(())
}

/// Creates the namespace that Crossplane's installer would, and that people's manifests therefore count on.
pub(super) async fn system_namespace(cluster: &Cluster) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "crossplane-system"}});
    let api = cluster.api(&namespace.type_ref()).await.context("cannot list the cluster's APIs")?;
    let applied = api.apply_strictly(MANAGER, &api.key_of(&namespace), &namespace).await;
    applied.context("cannot create the namespace crossplane-system")?;
    Ok(())
}

/// Applies everything, and returns the composites. `timeout` bounds the wait for packages.
pub(super) async fn all(cluster: &Cluster, manifests: &[Manifest], timeout: Option<Duration>) -> Result<Vec<Applied>> {
    let is_definition = |manifest: &&Manifest| Stage::of(manifest, false) == Stage::Definitions;
    let (definitions, mut others): (Vec<_>, Vec<_>) = manifests.iter().partition(is_definition);

    let mut catalog = Catalog::load(cluster).await?;
    let mut defined = Vec::new();
    for manifest in definitions {
        defined.push((manifest, apply_one(cluster, manifest, catalog.resolve(manifest)?).await?));
    }
    for (manifest, definition) in defined.iter().filter(|(_, definition)| is_awaited(definition, &others)) {
        await_served(cluster, manifest, definition, &mut catalog).await?;
    }

    if !manifests.iter().any(packages::brings_kinds) {
        for manifest in &others {
            catalog.resolve(manifest)?;
        }
    }
    let mut composites = Vec::new();
    let mut wait = Wait::new(timeout);
    while let Some(blocker) = apply_pending(cluster, &mut others, &catalog, &mut composites).await? {
        wait.wait_before_retry(cluster, blocker).await?;
        catalog = Catalog::load(cluster).await?;
    }
    Ok(composites)
}

/// Applies what can be applied. Leaves in `pending` what may need a package first, and returns why the first does.
async fn apply_pending(
    cluster: &Cluster,
    pending: &mut Vec<&Manifest>,
    catalog: &Catalog,
    composites: &mut Vec<Applied>,
) -> Result<Option<anyhow::Error>> {
    pending.sort_by_cached_key(|manifest| {
        Stage::of(manifest, catalog.get(&manifest.type_ref()).is_some_and(Resource::is_followed))
    });
    let mut first_blocker = None;
    for manifest in std::mem::take(pending) {
        let blocker = match catalog.resolve(manifest) {
            Err(unserved) => unserved.into(),
            Ok(resource) => match apply_one(cluster, manifest, resource).await {
                Ok(applied) => {
                    if resource.is_followed() {
                        composites.push(applied);
                    }
                    continue;
                }
                Err(error) if error.is::<WebhookUnavailable>() => error,
                Err(error) => return Err(error),
            },
        };
        first_blocker.get_or_insert(blocker);
        pending.push(manifest);
    }
    Ok(first_blocker)
}

async fn apply_one(cluster: &Cluster, manifest: &Manifest, resource: &Resource) -> Result<Applied> {
    let api = resource.api(cluster);
    let key = api.key(manifest.object.namespace().or(Some("default")), manifest.object.name());
    if !key.is_addressable() {
        return Err(manifest.error("metadata.name", format!("{:?} is not a valid name", key.name())).into());
    }
    let error = match api.apply_strictly(MANAGER, &key, &manifest.object).await {
        Ok(object) => return Ok(Applied { resource: resource.clone(), object: Value::clone(&*object.json()?) }),
        Err(error) => error,
    };
    let ApiError::Refused { code, message, causes } = &error else {
        return Err(error).with_context(|| format!("{}: cannot apply", manifest.origin));
    };
    let explanation = api_error::explain(manifest, *code, message, causes);
    Err(if is_webhook_unavailable(&error) { WebhookUnavailable(explanation).into() } else { anyhow!(explanation) })
}

/// A ManagedResourceDefinition may be meant to stay inactive, unless the files have an object of its kind.
fn is_awaited(definition: &Applied, others: &[&Manifest]) -> bool {
    match &*definition.resource.type_ref.kind {
        ActivationPolicy::KIND => false,
        Mrd::KIND => {
            let kinds = served_kinds(&definition.object);
            others.iter().any(|other| kinds.contains(&other.type_ref()))
        }
        _ => true,
    }
}

/// Waits until a definition is established and `catalog` has its kinds.
async fn await_served(cluster: &Cluster, manifest: &Manifest, applied: &Applied, catalog: &mut Catalog) -> Result<()> {
    let started = Instant::now();
    let (kinds, established) = match applied.object["spec"]["package"].as_str() {
        Some(_) => (plumb_provider_kubernetes::crds().iter().flat_map(served_kinds).collect(), "Healthy"),
        None => (served_kinds(&applied.object), "Established"),
    };
    loop {
        let definition = applied.resource.api(cluster).get(&Key::named(applied.object.name())).await?;
        let definition = definition.with_context(|| format!("{} has been deleted", applied.object.name()))?.json()?;
        let current = |kind| Condition::of(&definition, kind).filter(|condition| is_current(condition, &definition));
        let error = ["NamesAccepted", "Healthy", SYNCED].into_iter().filter_map(current).find(Condition::is_false);

        let timeout = if error.is_some() { ERROR_TIMEOUT } else { SERVING_TIMEOUT };
        if error.is_none() && current(established).is_some_and(|established| established.is_true()) {
            if !kinds.iter().all(|kind| catalog.get(kind).is_some()) {
                *catalog = Catalog::load(cluster).await?;
            }
            if kinds.iter().all(|kind| catalog.get(kind).is_some()) {
                return Ok(());
            }
        }
        if started.elapsed() > timeout {
            let why = error.or_else(|| current(established).filter(|established| !established.is_true()));
            let why = why.as_ref().map_or("it did not become established", Condition::explanation);
            let message = format!("{} cannot be served: {why}", definition.name());
            return Err(manifest::Error { origin: manifest.origin.clone(), message }.into());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Whether a condition is about the object's current spec. A CRD's conditions name no generation, and always are.
fn is_current(condition: &Condition, object: &Value) -> bool {
    condition.observed_generation.is_none_or(|generation| object.generation() == Some(generation))
}

fn served_kinds(definition: &Value) -> Vec<TypeRef> {
    let spec = &definition["spec"];
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let type_ref = |version: &Value, names: &str| {
        let api_version = format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?);
        Some(TypeRef::new(api_version, spec[names]["kind"].as_str()?))
    };
    served.flat_map(|version| ["names", "claimNames"].map(|names| type_ref(version, names))).flatten().collect()
}
