//! Talks to a package's registry, as its pull secrets and the ImageConfigs say.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use plumb_api::package::{self, ImageConfig, ImageSettings, PackageOptions};
use plumb_client::Selector;
use plumb_object::TypeRef;
use plumb_object::json::{items, text};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_xpkg::{Authority, Credentials, Digest, ErrorKind, Package, Proof, Reference};

use crate::Shared;
use crate::error::PackageError;

const IMAGE_CONFIGS: WatchSpec = WatchSpec { role: "ImageConfig", predicate: Predicate::SpecOrMetadata };
pub(crate) const SECRET: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };
pub(crate) const SERVICE_ACCOUNT: WatchSpec = WatchSpec { role: "ServiceAccount", predicate: Predicate::Everything };

/// Where one image comes from. Making one contacts no registry.
pub(crate) struct Source<'a> {
    ctx: &'a ReconcileContext,
    shared: &'a Shared,
    options: &'a PackageOptions,
    pub(crate) image_settings: ImageSettings,
}

pub(crate) async fn image_configs(ctx: &ReconcileContext) -> Result<Vec<Arc<ImageConfig>>, ReconcileError> {
    let api = ctx.cluster().api_of::<ImageConfig>().await?;
    let configs = ctx.select(&api, Selector::default(), IMAGE_CONFIGS).await?;
    Ok(configs.iter().map(|config| config.view()).collect::<Result<_, _>>()?)
}

impl<'a> Source<'a> {
    pub(crate) async fn of(
        ctx: &'a ReconcileContext,
        shared: &'a Shared,
        image: &str,
        options: &'a PackageOptions,
    ) -> Result<Self, ReconcileError> {
        Ok(Self { ctx, shared, options, image_settings: ImageSettings::of(image, &image_configs(ctx).await?) })
    }

    pub(crate) fn has_policy(&self, policy: &str) -> bool {
        self.options.package_pull_policy.as_deref() == Some(policy)
    }

    /// The digest that the image has now.
    pub(crate) async fn resolve(&self) -> Result<Digest, PackageError> {
        let (reference, registries) = (self.reference()?, &self.shared.registries);
        if let Some(digest) = reference.digest() {
            return Ok(digest.clone());
        }
        if self.has_policy("Never") {
            return registries.recall(&self.image_settings.image).ok_or_else(|| self.not_cached());
        }
        let digest = self.call(|login| async move { registries.resolve(&reference, &login).await }).await?;
        // Only the pull policy Never reads this back, so a cache that cannot be written is no failure.
        let _ = registries.remember(&self.image_settings.image, &digest);
        Ok(digest)
    }

    pub(crate) async fn tags(&self) -> Result<Vec<String>, PackageError> {
        let (reference, registries) = (self.reference()?, &self.shared.registries);
        self.call(|login| async move { registries.tags(&reference, &login).await }).await
    }

    pub(crate) async fn pull(&self, digest: &Digest) -> Result<Package, PackageError> {
        let (reference, registries) = (self.reference()?, &self.shared.registries);
        if self.has_policy("Never") {
            return registries.cached_package(digest).await.ok_or_else(|| self.not_cached());
        }
        self.call(|login| async move { registries.package(&reference, digest, &login).await }).await
    }

    /// The authorities of which one must have signed the image. There are none unless an ImageConfig lists some.
    pub(crate) async fn authorities(&self) -> Result<Vec<Authority>, PackageError> {
        let Some(asked) = &self.image_settings.verification else { return Ok(Vec::new()) };
        let mut authorities = Vec::new();
        for authority in asked.value.cosign.iter().flat_map(|cosign| &cosign.authorities) {
            authorities.push(Authority { name: authority.name.clone(), proof: self.proof(authority).await? });
        }
        if authorities.is_empty() {
            let why = format!("ImageConfig {} asks for a signature, and lists no cosign authority", asked.config);
            return Err(PackageError::Stalled("InvalidImageConfig", why));
        }
        Ok(authorities)
    }

