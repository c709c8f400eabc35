//! Publishes a composite's connection Secret.

use plumb_api::names::manager;
use plumb_function::protocol::SecretData;
use serde_json::{Map, Value, json};

use crate::Composite;
use crate::backend::{Backend, Error, Precondition, Result, StoredObject};
use crate::composite::connection::{connection_secret, withdrawn_keys};
use crate::reconcile::secret;

const CONNECTION_DETAILS: &str = "connectionDetails";
const LAST_PUBLISHED: &str = "lastPublishedTime";

/// Lasts for one reconcile, whose status is written only at its end.
#[derive(Default)]
pub(super) struct Publisher {
    published_at: Option<String>,
}

impl Publisher {
    /// Brings the Secret up to date. Returns whether that changed it.
    pub(super) async fn publish(
        &mut self,
        backend: &impl Backend,
        composite: &Composite<'_>,
        details: &SecretData,
    ) -> Result<bool> {
        let Some(reference) = composite.connection_secret() else { return Ok(false) };
        let live = secret::get(backend, &reference).await?.map(|live| live.json()).transpose()?;
        self.published_at = live.as_ref().and_then(|live| secret::applied_at(live, manager::COMPOSITE));
        let Some(manifest) = connection_secret(composite, details, live.as_deref()).map_err(Error::Failed)? else {
            return Ok(false);
        };
        let applied = backend.apply(manager::COMPOSITE, &manifest, Precondition::None).await?;
        if let Some(live) = live {
            let withdrawn = withdrawn_keys(&live, &composite.rules.connection_secret_keys, details);
            secret::remove_keys(backend, &applied, &withdrawn).await?;
        }
        self.published_at = secret::applied_at(&*applied.json()?, manager::COMPOSITE);
        Ok(true)
    }

    /// Adds the time of the last change to the status fields that the functions set.
    pub(super) fn note_in(&self, fields: &mut Map<String, Value>, composite: &Composite<'_>) {
        let stored = composite.object["status"][CONNECTION_DETAILS][LAST_PUBLISHED].as_str();
        if let Some(time) = self.published_at.as_deref().max(stored)
            && composite.connection_secret().is_some()
        {
            fields.insert(CONNECTION_DETAILS.into(), json!({LAST_PUBLISHED: time}));
        }
    }
}
