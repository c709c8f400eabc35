//! What lets a provider's package follow its built-in: the two never write at once, and the rights carry over.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::{FORCE_SWITCH, RUNTIME};
use plumb_api::names::label;
use plumb_api::package::{Package, PackageKind, Revision, replaces_built_in};
use plumb_client::{Key, LOSS_POLL};
use plumb_object::Metadata;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::Event;

use crate::builtins::RegisteredProvider;
use crate::error::PackageError;
use crate::{Blockers, HandOver, Inheritance, Shared};

const PROVIDER: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::SpecOrMetadata };
/// Nothing in the cluster tells when the built-in's controllers have been let go.
const STOP_POLL: Duration = Duration::from_secs(2);
/// The annotation on a Provider that overrules every hold.
const FORCE: (&str, &str) = (FORCE_SWITCH, "true");

/// Succeeds once the built-in has stopped, and what it left has been cleaned up.
///
/// No progress is stored. A revision calls this each time before it takes control of the kinds, and starts no pod
/// before that, so a crash at any write only means that the rest is done next time.
pub(crate) async fn relieve(
    ctx: &ReconcileContext,
    builtin: &RegisteredProvider,
    provider: &Metadata,
) -> Result<(), PackageError> {
    let handing_over = builtin.controllers.hand_over(ctx.cluster(), is_forced(provider));
    match ctx.await_writes("the built-in to hand over its objects", handing_over).await {
        Ok(HandOver::Done { refusals }) => {
            for refusal in refusals {
                ctx.record(Event::warning("CannotHandOver", refusal));
            }
            // That can take long, and the built-in may have been asked for again.
            Ok(ctx.confirm_object().await?)
        }
        Ok(HandOver::Held(why)) => Err(held(ctx, provider, &[why], FORCE)),
        Ok(HandOver::StillServing) => {
            ctx.run_again_within(STOP_POLL);
            Err(PackageError::Waiting(format!("waiting until no Provider uses the built-in {}", builtin.images.name)))
        }
        Err(error) => Err(PackageError::Failed(format!("the built-in cannot hand over its objects: {error:#}"))),
    }
}

/// Fails while the package would lose or lay open something that the built-in keeps.
pub(crate) async fn check_blockers(
    ctx: &ReconcileContext,
    builtin: &RegisteredProvider,
    provider: &Metadata,
) -> Result<(), PackageError> {
    if is_forced(provider) {
        return Ok(());
    }
    let reading = builtin.controllers.blockers(ctx.cluster());
    let blockers = ctx.await_cancellable(|| "the built-in's objects".into(), reading).await?;
    let Blockers { losses, mut exposures } = blockers.map_err(|error| ReconcileError::Failed(format!("{error:#}")))?;
    if provider.annotations.get(RUNTIME).is_some_and(|runtime| runtime == "package") {
        exposures.clear();
    }
    match (losses.is_empty(), exposures.is_empty()) {
        (true, true) => Ok(()),
        (true, false) => Err(held(ctx, provider, &exposures, (RUNTIME, "package"))),
        (false, _) => Err(held(ctx, provider, &[losses, exposures].concat(), FORCE)),
    }
}

fn is_forced(provider: &Metadata) -> bool {
    let (key, value) = FORCE;
    provider.annotations.get(key).is_some_and(|given| given == value)
}

/// The error that lists what is at stake, and names the annotation that accepts it.
fn held(ctx: &ReconcileContext, provider: &Metadata, stakes: &[String], (key, value): (&str, &str)) -> PackageError {
    // A watch would repeat the whole check for every edit of any object.
    ctx.run_again_within(LOSS_POLL);
    let why = format!(
        "the package does not take over from the built-in yet. {}. To switch all the same, run: \
         kubectl annotate providers.pkg.crossplane.io/{} {key}={value}",
        stakes.join(". "),
        provider.name
    );
    PackageError::Stalled("SwitchHeld", why)
}

/// A revision's place after a built-in.
pub(crate) struct Succession<'a> {
    pub(crate) builtin: &'a RegisteredProvider,
    /// The revision's Provider, which is blank if that does not exist.
    pub(crate) provider: Arc<Package>,
}

impl<'a> Succession<'a> {
    /// Nothing for a revision of a package that has no built-in provider.
    pub(crate) async fn of(
        ctx: &ReconcileContext,
        shared: &'a Shared,
        kind: PackageKind,
        revision: &Revision,
    ) -> Result<Option<Self>, ReconcileError> {
        let builtin = shared.builtins.provider(&revision.spec.image).filter(|_| kind == PackageKind::Provider);
        let Some((builtin, name)) = builtin.zip(revision.metadata.labels.get(label::PACKAGE)) else { return Ok(None) };
        let api = ctx.cluster().api(&kind.package()).await?;
        let provider = ctx.get_or_fetch(&api, &Key::named(name), PROVIDER).await?;
        let provider = provider.map(|provider| provider.view()).transpose()?.unwrap_or_default();
        Ok(Some(Self { builtin, provider }))
    }

    /// What the revision inherits, if its Provider is or was served by the built-in.
    pub(crate) fn inheritance(&self) -> Option<Inheritance<'a>> {
        let Package { metadata, status, .. } = &*self.provider;
        replaces_built_in(metadata, status).map(|_| self.builtin.controllers.inheritance())
    }
}
