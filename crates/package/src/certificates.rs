//! The Secrets with which packages and their callers prove themselves to each other.

mod issue;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use plumb_client::{Api, Cluster, Key, Object};
use plumb_function::protocol::SecretData;
use plumb_function::remote::CertificateSource;
use plumb_object::json::text;
use plumb_object::{ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Event;
use serde_json::{Value, json};

pub(crate) use self::issue::{AUTHORITY_LIFETIME, Purpose};
use self::issue::{CertifiedKey, Review};
use crate::Shared;
use crate::error::PackageError;
use crate::json::contains;
use crate::source::SECRET;
use crate::write::create_or_merge;

const AUTHORITY: &str = "crossplane-root-ca";
/// On a Secret whose certificate has replaced another, and on the pods that must restart to load it.
pub(crate) const ROTATED_AT: &str = "plumbline.dev/rotated-at";
/// On a Secret that we have filled: the SHA-256 of the certificate, since another may have filled it since.
const ISSUED: &str = "plumbline.dev/issued";

/// What is in a package's Secret.
#[derive(Clone, Debug, Default)]
pub(crate) struct IssuedCertificate {
    /// What vouches for the certificate, in base64.
    pub(crate) ca_bundle: String,
    /// Identifies that bundle. It is empty while the certificate is another's, whose webhooks are left as they are.
    pub(crate) ca_fingerprint: String,
    pub(crate) rotated_at: Option<String>,
}

impl IssuedCertificate {
    pub(crate) fn of(secret: &Value) -> Self {
        let data = &secret["data"];
        let ca_bundle = data["ca.crt"].as_str().unwrap_or(text(&data["tls.crt"])).to_owned();
        let is_ours = secret.annotation(ISSUED) == Some(&fingerprint(text(&data["tls.crt"])));
        Self {
            ca_fingerprint: if is_ours { fingerprint(&ca_bundle) } else { String::new() },
            rotated_at: secret.annotation(ROTATED_AT).map(Into::into),
            ca_bundle,
        }
    }

    /// Adds a Service's name to the fingerprint, since webhooks must be registered again when that changes too.
    pub(crate) fn served_at(mut self, service: &str) -> Self {
        if !self.ca_fingerprint.is_empty() {
            self.ca_fingerprint = fingerprint(&format!("{} {service}", self.ca_fingerprint));
        }
        self
    }

    /// Treats a certificate that an external runtime has issued as our own, since we still register its webhooks.
    pub(crate) fn treated_as_ours(self) -> Self {
        Self { ca_fingerprint: fingerprint(&self.ca_bundle), ..self }
    }
}

/// Keeps certificates valid.
pub(crate) struct Issuer<'a> {
    ctx: &'a ReconcileContext,
    shared: &'a Shared,
    api: Api,
    authority: CertifiedKey,
}

impl<'a> Issuer<'a> {
    /// Creates or renews the authority, if that is due. A damaged one is reported, since replacing it restarts every
    /// pod.
    pub(crate) async fn new(ctx: &'a ReconcileContext, shared: &'a Shared) -> Result<Self, PackageError> {
        let api = ctx.cluster().api(&secret_type()).await?;
        let mut issuer = Self { ctx, shared, api, authority: CertifiedKey::default() };
        let _guard = shared.issuing.lock().await;
        let (live, json) = issuer.read(AUTHORITY).await?;
        let stored = Some(pair_in(&json)).filter(|pair| !pair.certificate.is_empty() && !pair.key.is_empty());
        let renewed =
            issue::renew_authority(stored.as_ref(), Timestamp::now()).map_err(|error| issuer.unusable(&error))?;
        if let Some(renewed) = &renewed {
            issuer.write(AUTHORITY, live.as_deref(), json!({"data": data_of(renewed)})).await?;
        }
        issuer.authority = renewed.or(stored).unwrap_or_default();
        if let Some(time) = issue::authority_renewal(&issuer.authority) {
            issuer.run_again_at(time);
        }
        Ok(issuer)
    }

