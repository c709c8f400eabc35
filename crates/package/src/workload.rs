//! Runs a Provider's or a Function's revision as a Deployment.

mod inherited;
mod manifests;

use std::collections::BTreeSet;
use std::sync::Arc;

use plumb_api::names::manager;
use plumb_api::package::{DeploymentRuntimeConfig, ImageSettings, PackageKind, Revision, RuntimeConfigSpec};
use plumb_client::fields::fold_appliers;
use plumb_client::{Api, Key, Object, Propagation, Selector};
use plumb_object::json::{items, text};
use plumb_object::{Kind, ObjectExt, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::Condition;
use plumb_xpkg::Digest;
use serde_json::Value;

use self::manifests::ManifestBuilder;
pub(crate) use self::manifests::PORT;
use crate::certificates::{IssuedCertificate, Issuer, Purpose};
use crate::error::PackageError;
use crate::json::contains;
use crate::source::{SERVICE_ACCOUNT, shared_pull_secrets};
use crate::write::create_or_merge;
use crate::{Inheritance, Shared};

const RUNTIME_CONFIG: WatchSpec =
    WatchSpec { role: DeploymentRuntimeConfig::KIND, predicate: Predicate::SpecOrMetadata };
const DEPLOYMENT: WatchSpec = WatchSpec { role: "Deployment", predicate: Predicate::Everything };
const SERVICE: WatchSpec = WatchSpec { role: "Service", predicate: Predicate::Everything };

/// The progress of a Deployment that is healthy.
pub(crate) enum Rollout {
    Done,
    UnderWay(String),
    /// It has no pods, since it has had nothing to do so far.
    NotStarted,
}

/// What runs one revision.
pub(crate) struct Workload<'a> {
    ctx: &'a ReconcileContext,
    shared: &'a Shared,
    manifests: ManifestBuilder<'a>,
    /// The other revisions of its package, which hand down what they share.
    siblings: &'a [Arc<Revision>],
}

