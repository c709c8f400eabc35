//! What the controllers would do to a cluster as it stands, if they were to start now.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::StreamExt;
use plumb_api::xrd::Xrd;
use plumb_client::{KubeContext, Selector};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_schema::Schemas;

use crate::effect::Effect;
use crate::functions::Functions;
use crate::live::LiveCluster;
use crate::view::ClusterView;
use crate::{Action, Context, FunctionOptions, PARALLEL, ReadinessWarning, affected, simulation};

/// What came of running composites and claims once, with dry runs for writes.
#[derive(Debug, Default)]
pub struct TakeoverDryRun {
    /// How many were run.
    pub planned: usize,
    /// All that would happen to them and their children.
    pub changes: Vec<PlannedChange>,
    /// The composites that are Ready today on terms that the status contract does not accept.
    pub readiness_warnings: Vec<ReadinessWarning>,
    /// By Function, the steps that went to its package in place of its built-in, each with the reason.
    pub package_steps: BTreeMap<String, BTreeSet<String>>,
}

/// One thing that would happen to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedChange {
    /// What happens.
    pub action: Action,
    /// To what.
    pub resource: ObjectRef,
    /// Whose child that is.
    pub composite: Option<ObjectRef>,
    /// The fields that change, and why.
    pub details: Vec<String>,
}

impl PlannedChange {
    fn of(effect: Effect) -> Self {
        let mut details = effect.notes;
        details.extend(effect.changes.iter().map(ToString::to_string));
        Self { action: effect.action, resource: effect.resource, composite: effect.composite, details }
    }
}

/// Runs every composite and claim or, to try the built-in that could serve a Function, those composites that call it.
pub async fn dry_run_takeover(
    session: &KubeContext,
    function_options: FunctionOptions,
    built_in: Option<&str>,
) -> Result<TakeoverDryRun> {
    let live = LiveCluster::new(session.cluster().clone());
    let schemas = Schemas::default();
    let view = ClusterView::unchanged(&live, &schemas);
    let context = Context::new(view, Functions::new(function_options).with_built_in(built_in)).await?;

    let mut seeds = Vec::new();
    for xrd in &context.definitions.xrds {
        seeds.extend(objects(xrd, built_in, &context).await?);
    }
    let planned = seeds.len();
    let trees = affected::trees(seeds, &context).await;
    let simulations = trees.values().map(|seeds| simulation::take_over(&context, seeds));
    let found: Vec<_> = futures::stream::iter(simulations).buffered(PARALLEL).collect().await;

    let mut dry_run =
        TakeoverDryRun { planned, package_steps: context.functions.package_steps(), ..TakeoverDryRun::default() };
    for (effects, warnings) in found {
        for mut effect in effects {
            effect.redact(&live.secrets);
            dry_run.changes.push(PlannedChange::of(effect));
        }
        for mut warning in warnings {
            warning.cause = live.secrets.hidden_in(&warning.cause);
            dry_run.readiness_warnings.push(warning);
        }
    }
    dry_run.changes.sort_by_key(|change| change.action);
    Ok(dry_run)
}

/// The composites and claims of an XRD or, given a Function, the composites that call it.
async fn objects(xrd: &Xrd, function: Option<&str>, context: &Context<'_>) -> Result<Vec<ObjectRef>> {
    let mut objects = Vec::new();
    let claims = xrd.claim_type().filter(|_| function.is_none());
    for r#type in xrd.composite_type().into_iter().chain(claims) {
        for object in context.view.list(&r#type, &Selector::default()).await? {
            if let Some(function) = function
                && !calls(&object, function, xrd, context).await
            {
                continue;
            }
            objects.push(ObjectRef::to(&object));
        }
    }
    Ok(objects)
}

async fn calls(composite: &Document, function: &str, xrd: &Xrd, context: &Context<'_>) -> bool {
    let Ok((_, revision)) = simulation::select(context, composite, xrd).await else { return false };
    revision.spec.pipeline.iter().any(|step| step.function_ref.name == function)
}
