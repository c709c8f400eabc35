//! Whether anything needs the pods of a safe-start provider yet.

use plumb_api::managed::{ActivationPolicy, Mrd, Pattern};
use plumb_api::package::{InstalledObject, SAFE_START, has_capability};
use plumb_client::{Key, Selector};
use plumb_object::Kind;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};

use super::installed::{self, OBJECT};
use super::objects::WEBHOOK_KINDS;

const POLICIES: WatchSpec = WatchSpec { role: ActivationPolicy::KIND, predicate: Predicate::SpecOrMetadata };

/// Whether a package would have nothing to do until one of its ManagedResourceDefinitions is activated.
pub(super) async fn awaits_activation(
    ctx: &ReconcileContext,
    capabilities: &[String],
    objects: &[InstalledObject],
) -> Result<bool, ReconcileError> {
    let definitions: Vec<_> = objects.iter().filter(|object| object.kind == Mrd::KIND).collect();
    // An admission webhook without a pod would refuse whatever it matches.
    let has_webhook = objects.iter().any(|object| WEBHOOK_KINDS.contains(&object.kind.as_str()));
    if !has_capability(capabilities, SAFE_START) || definitions.is_empty() || has_webhook {
        return Ok(false);
    }
    // A policy that has yet to act counts already, or the provider would be Healthy for a moment with no pod.
    let patterns = activation_patterns(ctx).await?;
    for definition in definitions {
        if patterns.iter().any(|pattern| pattern.matches(&definition.name))
            || !installed::is_inactive(ctx, definition).await?
            || has_crd(ctx, definition).await?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn activation_patterns(ctx: &ReconcileContext) -> Result<Vec<Pattern>, ReconcileError> {
    let api = ctx.cluster().api_of::<ActivationPolicy>().await?;
    let mut patterns = Vec::new();
    for policy in ctx.select(&api, Selector::default(), POLICIES).await? {
        let policy = policy.view::<ActivationPolicy>()?;
        patterns.extend(policy.spec.activate.iter().filter_map(|text| text.parse::<Pattern>().ok()));
    }
    Ok(patterns)
}

/// An inactive definition has a CRD, and maybe objects, if something installed its kind before it.
async fn has_crd(ctx: &ReconcileContext, definition: &InstalledObject) -> Result<bool, ReconcileError> {
    Ok(ctx.get(ctx.cluster().crd_changes(), &Key::named(&definition.name), OBJECT).await?.is_some())
}