impl<'a> Workload<'a> {
    pub(crate) async fn observe(
        ctx: &'a ReconcileContext,
        shared: &'a Shared,
        (kind, revision): (PackageKind, &'a Revision),
        siblings: &'a [Arc<Revision>],
        image_settings: &ImageSettings,
    ) -> Result<Self, PackageError> {
        let named = revision.spec.runtime_config_ref.as_ref().map(|config| &config.name);
        let name = image_settings.runtime_config.as_ref().map(|setting| &setting.value).or(named);
        let config = match name.filter(|_| shared.settings.enable_deployment_runtime_configs) {
            Some(name) => runtime_config(ctx, name).await?,
            None => RuntimeConfigSpec::default(),
        };
        let (image, pull_secret) =
            (image_settings.image.clone(), image_settings.pull_secret.as_ref().map(|setting| setting.value.clone()));
        let (namespace, is_signed) = (shared.namespace.as_str(), image_settings.verification.is_some());
        let manifests =
            ManifestBuilder { kind, revision, namespace, config, image, pull_secret, is_signed, owns_account: true };
        Ok(Self { ctx, shared, manifests, siblings })
    }

    /// Makes it run as the built-in that it has replaced did, if it has.
    pub(crate) fn inheriting(mut self, inheritance: Option<Inheritance<'_>>) -> Self {
        if let Some(inheritance) = inheritance {
            inherited::apply(inheritance, &mut self.manifests);
        }
        self
    }

    pub(crate) fn service_name(&self) -> &str {
        self.manifests.service_name()
    }

    /// Keeps its certificates, and for a function that of its callers too. Returns the one that it serves.
    pub(crate) async fn ensure_certificates(&self) -> Result<IssuedCertificate, PackageError> {
        let (issuer, owner) = (Issuer::new(self.ctx, self.shared).await?, self.manifests.owner());
        let (revision, service, namespace) = (self.manifests.revision, self.service_name(), &self.shared.namespace);
        let mut served = IssuedCertificate::default();
        if let Some(secret) = &revision.spec.tls_server_secret_name {
            let names = vec![service.into(), format!("{service}.{namespace}"), format!("{service}.{namespace}.svc")];
            served = issuer.ensure(secret, &Purpose::Server(names), Some(&owner)).await?;
        }
        if let Some(secret) = &revision.spec.tls_client_secret_name {
            let client = issuer.ensure(secret, &Purpose::Client(owner.name.clone()), Some(&owner)).await?;
            served.rotated_at = served.rotated_at.max(client.rotated_at);
        }
        if self.manifests.kind == PackageKind::Function {
            let callers = Purpose::Client(format!("crossplane.{namespace}"));
            issuer.ensure(&self.shared.settings.tls_client_secret_name, &callers, None).await?;
        }
        Ok(served)
    }

    /// Ensures the Service, the ServiceAccount and the Deployment. It succeeds while that has available pods.
    ///
    /// One that `has_no_work` gets no pods. Those that it has already are never stopped for that.
    pub(crate) async fn run(
        &self,
        certificate: &IssuedCertificate,
        digest: Option<&Digest>,
        has_no_work: bool,
    ) -> Result<Rollout, PackageError> {
        let mut deployment = self.manifests.deployment(certificate.rotated_at.as_deref());
        let live = self.live_of(&deployment).await?;
        self.manifests.pin(&mut deployment, &live, digest);
        let stays_at_zero = has_no_work && live["spec"]["replicas"].as_i64().unwrap_or_default() == 0;
        if stays_at_zero {
            deployment["spec"]["replicas"] = 0.into();
        }
        self.ensure("Service", SERVICE, |_| self.manifests.service()).await?;
        let account = |more: &[String]| self.manifests.service_account(more);
        // A runtime config that names another account has left it to the user.
        if deployment["spec"]["template"]["spec"]["serviceAccountName"] == account(&[]).name() {
            let pull_secrets = shared_pull_secrets(self.ctx, self.shared).await?;
            let with_those_added_by_others = |live: &Value| {
                let present = items(&live["imagePullSecrets"]).iter().map(|secret| text(&secret["name"]).to_owned());
                account(&pull_secrets.iter().cloned().chain(present).collect::<Vec<_>>())
            };
            self.ensure("ServiceAccount", SERVICE_ACCOUNT, with_those_added_by_others).await?;
        }
        let name = deployment.name();
        stop(self.ctx, self.shared, self.manifests.revision, name).await?;
        let written = self.ensure_deployment(&deployment).await?;
        if stays_at_zero { Ok(Rollout::NotStarted) } else { rollout(name, &written) }
    }

    /// The Deployment as it is now, or null. One that an earlier revision has left under the same name does not count.
    async fn live_of(&self, desired: &Value) -> Result<Arc<Value>, ReconcileError> {
        let (api, key) = (deployments(self.ctx).await?, self.shared.key(desired.name()));
        let live = self.ctx.get_or_fetch(&api, &key, DEPLOYMENT).await?.map(|live| live.json()).transpose()?;
        Ok(live.filter(|live| has_same_selector(live, desired)).unwrap_or_default())
    }

    /// A check that changes nothing, for a revision that is about to replace another.
    pub(crate) async fn dry_run(&self, digest: Option<&Digest>) -> Result<(), PackageError> {
        let mut deployment = self.manifests.deployment(None);
        self.manifests.pin(&mut deployment, &Value::Null, digest);
        // A name that the runtime config fixes is still taken.
        deployment.set_metadata("name", self.manifests.revision.metadata.name.as_str());
        match deployments(self.ctx).await?.try_create(&deployment).await {
            Err(error) if !error.is_conflict() => Err(PackageError::from_write("its Deployment", &error)),
            _ => Ok(()),
        }
    }

    /// Merges into an object that others may add to. One that packages share stays its first owner's.
    async fn ensure(
        &self,
        kind: &str,
        watch: WatchSpec,
        desired: impl Fn(&Value) -> Value,
    ) -> Result<(), PackageError> {
        let api = self.ctx.cluster().api(&TypeRef::new("v1", kind)).await?;
        let key = self.shared.key(desired(&Value::Null).name());
        let live = self.ctx.get_or_fetch(&api, &key, watch).await?;
        let json = live.as_ref().map(|live| live.json()).transpose()?.unwrap_or_default();
        let mut desired = desired(&json);
        if let Some(other_controller) = live.as_deref().and_then(|live| self.other_controller(live)) {
            if kind == "Service" {
                return Err(conflict(kind, &key, &other_controller));
            }
            desired["metadata"]["ownerReferences"] = json["metadata"]["ownerReferences"].clone();
            let secrets = items(&desired["imagePullSecrets"]);
            // Each package would put its own first.
            if secrets.iter().all(|secret| items(&json["imagePullSecrets"]).contains(secret)) {
                desired["imagePullSecrets"] = json["imagePullSecrets"].clone();
            }
        }
        if !contains(&json, &desired) {
            create_or_merge(&api, &key, live.as_deref(), desired).await?;
        }
        Ok(())
    }

    async fn ensure_deployment(&self, desired: &Value) -> Result<Arc<Value>, PackageError> {
        let (api, key) = (deployments(self.ctx).await?, self.shared.key(desired.name()));
        let refused = |error| PackageError::from_write(format!("Deployment {key}"), &error);
        let mut live = self.ctx.get_or_fetch(&api, &key, DEPLOYMENT).await?;
        if let Some(old) = live.clone() {
            let is_replaced = !has_same_selector(&*old.json()?, desired);
            let unowned = (is_replaced && old.metadata().controller().is_none()).then(|| "something else".to_owned());
            if let Some(other_controller) = self.other_controller(&old).or(unowned) {
                return Err(conflict("Deployment", &key, &other_controller));
            }
            // A selector cannot be changed.
            if is_replaced {
                api.delete(&old, Propagation::Background).await.map_err(refused)?;
                live = None;
            }
        }
        // What two managers have applied, neither can remove.
        if let Some(old) = &live
            && let Some(entries) =
                fold_appliers(old.json()?.managed_fields(), manager::CROSSPLANE, manager::PACKAGE_RUNTIME)
            && let Some(folded) = api.set_managed_fields(old, entries).await.map_err(refused)?
        {
            live = Some(folded);
        }
        let json = live.as_ref().map(|live| live.json()).transpose()?.unwrap_or_default();
        if let Some(manager) = applier(desired, &json) {
            return match &live {
                Some(live) if !self.ctx.would_change(&api, manager, desired, live).await? => Ok(json),
                _ => Ok(self.ctx.apply(&api, manager, desired).await.map_err(refused)?.json()?),
            };
        }
        if live.is_some() && contains(&json["metadata"], &desired["metadata"]) {
            let tried = api.try_merge(&key, desired).await.map_err(refused)?;
            if tried.json()?["spec"] == json["spec"] {
                return Ok(json);
            }
        }
        Ok(create_or_merge(&api, &key, live.as_deref(), desired.clone()).await?.json()?)
    }

    /// Who controls an object, unless that is a revision of this package.
    fn other_controller(&self, object: &Object) -> Option<String> {
        let metadata = object.metadata();
        let mut same_package = self.siblings.iter().map(Arc::as_ref).chain([self.manifests.revision]);
        let controller =
            metadata.controller().filter(|owner| !same_package.any(|revision| revision.metadata.uid == owner.uid))?;
        Some(format!("{} {}", controller.kind, controller.name))
    }
}

/// Deletes the Deployments that a revision controls, except the one named `except`.
pub(crate) async fn stop(
    ctx: &ReconcileContext,
    shared: &Shared,
    revision: &Revision,
    except: &str,
) -> Result<(), ReconcileError> {
    let api = deployments(ctx).await?;
    let here = Selector { namespace: Some(shared.namespace.clone()), ..Selector::default() };
    for deployment in ctx.select(&api, here, WatchSpec { predicate: Predicate::Existence, ..DEPLOYMENT }).await? {
        let is_own = deployment.metadata().controller().is_some_and(|owner| owner.uid == revision.metadata.uid);
        if is_own && deployment.key().name() != except && !deployment.is_deleting() {
            api.delete(&deployment, Propagation::Background).await?;
        }
    }
    Ok(())
}

async fn deployments(ctx: &ReconcileContext) -> Result<Api, ReconcileError> {
    Ok(ctx.cluster().api(&TypeRef::new("apps/v1", "Deployment")).await?)
}

async fn runtime_config(ctx: &ReconcileContext, name: &str) -> Result<RuntimeConfigSpec, PackageError> {
    let api = ctx.cluster().api_of::<DeploymentRuntimeConfig>().await?;
    let config = ctx.get_or_fetch(&api, &Key::named(name), RUNTIME_CONFIG).await?;
    let config =
        config.ok_or_else(|| PackageError::Waiting(format!("DeploymentRuntimeConfig {name} does not exist")))?;
    Ok(config.view::<DeploymentRuntimeConfig>()?.spec.clone())
}

fn conflict(kind: &str, key: &Key, by: &str) -> PackageError {
    PackageError::Stalled("ObjectConflict", format!("{kind} {key} exists, and belongs to {by}"))
}

fn has_same_selector(a: &Value, b: &Value) -> bool {
    a["spec"]["selector"]["matchLabels"] == b["spec"]["selector"]["matchLabels"]
}

/// The field manager to apply a Deployment as. Without one, it is written by a merge patch.
///
/// An apply removes what a runtime config no longer says, but only if its manager alone has written that. So it goes
/// on under the name that has applied so far. Crossplane before v2.4 merged, and an apply refuses a variable that is
/// set twice.
fn applier(desired: &Value, live: &Value) -> Option<&'static str> {
    let has_written = |manager: &str, operation: &str| {
        live.managed_fields().iter().any(|entry| entry["manager"] == manager && entry["operation"] == operation)
    };
    let variables = items(&desired["spec"]["template"]["spec"]["containers"][0]["env"]);
    let names: BTreeSet<_> = variables.iter().map(|variable| text(&variable["name"])).collect();
    if names.len() < variables.len() || has_written(manager::CROSSPLANE, "Update") {
        return None;
    }
    Some(if has_written(manager::CROSSPLANE, "Apply") { manager::CROSSPLANE } else { manager::PACKAGE_RUNTIME })
}

