//! An Object's target for the length of one reconcile.

use plumb_managed::{ConnectionDetails, Created, External, Failure, Intent, Observation};
use plumb_runtime::ReconcileContext;

use super::deleting_targets::DeletingTargets;
use super::live_target::LiveTarget;

/// Deletion has a variant of its own, which needs less of the spec, so a broken manifest or reference cannot block it.
pub(crate) enum Target {
    Live(Box<LiveTarget>),
    Deleting(Box<DeletingTargets>),
}

impl Target {
    fn live(&mut self) -> Result<&mut LiveTarget, Failure> {
        match self {
            Self::Live(live) => Ok(live),
            Self::Deleting(_) => Err(Failure::retryable("the Object is being deleted")),
        }
    }
}

impl External for Target {
    fn name(&self) -> String {
        match self {
            Self::Live(live) => live.name(),
            Self::Deleting(deleting) => deleting.name(),
        }
    }

    async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        match self {
            Self::Live(live) => live.observe(ctx).await,
            Self::Deleting(deleting) => deleting.observe(ctx).await,
        }
    }

    async fn create(&mut self, ctx: &ReconcileContext) -> Result<Created, Failure> {
        self.live()?.apply(ctx).await.map(|()| Created::default())
    }

    async fn update(&mut self, ctx: &ReconcileContext, _observed: &Observation) -> Result<(), Failure> {
        self.live()?.apply(ctx).await
    }

    async fn delete(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        match self {
            Self::Live(_) => Err(Failure::retryable("the Object is not being deleted")),
            Self::Deleting(deleting) => deleting.delete(ctx).await,
        }
    }

    fn intent(&self) -> Intent {
        match self {
            Self::Live(live) => live.intent(),
            Self::Deleting(_) => Intent::default(),
        }
    }

    async fn acquire(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        self.live()?.acquire(ctx).await
    }

    async fn clean_up(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        self.live()?.clean_up(ctx).await
    }

    fn held_deletion(&self) -> Option<String> {
        match self {
            Self::Live(live) => live.held_deletion(),
            Self::Deleting(_) => None,
        }
    }

    async fn connection_details(&mut self, ctx: &ReconcileContext) -> Result<ConnectionDetails, Failure> {
        self.live()?.connection_details(ctx).await
    }
}
