//! Copies a composite's connection Secret into its claim's namespace.

use plumb_api::SecretRef;
use plumb_api::names::manager;
use plumb_compose::claim::{Claim, Secrets};
use plumb_runtime::{Halt, Key, Pass};
use plumb_status::{Event, Report};
use serde_json::{Value, json};

use crate::composite::observe::{self, SECRETS};

const NOTHING_TO_COPY: &str = "The claim asks for a connection Secret, but its composite publishes none. \
                               The Composition needs spec.writeConnectionSecretsToNamespace";

/// Brings the copy up to date, if it is due. Returns whether that changed it.
pub(super) async fn copy(pass: &Pass, claim: Claim<'_>, composite: &Value) -> Result<bool, Halt> {
    let Some(Secrets { source, copy }) = claim.secrets(composite) else { return Ok(false) };
    let Some(source) = source else {
        pass.record(Event::warning("PropagateConnectionSecret", NOTHING_TO_COPY));
        return Ok(false);
    };
    let api = observe::secrets(pass).await?;
    let source = pass.get_for_certain(&api, &key(&source), SECRETS).await?;
    let source = source.ok_or_else(|| Halt::Failed("its composite's does not exist".into()))?.json()?;
    let live = pass.get(&api, &key(&copy), SECRETS).await?;
    let stored = live.as_ref().map(|live| live.json()).transpose()?;
    let Some(secret) = claim.copy_of(composite, &source, stored.as_deref()).map_err(Halt::Failed)? else {
        return Ok(false);
    };
    // Keys that others have added make it differ for good.
    if let Some(live) = &live
        && !pass.would_change(&api, manager::CLAIM, &secret, live).await?
    {
        return Ok(false);
    }
    pass.apply_over(&api, manager::CLAIM, &secret, live.as_deref()).await?;
    Ok(true)
}

pub(super) fn note_time(report: &mut Report) {
    let details = json!({"lastPublishedTime": format!("{:.0}", jiff::Timestamp::now())});
    report.fields.get_or_insert_default().insert("connectionDetails".into(), details);
}

fn key(secret: &SecretRef) -> Key {
    Key::new(Some(&secret.namespace), &secret.name)
}