fn rollout(name: &str, deployment: &Value) -> Result<Rollout, PackageError> {
    let (status, about) = (&deployment["status"], |what: &str| format!("Deployment {name} {what}"));
    let is_false = |r#type| Condition::of(deployment, r#type).filter(Condition::is_false);
    if deployment["spec"]["replicas"] == 0 {
        return Err(PackageError::Waiting(about("is scaled to zero")));
    }
    // The condition also holds with no pod, as it does for a Deployment that has just been scaled up from zero.
    let has_pods = status["availableReplicas"].as_i64() > Some(0);
    if !has_pods || !Condition::of(deployment, "Available").is_some_and(|available| available.is_true()) {
        let cause = Condition::of(deployment, "ReplicaFailure").or_else(|| is_false("Available"));
        let cause = cause.map(|cause| format!(": {}", cause.explanation())).unwrap_or_default();
        return Err(PackageError::Waiting(about(&format!("is not available{cause}"))));
    }
    let is_seen = status["observedGeneration"].as_i64() >= deployment.generation();
    Ok(match is_false("Progressing") {
        Some(stuck) => Rollout::UnderWay(about(&format!("is stuck: {}", stuck.explanation()))),
        None if is_seen && status["updatedReplicas"].as_i64() >= status["replicas"].as_i64() => Rollout::Done,
        None => Rollout::UnderWay(about("is rolling out")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_is_applied_as_the_one_manager_that_has_written_it() {
        let (ours, theirs) = (manager::CROSSPLANE, manager::PACKAGE_RUNTIME);
        for (writers, expected) in [
            (vec![], Some(theirs)),
            (vec![(theirs, "Apply"), ("kubectl", "Update")], Some(theirs)),
            (vec![(ours, "Apply")], Some(ours)),
            (vec![(ours, "Update"), (theirs, "Apply")], None),
        ] {
            let entry = |(manager, operation): &(&str, &str)| json!({"manager": manager, "operation": operation});
            let live = json!({"metadata": {"managedFields": writers.iter().map(entry).collect::<Value>()}});
            assert_eq!(applier(&Value::Null, &live), expected, "{writers:?}");
        }
    }
}
