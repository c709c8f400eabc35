//! What the controllers would do to a cluster as it stands, if they were to start now.

use anyhow::Result;
use futures::StreamExt;
use plumb_api::xrd::Xrd;
use plumb_client::{KubeContext, Selector};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_schema::Schemas;

use crate::effect::Effect;
use crate::functions::Functions;
use crate::live::Live;
use crate::platform::Platform;
use crate::world::{Overlay, World};
use crate::{Action, Context, Doubt, PARALLEL, Preview, Reach, affected, simulation};

/// What came of running composites and claims once, with dry runs for writes.
#[derive(Debug, Default)]
pub struct Rehearsal {
    /// How many were run.
    pub planned: usize,
    /// All that would happen to them and their children.
    pub consequences: Vec<Consequence>,
    /// The composites that are Ready today on terms that the status contract does not accept.
    pub doubts: Vec<Doubt>,
}

/// One thing that would happen to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consequence {
    /// What happens.
    pub action: Action,
    /// To what.
    pub resource: ObjectRef,
    /// Whose child that is.
    pub composite: Option<ObjectRef>,
    /// The fields that change, and why.
    pub details: Vec<String>,
}

/// Runs every composite and claim or, to try the built-in that could serve a Function, those composites that call it.
pub async fn rehearse(session: &KubeContext, reach: Reach, built_in: Option<&str>) -> Result<Rehearsal> {
    let (live, schemas) = (Live::new(session.cluster().clone()), Schemas::default());
    let world = World::new(&live, &schemas, Overlay::new());
    let platform = Platform::read(&world).await?;
    let context = Context { world, platform, functions: Functions::new(reach).with_built_in(built_in) };

    let mut seeds = Vec::new();
    for xrd in &context.platform.xrds {
        seeds.extend(subjects(xrd, built_in, &context).await?);
    }
    let planned = seeds.len();
    let trees = affected::trees(seeds, &context).await;
    let forecasts = trees.values().map(|seeds| simulation::take_over(&context, seeds));
    let found: Vec<_> = futures::stream::iter(forecasts).buffered(PARALLEL).collect().await;
    let (effects, doubts): (Vec<_>, Vec<_>) = found.into_iter().unzip();

    let mut doubts = doubts.concat();
    doubts.iter_mut().for_each(|doubt| doubt.cause = live.secrets.hidden_in(&doubt.cause));
    Ok(Rehearsal { planned, consequences: consequences(Preview::of(effects.concat(), planned, &live.secrets)), doubts })
}

async fn subjects(xrd: &Xrd, function: Option<&str>, context: &Context<'_>) -> Result<Vec<ObjectRef>> {
    let mut subjects = Vec::new();
    let claims = xrd.claim_type().filter(|_| function.is_none());
    for r#type in xrd.composite_type().into_iter().chain(claims) {
        for object in context.world.list(&r#type, &Selector::default()).await? {
            if let Some(function) = function
                && !calls(&object, function, xrd, context).await
            {
                continue;
            }
            subjects.push(ObjectRef::to(&object));
        }
    }
    Ok(subjects)
}

async fn calls(composite: &Document, function: &str, xrd: &Xrd, context: &Context<'_>) -> bool {
    let Ok((_, revision)) = simulation::select(context, composite, xrd).await else { return false };
    revision.spec.pipeline.iter().any(|step| step.function_ref.name == function)
}

fn consequences(preview: Preview) -> Vec<Consequence> {
    let mut all = Vec::new();
    for group in preview.groups {
        let Effect { action, changes, notes, .. } = group.effect;
        let details: Vec<String> = notes.into_iter().chain(changes.iter().map(ToString::to_string)).collect();
        all.extend(group.members.into_iter().map(|member| Consequence {
            action,
            resource: member.resource,
            composite: member.composite,
            details: details.clone(),
        }));
    }
    all
}
