//! What applying some files would do to a live cluster. Nothing here writes to it.
//!
//! The files are laid over the cluster, and the controller's engine runs on that view. Each apply that it asks for is
//! a dry run, whose answer joins the view, so that values travel from child to child and down through nested composites
//! as they would for real. A second simulation then guesses differently at all that cannot be known yet, and whatever the
//! two disagree on is marked.

mod affected;
mod applier;
mod effect;
mod functions;
mod live;
mod memo;
mod objects;
mod platform;
pub mod print;
mod proposal;
mod rehearsal;
mod simulation;

mod trial;
mod unknown;
mod world;

use anyhow::Result;
use futures::StreamExt;
use plumb_api::manifest::Manifest;
use plumb_client::{KubeContext, Selector};

use self::affected::{Affected, Trees};
use self::effect::Effect;
pub use self::effect::{Action, Group, Preview};
use self::functions::Functions;
pub use self::functions::Reach;
use self::live::Live;
use self::platform::Platform;
use self::proposal::Proposal;
pub use self::rehearsal::{Consequence, Rehearsal, rehearse};
pub use self::simulation::Doubt;
use self::world::{Overlay, World};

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
    pub reach: Reach,
}

/// What every simulation draws on.
struct Context<'a> {
    /// The cluster with the files applied.
    world: World<'a>,
    platform: Platform,
    functions: Functions,
}

/// Works out what would follow from applying the manifests. `progress` hears how many of how many trees are done.
pub async fn preview(
    session: &KubeContext,
    manifests: Vec<Manifest>,
    options: Options,
    progress: impl Fn(usize, usize),
) -> Result<Preview> {
    let live = Live::new(session.cluster().clone());
    let proposal = Proposal::of(manifests, session.namespace(), options.field_manager.as_deref(), &live).await?;
    let world = proposal.world(&live);
    let platform = Platform::read(&world).await?;
    let context = Context { world, platform, functions: Functions::new(options.reach) };

    let selector = Selector { namespace: options.namespace, ..Selector::default() };
    let Affected { seeds, mut effects } = Affected::by(&proposal, &selector, &context).await?;
    let mut trees = affected::trees(seeds, &context).await;
    let changes = simulate_all(&context, &trees, &mut effects, &progress).await;

    // An EnvironmentConfig exists only to be read.
    let is_shared = |effect: &Effect| effect.key.is_some() && effect.member.resource.r#type.kind == "EnvironmentConfig";
    if options.follow_readers || effects.iter().any(is_shared) {
        let mut others = affected::trees(affected::everything(&selector, &context).await?, &context).await;
        others.retain(|root, _| !trees.contains_key(root));
        context.world.lay_over(changes);
        simulate_all(&context, &others, &mut effects, &progress).await;
        trees.extend(others);
    }
    effects.extend(proposal.effects.iter().cloned());
    Ok(Preview::of(effects, trees.values().map(Vec::len).sum(), &live.secrets))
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