    /// Makes sure that a Secret has a certificate that is good for `purpose`, and that `owner` controls it.
    pub(crate) async fn ensure(
        &self,
        name: &str,
        purpose: &Purpose,
        owner: Option<&OwnerReference>,
    ) -> Result<IssuedCertificate, PackageError> {
        let _guard = self.shared.issuing.lock().await;
        let (live, json) = self.read(name).await?;
        let now = Timestamp::now();
        let metadata = live.as_ref().map(|live| live.metadata()).unwrap_or_default();
        // A Provider and a Function of one name would overwrite each other for ever.
        if let Some(other_controller) =
            metadata.controller().filter(|controller| owner.is_some_and(|owner| owner.kind != controller.kind))
        {
            let why = format!(
                "Secret {} exists, and belongs to {} {}",
                self.shared.key(name),
                other_controller.kind,
                other_controller.name
            );
            return Err(PackageError::Stalled("ObjectConflict", why));
        }
        let stored = pair_in(&json);
        let mut patch = json!({});
        match issue::review(&stored, &decoded(&json, "ca.crt"), &self.authority, purpose, now) {
            Review::Foreign => return Ok(IssuedCertificate::of(&json)),
            Review::GoodUntil(time) => self.run_again_at(time),
            Review::Replace => patch = self.fresh(name, purpose, now, !stored.certificate.is_empty())?,
        }
        if let Some(owner) = owner {
            patch.set_metadata("ownerReferences", json!([owner]));
        }
        if contains(&json, &patch) {
            return Ok(IssuedCertificate::of(&json));
        }
        Ok(IssuedCertificate::of(&*self.write(name, live.as_deref(), patch).await?.json()?))
    }

    fn fresh(&self, name: &str, purpose: &Purpose, now: Timestamp, is_rotation: bool) -> Result<Value, PackageError> {
        let lifetime = self.shared.settings.package_certificate_lifetime;
        let pair = issue::issue(&self.authority, purpose, now, lifetime).map_err(|error| self.unusable(&error))?;
        let mut data = data_of(&pair);
        data["ca.crt"] = BASE64_STANDARD.encode(&self.authority.certificate).into();
        let mut annotations = json!({ISSUED: fingerprint(text(&data["tls.crt"]))});
        if is_rotation {
            annotations[ROTATED_AT] = format!("{now:.3}").into();
            self.ctx.record(Event::normal("RotateCertificate", format!("Replaced the certificate in Secret {name}")));
        }
        Ok(json!({"metadata": {"annotations": annotations}, "data": data}))
    }

    async fn read(&self, name: &str) -> Result<(Option<Arc<Object>>, Arc<Value>), ReconcileError> {
        let live = self.ctx.get_or_fetch(&self.api, &self.shared.key(name), SECRET).await?;
        let json = live.as_ref().map(|live| live.json()).transpose()?.unwrap_or_default();
        Ok((live, json))
    }

    async fn write(&self, name: &str, live: Option<&Object>, patch: Value) -> Result<Arc<Object>, PackageError> {
        create_or_merge(&self.api, &self.shared.key(name), live, patch).await
    }

    fn run_again_at(&self, time: Timestamp) {
        self.ctx.run_again_within(time.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    }

    fn unusable(&self, error: &anyhow::Error) -> PackageError {
        PackageError::Failed(format!("cannot issue certificates with Secret {}: {error:#}", self.shared.key(AUTHORITY)))
    }
}

/// The Secret with the certificate for calling functions.
pub struct ClientCertificate {
    cluster: Cluster,
    secret: Key,
}

impl ClientCertificate {
    pub(crate) fn new(cluster: Cluster, secret: Key) -> Self {
        Self { cluster, secret }
    }

    async fn secret(&self) -> Result<Option<Arc<Value>>, ReconcileError> {
        let secret = self.cluster.api(&secret_type()).await?.get(&self.secret).await?;
        Ok(secret.map(|secret| secret.json()).transpose()?)
    }
}

#[async_trait]
impl CertificateSource for ClientCertificate {
    async fn read(&self) -> Result<Option<SecretData>, String> {
        let secret = self.secret().await.map_err(|error| format!("cannot read Secret {}: {error}", self.secret))?;
        let secret = secret.filter(|secret| secret["data"]["tls.crt"].is_string());
        Ok(secret.map(|secret| {
            ["tls.crt", "tls.key", "ca.crt"].map(|key| (key.into(), decoded(&secret, key).into())).into()
        }))
    }
}

pub(crate) fn secret_type() -> TypeRef {
    TypeRef::new("v1", "Secret")
}

fn decoded(secret: &Value, key: &str) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default()).into_owned()
}

fn pair_in(secret: &Value) -> CertifiedKey {
    CertifiedKey { certificate: decoded(secret, "tls.crt"), key: decoded(secret, "tls.key") }
}

fn data_of(pair: &CertifiedKey) -> Value {
    json!({"tls.crt": BASE64_STANDARD.encode(&pair.certificate), "tls.key": BASE64_STANDARD.encode(&pair.key)})
}

fn fingerprint(text: &str) -> String {
    plumb_xpkg::Digest::of(text.as_bytes()).hex().to_owned()
}
