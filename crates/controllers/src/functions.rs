//! Finds out what serves a step of a pipeline: a built-in, or something at an endpoint.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::composition::PipelineStep;
use plumb_api::names::label;
use plumb_api::package::{DesiredState, Function, FunctionRevision, ImageConfig, lack_annotation};
use plumb_builtins::{Builtin, Serving, StepServing, lack_in};
use plumb_client::{Key, Selector};
use plumb_engine::operation::VALID_PIPELINE;
use plumb_function::CallError;
use plumb_function::protocol::{Request, Response};
use plumb_function::remote::{Remote, Remotes};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::Condition;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::backend::StepOutputs;

/// How often the built-ins drop what they have compiled for revisions that are no longer in use.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

const FUNCTION: WatchSpec = WatchSpec { role: "Function", predicate: Predicate::SpecOrMetadata };
const IMAGE_CONFIGS: WatchSpec = WatchSpec { role: "ImageConfig", predicate: Predicate::SpecOrMetadata };
/// The endpoint is in the status.
const REVISIONS: WatchSpec = WatchSpec { role: "FunctionRevision", predicate: Predicate::Everything };

/// Resolves the names of Functions, and keeps the connections to the remote ones.
pub(crate) struct Functions {
    remotes: Remotes,
    pub(crate) outputs: StepOutputs,
    _sweeper: AbortOnDropHandle<()>,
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
    /// A built-in, and for the runs that it cannot finish its package, if that is running.
    BuiltinFirst(Builtin, Option<Arc<Remote>>),
    Remote(Arc<Remote>),
}

/// How far a call has got within this process.
pub(crate) enum Local {
    Answered(Box<Result<Response, CallError>>),
    /// This has to be called.
    Forward(Arc<Remote>),
    /// Only the package can answer, and that has been asked to start.
    Unavailable(FunctionUnavailable),
}

impl Server {
    /// Lets the built-in answer, if there is one and it can.
    pub(crate) async fn try_built_in(
        self,
        ctx: &ReconcileContext,
        step: &PipelineStep,
        request: &Request,
    ) -> Result<Local, ReconcileError> {
        let (builtin, package) = match self {
            Self::Builtin(builtin) => return Ok(Local::Answered(builtin.function().run(request).await.into())),
            Self::BuiltinFirst(builtin, package) => (builtin, package),
            Self::Remote(remote) => return Ok(Local::Forward(remote)),
        };
        let answer = builtin.function().run(request).await;
        let Some(lack) = answer.as_ref().ok().and_then(lack_in) else { return Ok(Local::Answered(answer.into())) };
        note_lack(ctx, step, lack).await?;
        let starting = || FunctionUnavailable::PackageStarting(step.function_ref.name.clone(), lack.to_owned());
        Ok(package.map_or_else(|| Local::Unavailable(starting()), Local::Forward))
    }
}

/// Says on a step's Function what a run has lacked. The package manager may be in another process, and starts the
/// package for that.
async fn note_lack(ctx: &ReconcileContext, step: &PipelineStep, lack: &str) -> Result<(), ReconcileError> {
    let (Some(input), None) = (&step.input, noted_lack(ctx, step).await?) else { return Ok(()) };
    let api = ctx.cluster().api_of::<Function>().await?;
    let Some(function) = ctx.get(&api, &Key::named(&step.function_ref.name), FUNCTION).await? else { return Ok(()) };
    let patch = json!({"metadata": {"annotations": {lack_annotation(input): lack}}});
    let noted = api.merge_regardless(function.key(), function.uid(), patch).await;
    noted.map_err(|error| ReconcileError::from(error).while_trying_to("ask for the Function's package"))
}

async fn noted_lack(ctx: &ReconcileContext, step: &PipelineStep) -> Result<Option<String>, ReconcileError> {
    let api = ctx.cluster().api_of::<Function>().await?;
    let function = ctx.get(&api, &Key::named(&step.function_ref.name), FUNCTION).await?;
    let Some((function, input)) = function.zip(step.input.as_ref()) else { return Ok(None) };
    Ok(function.metadata().annotations.get(&lack_annotation(input)).cloned())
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
    #[error(
        "Function {0:?} needs its package for this step ({1}), which is not running yet: see its condition Healthy"
    )]
    PackageStarting(String, String),
}

impl FunctionUnavailable {
    pub(crate) const MISSING_CAPABILITIES: &str = "MissingCapabilities";

    /// The `ValidPipeline=False` of a pipeline with this step.
    fn condition(&self, step: &PipelineStep) -> Condition {
        let reason = match self {
            Self::LacksCapability(..) => Self::MISSING_CAPABILITIES,
            Self::PackageStarting(..) => "PackageStarting",
            Self::Missing(_) | Self::NotRunning(..) => "MissingFunction",
        };
        Condition::new(VALID_PIPELINE, false, reason).because(format!("pipeline step {:?}: {self}", step.step))
    }
}

