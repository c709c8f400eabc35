//! Publishes a composite's connection Secret.

use plumb_api::names::manager;
use plumb_client::fields::applied_at;
use plumb_client::{Api, Object};
use plumb_compose::{Composite, connection_secret, withdrawn_keys};
use plumb_function::protocol::SecretData;
use plumb_runtime::{ReconcileContext, ReconcileError};
use serde_json::{Map, Value, json};

use super::observe;

const CONNECTION_DETAILS: &str = "connectionDetails";
const LAST_PUBLISHED: &str = "lastPublishedTime";

/// Lasts for one pass, whose status is written only at its end.
#[derive(Default)]
pub(super) struct Publisher {
    /// By the Secret's own record, which outlasts a pass that ends between writing it and writing the status.
    published_at: Option<String>,
}

impl Publisher {
    /// Brings the Secret up to date. Returns whether that changed it.
    pub(super) async fn publish(
        &mut self,
        ctx: &ReconcileContext,
        composite: &Composite<'_>,
        details: &SecretData,
    ) -> Result<bool, ReconcileError> {
        let Some(reference) = composite.connection_secret() else { return Ok(false) };
        let live = observe::secret(ctx, &reference).await?;
        self.published_at = live.as_ref().and_then(|live| applied_at(live, manager::COMPOSITE));
        let Some(secret) = connection_secret(composite, details, live.as_deref()).map_err(ReconcileError::Failed)?
        else {
            return Ok(false);
        };
        let api = observe::secrets(ctx).await?;
        let applied = ctx.apply(&api, manager::COMPOSITE, &secret).await?;
        let withdrawn = live.map(|live| withdrawn_keys(&live, &composite.rules.connection_secret_keys, details));
        remove_keys(&api, &applied, &withdrawn.unwrap_or_default()).await?;
        self.published_at = applied_at(&*applied.json()?, manager::COMPOSITE);
        Ok(true)
    }

    /// Adds the time of the last change to the status fields that the functions set.
    pub(super) fn note_in(&self, fields: &mut Map<String, Value>, composite: &Composite<'_>) {
        let stored = composite.object["status"][CONNECTION_DETAILS][LAST_PUBLISHED].as_str();
        let time = self.published_at.as_deref().max(stored).filter(|_| composite.connection_secret().is_some());
        fields.extend(time.map(|time| (CONNECTION_DETAILS.into(), json!({LAST_PUBLISHED: time}))));
    }
}

/// Removes those of some keys that a Secret has. An apply leaves a key that another manager owns too, as Crossplane or
/// a restore may.
pub(crate) async fn remove_keys(secrets: &Api, secret: &Object, keys: &[String]) -> Result<(), ReconcileError> {
    let content = secret.content()?;
    let present = keys.iter().filter(|key| !content["data"][key].is_null());
    let nulls: Map<String, Value> = present.map(|key| (key.clone(), Value::Null)).collect();
    if !nulls.is_empty() {
        secrets.merge(secret, json!({"data": nulls})).await?;
    }
    Ok(())
}
