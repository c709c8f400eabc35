//! What the controllers would do to a cluster as it stands, if they were to start now.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::StreamExt;
use plumb_api::xrd::Xrd;
use plumb_client::{KubeContext, Selector};
use plumb_compose::{Composite, Rules};
use plumb_object::ObjectRef;
use plumb_schema::Schemas;

use crate::effect::{Effect, address};
use crate::functions::Functions;
use crate::live::Live;
use crate::platform::Platform;
use crate::world::{Overlay, World};
use crate::{Action, Context, PARALLEL, Preview, Reach, affected, forecast};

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

/// Why a composite that is Ready would not be, if it were new.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// The composite.
    pub composite: ObjectRef,
    /// Whether it stops being Ready for its generation at once, and not only at an edit.
    pub is_immediate: bool,
    /// The deepest cause.
    pub cause: String,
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
    let forecasts = trees.values().map(|seeds| forecast::rehearse(&context, seeds));
    let found: Vec<_> = futures::stream::iter(forecasts).buffered(PARALLEL).collect().await;
    let (effects, doubts): (Vec<_>, Vec<_>) = found.into_iter().unzip();

    let mut doubts = doubts.concat();
    doubts.iter_mut().for_each(|doubt| doubt.cause = live.secrets.hidden_in(&doubt.cause));
    Ok(Rehearsal { planned, consequences: consequences(Preview::of(effects.concat(), planned, &live.secrets)), doubts })
}

async fn subjects(xrd: &Xrd, function: Option<&str>, context: &Context<'_>) -> Result<Vec<ObjectRef>> {
    let (rules, mut subjects) = (Rules::from(xrd), Vec::new());
    let claims = xrd.claim_type().filter(|_| function.is_none());
    for r#type in xrd.composite_type().into_iter().chain(claims) {
        let mut objects = context.world.list(&r#type, &Selector::default()).await?;
        objects.retain(|object| {
            function.is_none_or(|name| calls(&Composite::new(object.clone(), &rules), xrd, context).contains(name))
        });
        subjects.extend(objects.iter().map(|object| ObjectRef::to(object)));
    }
    Ok(subjects)
}

fn calls<'a>(composite: &Composite<'_>, xrd: &Xrd, context: &'a Context<'_>) -> BTreeSet<&'a str> {
    let revision = context.platform.select(composite, xrd).ok().map(|(_, revision)| revision);
    revision.into_iter().flat_map(|it| &it.spec.pipeline).map(|step| step.function_ref.name.as_str()).collect()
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

impl Doubt {
    pub(crate) fn about(composite: &Composite<'_>, is_immediate: bool, cause: String) -> Self {
        Self { composite: address(&ObjectRef::to(&composite.object)), is_immediate, cause }
    }
}
