//! From the name of a config to a client for its cluster.

mod clients;
mod kubeconfig;
pub(crate) mod kubeconfig_copy;

use std::sync::Arc;

use plumb_client::{Api, ApiError, Key, Object};
use plumb_managed::{ConfigName, Failure, secret_entry};
use plumb_object::{ObjectRef, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use tokio::io::AsyncReadExt;

pub(crate) use self::clients::{Client, Clients};
use crate::Context;
use crate::api::config::{Credentials, SecretKey, Source, Spec};
use crate::api::{Family, Specified};
use crate::settings::Permission;

const CONFIGS: WatchSpec = WatchSpec { role: "ProviderConfig", predicate: Predicate::SpecOrMetadata };
const SECRETS: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };
/// The most bytes that a kubeconfig file may have, which is as much as a Secret can hold.
const MAX_KUBECONFIG: u64 = 1 << 20;

/// The cluster that a config leads to.
pub(crate) struct Connection {
    pub(crate) config: ConfigName,
    pub(crate) client: Client,
}

impl Connection {
    /// Connects by a config that the object being reconciled names.
    pub(crate) async fn open(context: &Context, ctx: &ReconcileContext, config: &ConfigName) -> Result<Self, Failure> {
        let family = Family::of(ctx);
        let object = ctx.object();
        if !family.config_kinds().contains(&config.kind()) {
            return Err(invalid(format!("spec.providerConfigRef.kind must be {}", family.config_kinds().join(" or "))));
        }
        let api = ctx.cluster().api(&family.kind(config.kind())).await?;
        let key = api.key(object.key().namespace(), &config.name);
        ctx.set_callee((config.kind(), &key));
        let found = ctx.get_or_fetch(&api, &key, CONFIGS).await?;
        let found = found.ok_or_else(|| Failure::retryable(format!("{config} does not exist")))?;
        let client = client_for(context, ctx, &found).await;
        let client = client.map_err(|failure| failure.while_trying_to(format_args!("use {config}")))?;
        Ok(Self { config: config.clone(), client })
    }

