//! What applying or deleting some files would do to a live cluster. Nothing here writes to it.
//!
//! The files are laid over the cluster, and the controller's engine runs on that view. Each apply that it asks for is
//! a dry run, whose answer joins the view, so that values travel from child to child and down through nested composites
//! as they would for real. A second simulation then guesses differently at all that cannot be known yet, and whatever the
//! two disagree on is marked.

mod affected;
mod applier;
mod definitions;
mod deleted_files;
mod dry_run;
mod effect;
mod files;
mod functions;
mod group;
mod live;
mod memo;
pub mod print;
mod simulation;
mod takeover;
mod unknown;
mod upgrades;
mod view;

use anyhow::Result;
use futures::StreamExt;
use plumb_api::manifest::Manifest;
use plumb_api::package::Function;
use plumb_client::{KubeContext, Selector};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};

use self::affected::{Affected, Trees};
use self::definitions::Definitions;
pub use self::deleted_files::preview_deletion;
pub use self::effect::Action;
use self::effect::Effect;
use self::files::AppliedFiles;
pub use self::functions::FunctionOptions;
use self::functions::Functions;
pub use self::group::Preview;
use self::live::LiveCluster;
pub use self::simulation::ReadinessWarning;
pub use self::takeover::{PlannedChange, TakeoverDryRun, dry_run_takeover};
use self::view::{ClusterView, Overlay};

/// How many trees of composites are worked on at once.
const PARALLEL: usize = 16;

/// How to plan.
#[derive(Clone, Debug)]
pub struct Options {
    /// The manager that will apply the files on the server. Without one, each object goes by how it was last applied.
    pub field_manager: Option<String>,
    /// The only namespace whose composites count.
    pub namespace: Option<String>,
    /// Whether to plan all other composites too, in case they read something that changes.
    pub follow_readers: bool,
    /// How to call functions that are not built in.
    pub function_options: FunctionOptions,
}

/// What all simulations share.
struct Context<'a> {
    /// The cluster with the files applied or deleted.
    view: ClusterView<'a>,
    definitions: Definitions,
    functions: Functions,
}

impl<'a> Context<'a> {
    async fn new(view: ClusterView<'a>, functions: Functions) -> Result<Self> {
        let definitions = Definitions::read(&view).await?;
        Ok(Self { view, definitions, functions })
    }
}

/// Works out what would follow from applying the manifests. `progress` hears how many of how many trees are done.
pub async fn preview(
    session: &KubeContext,
    manifests: Vec<Manifest>,
    options: Options,
    progress: impl Fn(usize, usize),
) -> Result<Preview> {
    let live = LiveCluster::new(session.cluster().clone());
    let files = AppliedFiles::of(manifests, session.namespace(), options.field_manager.as_deref(), &live).await?;
    let context = Context::new(files.view(&live), Functions::new(options.function_options.clone())).await?;
    let mut seeds = files.named.clone();
    // An edit to a child, such as its prune annotation, may change what its parent does with it.
    seeds.extend(files.edited.iter().filter_map(|object| context.definitions.parent_of(object)));
    let (mut effects, planned) = simulate_affected(&context, &seeds, &files.edited, &options, &progress).await?;
    effects.extend(simulation::after_edits(&context, &files.edited).await);
    for object in &files.edited {
        let has_endpoint = object.is::<Function>() && options.function_options.endpoints.contains_key(object.name());
        if !has_endpoint {
            let stored = context.view.stored(&ObjectRef::to(object)).await?;
            effects.extend(upgrades::warn_of_new_package(stored.as_deref(), object));
        }
    }
    effects.extend(files.effects.iter().cloned());
    Ok(Preview::of(effects, planned, &live.secrets))
}

/// Simulates the composites and claims among `named`, and those that the `changed` objects affect. Returns the effects,
/// and how many composites and claims the simulations started from.
async fn simulate_affected(
    context: &Context<'_>,
    named: &[ObjectRef],
    changed: &[Document],
    options: &Options,
    progress: &impl Fn(usize, usize),
) -> Result<(Vec<Effect>, usize)> {
    let selector = Selector { namespace: options.namespace.clone(), ..Selector::default() };
    let Affected { seeds, mut effects } = Affected::by(named, changed, &selector, context).await?;
    let mut trees = affected::trees(seeds, context).await;
    let changes = simulate_all(context, &trees, &mut effects, progress).await;

    // An EnvironmentConfig exists only to be read.
    let is_shared = |effect: &Effect| effect.key.is_some() && effect.resource.r#type.kind == "EnvironmentConfig";
    if options.follow_readers || effects.iter().any(is_shared) {
        let mut others = affected::trees(affected::everything(&selector, context).await?, context).await;
        others.retain(|root, _| !trees.contains_key(root));
        context.view.extend_overlay(changes);
        simulate_all(context, &others, &mut effects, progress).await;
        trees.extend(others);
    }
    Ok((effects, trees.values().map(Vec::len).sum()))
}

/// Adds the effects in some trees, and returns the objects as they would be.
async fn simulate_all(
    context: &Context<'_>,
    trees: &Trees,
    effects: &mut Vec<Effect>,
    progress: &impl Fn(usize, usize),
) -> Overlay {
    let simulations = trees.values().map(|seeds| simulation::effects(context, seeds));
    let mut simulations = futures::stream::iter(simulations).buffered(PARALLEL).enumerate();
    let mut changes = Overlay::new();
    while let Some((index, (found, changed))) = simulations.next().await {
        effects.extend(found);
        changes.extend(changed);
        progress(index + 1, trees.len());
    }
    changes
}