    pub(crate) async fn verify(&self, digest: &Digest, authorities: &[Authority]) -> Result<(), PackageError> {
        let (reference, registries) = (self.reference()?, &self.shared.registries);
        self.call(|login| async move { registries.verify(&reference, digest, authorities, &login).await }).await?;
        Ok(())
    }

    async fn proof(&self, authority: &package::Authority) -> Result<Proof, PackageError> {
        let key = match &authority.key {
            _ if !authority.attestations.is_empty() => return Ok(Proof::Attestations),
            None => return Ok(Proof::Keyless),
            Some(key) => key,
        };
        let (name, field) = (&key.secret_ref.name, &key.secret_ref.key);
        let secret = self.secret(name).await?;
        let pem = secret.and_then(|secret| BASE64_STANDARD.decode(secret["data"][field].as_str()?).ok());
        let missing =
            || format!("cannot verify its signature: there is no {field} in Secret {}", self.shared.key(name));
        Ok(Proof::Key {
            pem: pem.ok_or_else(|| PackageError::Failed(missing()))?,
            hash_algorithm: key.hash_algorithm.clone(),
        })
    }

    /// Makes a request with every login that applies. A pull secret that cannot be used matters only if that fails.
    async fn call<T, F>(&self, request: impl FnOnce(Credentials) -> F) -> Result<T, PackageError>
    where
        F: Future<Output = plumb_xpkg::Result<T>>,
    {
        let mut names: Vec<String> =
            self.options.package_pull_secrets.iter().map(|secret| secret.name.clone()).collect();
        names.extend(self.image_settings.pull_secret.iter().map(|setting| setting.value.clone()));
        names.extend(shared_pull_secrets(self.ctx, self.shared).await?);
        let (mut credentials, mut secret_problems) = (Credentials::docker(), String::new());
        for name in &names {
            let key = self.shared.key(name);
            match self.secret(name).await? {
                None => secret_problems += &format!("; the pull secret {key} does not exist"),
                Some(secret) => {
                    if let Err(error) = credentials.add_secret(&secret) {
                        secret_problems += &format!("; {error}");
                    }
                }
            }
        }
        let what = || format!("the registry of {}", self.image_settings.image);
        self.ctx.await_cancellable(what, request(credentials)).await?.map_err(|error| match error.kind() {
            ErrorKind::Denied | ErrorKind::NotFound => PackageError::Failed(format!("{error}{secret_problems}")),
            _ => error.into(),
        })
    }

    async fn secret(&self, name: &str) -> Result<Option<Arc<serde_json::Value>>, ReconcileError> {
        let (api, key) = (self.ctx.cluster().api(&TypeRef::new("v1", "Secret")).await?, self.shared.key(name));
        if !key.is_addressable() {
            return Ok(None);
        }
        Ok(self.ctx.get(&api, &key, SECRET).await?.map(|secret| secret.json()).transpose()?)
    }

    fn reference(&self) -> Result<Reference, PackageError> {
        Ok(self.image_settings.image.parse()?)
    }

    fn not_cached(&self) -> PackageError {
        PackageError::Failed(format!(
            "{} is not in the cache, and packagePullPolicy is Never",
            self.image_settings.image
        ))
    }
}

/// The pull secrets of our own ServiceAccount, which serve every package.
pub(crate) async fn shared_pull_secrets(
    ctx: &ReconcileContext,
    shared: &Shared,
) -> Result<Vec<String>, ReconcileError> {
    let api = ctx.cluster().api(&TypeRef::new("v1", "ServiceAccount")).await?;
    let account = ctx.get(&api, &shared.key(&shared.settings.service_account), SERVICE_ACCOUNT).await?;
    let account = account.map(|account| account.json()).transpose()?.unwrap_or_default();
    Ok(items(&account["imagePullSecrets"]).iter().map(|secret| text(&secret["name"]).to_owned()).collect())
}
