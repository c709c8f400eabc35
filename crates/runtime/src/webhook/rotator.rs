//! Keeps the certificate that is served, the Secret and the registration in step.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use plumb_api::names::manager;
use plumb_client::{Cluster, Key};
use plumb_object::TypeRef;
use plumb_object::json::fields;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::certificates::Certificates;
use crate::cache::{Query, Reflector};

/// How often the Secret is read. Watching one Secret would mean watching all. A new one changes the registration, which
/// is watched.
const INTERVAL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);
/// Keeps a conflict with another writer of the registration from becoming a tight loop.
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct CertRotator {
    pub(super) cluster: Cluster,
    pub(super) secret: Key,
    pub(super) host: String,
    pub(super) configuration: Key,
    pub(super) registration: Value,
    pub(super) identity: watch::Sender<Option<Arc<ServerConfig>>>,
    /// Asks for a sync.
    pub(super) waker: Arc<Notify>,
    /// Whether this replica leads. The lock is held for a whole sync, so that two cannot each issue a certificate.
    pub(super) leads: tokio::sync::Mutex<bool>,
}

/// The kind that registers a webhook.
pub fn configuration_type() -> TypeRef {
    TypeRef::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
}

impl CertRotator {
    pub(super) async fn run(self: Arc<Self>) {
        let configurations = loop {
            match self.cluster.api(&configuration_type()).await {
                Ok(api) => break Reflector::of(&api),
                Err(_) => sleep(RETRY).await,
            }
        };
        let _listener = configurations.store.listen(Query::One(self.configuration.clone()), self.waker.clone());
        loop {
            let delay = if self.sync().await { INTERVAL } else { RETRY };
            sleep(PAUSE).await;
            drop(timeout(delay, self.waker.notified()).await);
        }
    }

    pub(super) async fn lead(&self) {
        *self.leads.lock().await = true;
        if !self.sync().await {
            self.waker.notify_one();
        }
    }

    /// Returns whether all is in place.
    async fn sync(&self) -> bool {
        let leads = self.leads.lock().await;
        match self.try_sync(*leads).await {
            Ok(is_in_place) => is_in_place,
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "cannot set up the webhook");
                false
            }
        }
    }

    async fn try_sync(&self, leads: bool) -> Result<bool> {
        let certificates = self.certificates(leads).await.with_context(|| format!("Secret {}", self.secret))?;
        let Some(certificates) = certificates else { return Ok(false) };
        self.identity.send_replace(Some(certificates.server_config()?));
        if leads {
            let registered = self.register(&certificates).await;
            registered.with_context(|| format!("ValidatingWebhookConfiguration {}", self.configuration))?;
        }
        Ok(true)
    }

    async fn certificates(&self, leads: bool) -> Result<Option<Certificates>> {
        let secrets = self.cluster.api(&TypeRef::new("v1", "Secret")).await?;
        let secret = secrets.get(&self.secret).await?.map(|secret| secret.json()).transpose()?;
        let stored = secret.and_then(|secret| Certificates::read(&secret));
        if leads && let Some(renewed) = Certificates::renew(stored.as_ref(), &self.host, jiff::Timestamp::now())? {
            secrets.apply(manager::CROSSPLANE, &renewed.to_secret(&self.secret)).await?;
            tracing::info!(host = self.host, "issued a certificate for the webhook");
            return Ok(Some(renewed));
        }
        Ok(stored)
    }

    /// The list is replaced, not applied: Crossplane may own a `service` in it, which cannot stand beside a `url`.
    async fn register(&self, certificates: &Certificates) -> Result<()> {
        let mut webhook = self.registration.clone();
        webhook["clientConfig"]["caBundle"] = certificates.bundle().into();
        let api = self.cluster.api(&configuration_type()).await?;
        let Some(live) = api.get(&self.configuration).await? else {
            let TypeRef { api_version, kind } = api.r#type();
            let metadata = json!({"name": self.configuration.name()});
            api.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "webhooks": [webhook]}))
                .await?;
            return Ok(());
        };
        // Some platforms add a namespaceSelector to every webhook, and would add it again.
        let json = live.json()?;
        if fields(&webhook).any(|(field, value)| json["webhooks"][0][field] != *value) {
            api.merge(&live, json!({"webhooks": [webhook]})).await?;
        }
        Ok(())
    }
}