    /// The client for a kind. If there is no such kind, its arrival starts a reconcile.
    pub(crate) async fn api(&self, ctx: &ReconcileContext, r#type: &TypeRef) -> Result<Api, Failure> {
        let found = self.client.cluster.api(r#type).await;
        if let Err(ApiError::UnknownKind { .. }) = found {
            ctx.wake_on_crd_changes_in(&self.client.cluster).await;
        }
        found.map_err(|error| self.failure(error))
    }

    /// An object in whichever version is served, or nothing if it certainly does not exist.
    pub(crate) async fn find(
        &self,
        ctx: &ReconcileContext,
        target: &ObjectRef,
        watch: WatchSpec,
    ) -> Result<Option<(Api, Arc<Object>)>, Failure> {
        let finding = async {
            // Plumbline may read its own cluster's CRDs, and so can tell a kind that is gone from one that is unserved.
            if self.client.is_injected() && ctx.cluster().api_in_any_version(&target.r#type).await?.is_none() {
                return Ok(None);
            }
            let Some(api) = self.client.cluster.api_in_any_version(&target.r#type).await? else { return Ok(None) };
            let found = ctx.get_or_fetch(&api, &api.key(target.namespace.as_deref(), &target.name), watch).await?;
            Ok(found.map(|found| (api, found)))
        };
        finding.await.map_err(|error| self.failure(error))
    }

    /// The failure for an error from this cluster. It names the config where the error alone would not tell the cluster.
    pub(crate) fn failure(&self, error: ApiError) -> Failure {
        let config = &self.config;
        match error {
            ApiError::Unanswered(cause) => {
                Failure::in_doubt(format!("the cluster of {config} does not answer: {cause}"))
            }
            ApiError::Refused { code: 401, .. } => {
                self.client.expire();
                Failure::retryable(format!("the cluster of {config} does not accept its credentials"))
            }
            other => other.into(),
        }
    }
}

/// The client that a config describes, if the config may have it.
pub(crate) async fn client_for(context: &Context, ctx: &ReconcileContext, config: &Object) -> Result<Client, Failure> {
    let view: Arc<Specified<Spec>> = config.view()?;
    let tenant = config.key().namespace();
    if let Some(identity) = &view.spec.identity {
        return Err(crate::identity::refusal(&context.settings, ctx, tenant, identity).await);
    }
    let permit = |permission, action: &str| context.settings.permit(tenant, permission, action);
    let kubeconfig = match &view.spec.credentials {
        Credentials { source: Source::InjectedIdentity, .. } => {
            permit(Permission::Identity, "use the provider's service account")?;
            return context.clients.injected();
        }
        Credentials { source: Source::Secret, secret_ref: Some(entry), .. } => {
            if tenant != Some(&entry.namespace) {
                permit(Permission::Secrets, &format!("read a Secret in namespace {}", entry.namespace))?;
            }
            let permit = |permission, action: &str| context.settings.permit_secret(tenant, permission, action);
            return context.clients.for_kubeconfig(from_secret(context, ctx, config, entry).await?, permit).await;
        }
        Credentials { source: Source::Environment, env: Some(variable), .. } => {
            permit(Permission::Environment, "read the controller's environment")?;
            let unset = || invalid(format!("the environment variable {} is not set", variable.name));
            std::env::var_os(&variable.name).ok_or_else(unset)?.into_encoded_bytes()
        }
        Credentials { source: Source::Filesystem, fs: Some(file), .. } => {
            permit(Permission::Files, "read the controller's files")?;
            let unreadable = |error| Failure::retryable(format!("the file {} cannot be read: {error}", file.path));
            from_file(&file.path).await.map_err(unreadable)?
        }
        Credentials { source, .. } => return Err(invalid(why_incomplete(*source))),
    };
    context.clients.for_kubeconfig(kubeconfig, permit).await
}

fn why_incomplete(source: Source) -> String {
    let field = match source {
        Source::Secret => "secretRef",
        Source::Environment => "env",
        Source::Filesystem => "fs",
        Source::None | Source::InjectedIdentity => {
            return format!("spec.credentials.source {source:?} leads to no cluster");
        }
    };
    format!("spec.credentials.source {source:?} needs spec.credentials.{field}")
}

async fn from_secret(
    context: &Context,
    ctx: &ReconcileContext,
    config: &Object,
    entry: &SecretKey,
) -> Result<Vec<u8>, Failure> {
    let api = ctx.cluster().api(&TypeRef::new("v1", "Secret")).await?;
    let key = Key::new(Some(&entry.namespace), &entry.name);
    let secret = ctx.get(&api, &key, SECRETS).await?;
    if secret.is_none()
        && ctx.object().is_deleting()
        && let Some(kubeconfig) = kubeconfig_copy::read(context, ctx, config, entry).await?
    {
        return Ok(kubeconfig);
    }
    let secret = secret.ok_or_else(|| Failure::retryable(format!("Secret {key} does not exist")))?.json()?;
    secret_entry(&secret, &entry.key)
        .ok_or_else(|| Failure::retryable(format!("Secret {key} has no key {}", entry.key)))
}

async fn from_file(path: &str) -> std::io::Result<Vec<u8>> {
    let metadata = tokio::fs::metadata(path).await?;
    if !metadata.is_file() || metadata.len() > MAX_KUBECONFIG {
        return Err(std::io::Error::other("it is not a regular file of at most 1 MiB"));
    }
    let mut content = Vec::new();
    tokio::fs::File::open(path).await?.take(MAX_KUBECONFIG).read_to_end(&mut content).await?;
    Ok(content)
}

fn invalid(message: String) -> Failure {
    Failure::terminal("InvalidProviderConfig", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_has_at_most_1_mib() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (bytes, read) in [(1 << 20, Some(1 << 20)), ((1 << 20) + 1, None)] {
            file.as_file().set_len(bytes).unwrap();
            assert_eq!(from_file(file.path().to_str().unwrap()).await.ok().map(|content| content.len()), read);
        }
    }
}