/// Whether the steps of a pipeline have something to serve them.
pub(crate) struct PipelineCheck {
    /// `ValidPipeline`. If True, it names the steps that a package serves in place of its built-in.
    pub(crate) validity: Condition,
    /// For a valid pipeline, the `ValidPipeline=False` that says that such a package has yet to start.
    pub(crate) awaited: Option<Condition>,
}

impl Functions {
    pub(crate) fn new(remotes: Remotes) -> Self {
        let sweeper = tokio::spawn(async {
            loop {
                tokio::time::sleep(SWEEP_INTERVAL).await;
                plumb_builtins::release_unused();
            }
        });
        Self { remotes, outputs: StepOutputs::default(), _sweeper: AbortOnDropHandle::new(sweeper) }
    }

    /// The server of a Composition's step.
    pub(crate) async fn for_composition(
        &self,
        ctx: &ReconcileContext,
        step: &PipelineStep,
    ) -> Result<Result<Server, FunctionUnavailable>, ReconcileError> {
        self.resolve(Capability::Composition, ctx, step).await
    }

    /// The server of a step.
    pub(crate) async fn resolve(
        &self,
        capability: Capability,
        ctx: &ReconcileContext,
        step: &PipelineStep,
    ) -> Result<Result<Server, FunctionUnavailable>, ReconcileError> {
        Ok(serving(capability, ctx, step).await?.and_then(|serving| match serving {
            StepServing::Builtin(builtin) => Ok(Server::Builtin(builtin)),
            StepServing::BuiltinFirst { builtin, package } => {
                Ok(Server::BuiltinFirst(builtin, package.map(|endpoint| self.remotes.get(endpoint))))
            }
            StepServing::Remote(endpoint) | StepServing::Package { endpoint: Some(endpoint), .. } => {
                Ok(Server::Remote(self.remotes.get(endpoint)))
            }
            StepServing::Package { lack, endpoint: None } => {
                Err(FunctionUnavailable::PackageStarting(step.function_ref.name.clone(), lack.to_string()))
            }
        }))
    }
}

/// Finds out what would serve each step, and calls nothing.
pub(crate) async fn check_pipeline(
    capability: Capability,
    ctx: &ReconcileContext,
    steps: &[PipelineStep],
) -> Result<PipelineCheck, ReconcileError> {
    let (mut packaged, mut awaited) = (Vec::new(), None);
    for step in steps {
        match serving(capability, ctx, step).await? {
            Err(unavailable) => return Ok(PipelineCheck { validity: unavailable.condition(step), awaited: None }),
            Ok(StepServing::Package { lack, endpoint }) => {
                let name = &step.function_ref.name;
                packaged.push(format!("the package of Function {name:?} serves step {:?} ({lack})", step.step));
                if endpoint.is_none() && awaited.is_none() {
                    awaited =
                        Some(FunctionUnavailable::PackageStarting(name.clone(), lack.to_string()).condition(step));
                }
            }
            Ok(StepServing::BuiltinFirst { package: None, .. }) if awaited.is_none() => {
                let starting = |lack| FunctionUnavailable::PackageStarting(step.function_ref.name.clone(), lack);
                awaited = noted_lack(ctx, step).await?.map(|lack| starting(lack).condition(step));
            }
            Ok(_) => {}
        }
    }
    let validity = Condition::new(VALID_PIPELINE, true, VALID_PIPELINE).because(packaged.join("; "));
    Ok(PipelineCheck { validity, awaited })
}

/// What serves a step, unless that is a revision which lists capabilities and this is not among them.
async fn serving(
    capability: Capability,
    ctx: &ReconcileContext,
    step: &PipelineStep,
) -> Result<Result<StepServing, FunctionUnavailable>, ReconcileError> {
    let name = &step.function_ref.name;
    let api = ctx.cluster().api_of::<Function>().await?;
    let Some(function) = ctx.get(&api, &Key::named(name), FUNCTION).await? else {
        return Ok(Err(FunctionUnavailable::Missing(name.clone())));
    };
    let active = active_revision(ctx, name).await?;
    let serving = Serving::of(&*function.view()?, active.as_deref(), &image_configs(ctx).await?);
    let serving = serving.map(|serving| serving.for_step(step.input.as_ref()));

    let capabilities = active.as_ref().map_or(&[][..], |active| &active.status.capabilities);
    let is_capable = matches!(serving, Ok(StepServing::Builtin(_) | StepServing::BuiltinFirst { .. }))
        || capabilities.is_empty()
        || capabilities.iter().any(|has| has.eq_ignore_ascii_case(capability.name()));
    if !is_capable {
        return Ok(Err(FunctionUnavailable::LacksCapability(name.clone(), capability.name())));
    }
    Ok(serving.map_err(|why| FunctionUnavailable::NotRunning(name.clone(), why)))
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
