//! Copies a composite's connection Secret into its claim's namespace.

use plumb_api::names::manager;
use plumb_object::ObjectRef;
use plumb_status::{Event, Report};
use serde_json::{Value, json};

use crate::backend::{Backend, Error, Get, Precondition, Result, StoredObject, Watch};
use crate::claim::{Claim, Secrets};
use crate::reconcile::secret;

const NOTHING_TO_COPY: &str = "The claim asks for a connection Secret, but its composite publishes none. \
                               The Composition needs spec.writeConnectionSecretsToNamespace";

/// How a claim's copy stands.
#[derive(Default)]
pub(super) struct Copied {
    pub(super) has_changed: bool,
    written_at: Option<String>,
}

impl Copied {
    fn of(copy: Option<&Value>, has_changed: bool) -> Self {
        Self { has_changed, written_at: copy.and_then(|copy| secret::applied_at(copy, manager::CLAIM)) }
    }

    pub(super) fn note_in(self, report: &mut Report) {
        if let Some(time) = self.written_at {
            report.amendments.insert("connectionDetails".into(), json!({"lastPublishedTime": time}));
        }
    }
}

/// Brings the copy up to date, if it is due.
pub(super) async fn connection_secret(backend: &impl Backend, claim: Claim<'_>, composite: &Value) -> Result<Copied> {
    let Some(Secrets { source, copy }) = claim.secrets(composite) else { return Ok(Copied::default()) };
    let Some(source) = source else {
        backend.record(Event::warning("PropagateConnectionSecret", NOTHING_TO_COPY), None);
        return Ok(Copied::default());
    };
    let source = backend.get(&ObjectRef::from(&source), Get::CacheOrServer(Watch::Secret)).await?;
    let source = source.ok_or_else(|| Error::Failed("its composite's does not exist".into()))?.json()?;
    let mut live = secret::get(backend, &copy).await?;
    if let Some(outdated) = &live {
        let withdrawn = claim.withdrawn_keys(&*outdated.json()?, &source);
        if !withdrawn.is_empty() {
            secret::remove_keys(backend, outdated, &withdrawn).await?;
            live = secret::get(backend, &copy).await?;
        }
    }
    let stored = live.as_ref().map(StoredObject::json).transpose()?;
    let Some(manifest) = claim.copy_of(composite, &source, stored.as_deref()).map_err(Error::Failed)? else {
        return Ok(Copied::of(stored.as_deref(), false));
    };
    // Keys that others have added make it differ for good.
    if let Some(live) = &live
        && !backend.would_change(manager::CLAIM, &manifest, live).await?
    {
        return Ok(Copied::of(stored.as_deref(), false));
    }
    let applied = backend.apply(manager::CLAIM, &manifest, Precondition::unchanged(live.as_ref())).await?;
    Ok(Copied::of(Some(&*applied.json()?), true))
}
