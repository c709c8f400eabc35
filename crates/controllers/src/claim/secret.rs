//! Copies a composite's connection Secret into its claim's namespace.

use plumb_api::SecretRef;
use plumb_api::names::manager;
use plumb_client::Key;
use plumb_client::fields::applied_at;
use plumb_compose::claim::{Claim, Secrets};
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::{Event, Report};
use serde_json::{Value, json};

use crate::composite::observe::{self, SECRETS};
use crate::composite::publish;

const NOTHING_TO_COPY: &str = "The claim asks for a connection Secret, but its composite publishes none. \
                               The Composition needs spec.writeConnectionSecretsToNamespace";

/// How a claim's copy stands.
#[derive(Default)]
pub(super) struct Copied {
    pub(super) has_changed: bool,
    /// By the Secret's own record, which outlasts a pass that ends between writing it and writing the status.
    written_at: Option<String>,
}

impl Copied {
    fn of(secret: Option<&Value>, has_changed: bool) -> Self {
        Self { has_changed, written_at: secret.and_then(|secret| applied_at(secret, manager::CLAIM)) }
    }

    pub(super) fn note_in(self, report: &mut Report) {
        report
            .amendments
            .extend(self.written_at.map(|time| ("connectionDetails".into(), json!({"lastPublishedTime": time}))));
    }
}

/// Brings the copy up to date, if it is due.
pub(super) async fn copy(
    ctx: &ReconcileContext,
    claim: Claim<'_>,
    composite: &Value,
) -> Result<Copied, ReconcileError> {
    let Some(Secrets { source, copy }) = claim.secrets(composite) else { return Ok(Copied::default()) };
    let Some(source) = source else {
        ctx.record(Event::warning("PropagateConnectionSecret", NOTHING_TO_COPY));
        return Ok(Copied::default());
    };
    let api = observe::secrets(ctx).await?;
    let source = ctx.get_or_fetch(&api, &key(&source), SECRETS).await?;
    let source = source.ok_or_else(|| ReconcileError::Failed("its composite's does not exist".into()))?.json()?;
    let mut live = ctx.get(&api, &key(&copy), SECRETS).await?;
    if let Some(secret) = &live {
        let withdrawn = claim.withdrawn_keys(&*secret.json()?, &source);
        if !withdrawn.is_empty() {
            publish::remove_keys(&api, secret, &withdrawn).await?;
            live = ctx.get(&api, &key(&copy), SECRETS).await?;
        }
    }
    let stored = live.as_ref().map(|live| live.json()).transpose()?;
    let Some(secret) = claim.copy_of(composite, &source, stored.as_deref()).map_err(ReconcileError::Failed)? else {
        return Ok(Copied::of(stored.as_deref(), false));
    };
    // Keys that others have added make it differ for good.
    if let Some(live) = &live
        && !ctx.would_change(&api, manager::CLAIM, &secret, live).await?
    {
        return Ok(Copied::of(stored.as_deref(), false));
    }
    let applied = ctx.apply_over(&api, manager::CLAIM, &secret, live.as_deref()).await?;
    Ok(Copied::of(Some(&*applied.json()?), true))
}

fn key(secret: &SecretRef) -> Key {
    Key::new(Some(&secret.namespace), &secret.name)
}
