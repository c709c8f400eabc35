//! Finds out what serves a Function: a built-in, or something at an endpoint.

use std::sync::Arc;

use plumb_api::names::label;
use plumb_api::package::{DesiredState, Function, FunctionRevision, ImageConfig};
use plumb_builtins::{Builtin, Serving};
use plumb_client::{Key, Selector};
use plumb_function::remote::{Remote, Remotes};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};

const FUNCTION: WatchSpec = WatchSpec { role: "Function", predicate: Predicate::SpecOrMetadata };
const IMAGE_CONFIGS: WatchSpec = WatchSpec { role: "ImageConfig", predicate: Predicate::SpecOrMetadata };
/// The endpoint is in the status.
const REVISIONS: WatchSpec = WatchSpec { role: "FunctionRevision", predicate: Predicate::Everything };

/// Resolves the names of Functions, and keeps the connections to the remote ones.
pub(crate) struct Functions {
    remotes: Remotes,
}

/// What a function's package says that it can be used for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Capability {
    Composition,
    Operation,
}

impl Capability {
    fn name(self) -> &'static str {
        match self {
            Self::Composition => "composition",
            Self::Operation => "operation",
        }
    }
}

/// What answers a Function's calls.
pub(crate) enum Server {
    Builtin(Builtin),
    Remote(Arc<Remote>),
}

/// Why a Function cannot be called. Each clears when something that was read changes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FunctionUnavailable {
    #[error("Function {0:?} does not exist")]
    Missing(String),
    #[error("Function {0:?} lacks the capability {1:?}")]
    LacksCapability(String, &'static str),
    #[error("Function {0:?} {1}")]
    NotRunning(String, String),
}

impl FunctionUnavailable {
    pub(crate) const MISSING_CAPABILITIES: &str = "MissingCapabilities";

    /// The reason of `ValidPipeline=False`.
    pub(crate) fn reason(&self) -> &'static str {
        if matches!(self, Self::LacksCapability(..)) { Self::MISSING_CAPABILITIES } else { "MissingFunction" }
    }
}

impl Functions {
    pub(crate) fn new(remotes: Remotes) -> Self {
        Self { remotes }
    }

    /// The server of a Function that a Composition names.
    pub(crate) async fn for_composition(
        &self,
        ctx: &ReconcileContext,
        name: &str,
    ) -> Result<Result<Server, FunctionUnavailable>, ReconcileError> {
        self.resolve(Capability::Composition, ctx, name).await
    }

    /// The server of a Function, unless its active revision lists capabilities and this is not among them.
    pub(crate) async fn resolve(
        &self,
        capability: Capability,
        ctx: &ReconcileContext,
        name: &str,
    ) -> Result<Result<Server, FunctionUnavailable>, ReconcileError> {
        let api = ctx.cluster().api_of::<Function>().await?;
        let Some(function) = ctx.get(&api, &Key::named(name), FUNCTION).await? else {
            return Ok(Err(FunctionUnavailable::Missing(name.to_owned())));
        };
        let active = active_revision(ctx, name).await?;
        let capabilities = active.as_ref().map_or(&[][..], |active| &active.status.capabilities);
        if !capabilities.is_empty() && !capabilities.iter().any(|has| has.eq_ignore_ascii_case(capability.name())) {
            return Ok(Err(FunctionUnavailable::LacksCapability(name.to_owned(), capability.name())));
        }
        let serving = Serving::of(&*function.view()?, active.as_deref(), &image_configs(ctx).await?);
        Ok(match serving {
            Ok(Serving::Builtin(builtin)) => Ok(Server::Builtin(builtin)),
            Ok(Serving::Remote(endpoint)) => Ok(Server::Remote(self.remotes.get(endpoint))),
            Err(why) => Err(FunctionUnavailable::NotRunning(name.to_owned(), why)),
        })
    }
}

async fn image_configs(ctx: &ReconcileContext) -> Result<Vec<Arc<ImageConfig>>, ReconcileError> {
    let api = ctx.cluster().api_of::<ImageConfig>().await?;
    let configs = ctx.select(&api, Selector::default(), IMAGE_CONFIGS).await?;
    Ok(configs.iter().map(|config| config.view()).collect::<Result<_, _>>()?)
}

async fn active_revision(
    ctx: &ReconcileContext,
    function: &str,
) -> Result<Option<Arc<FunctionRevision>>, ReconcileError> {
    let api = ctx.cluster().api_of::<FunctionRevision>().await?;
    let selector = Selector::label(label::PACKAGE, function);
    // Read for its spec too, so that activating another revision ends a call that hangs.
    ctx.select(&api, selector.clone(), WatchSpec { predicate: Predicate::SpecOrMetadata, ..REVISIONS }).await?;
    let revisions = ctx.select(&api, selector, REVISIONS).await?;
    let revisions =
        revisions.iter().map(|revision| revision.view::<FunctionRevision>()).collect::<Result<Vec<_>, _>>()?;
    let active = revisions.into_iter().filter(|revision| revision.spec.desired_state == DesiredState::Active);
    Ok(active.max_by_key(|revision| revision.spec.revision))
}
