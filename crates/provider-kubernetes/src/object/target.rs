//! An Object's target for the length of one pass.

use plumb_managed::{ConnectionDetails, Created, External, Failure, Intent, Observation};
use plumb_runtime::ReconcileContext;

use super::{Kept, Leaving};

/// Deleting needs so much less than keeping that a broken manifest or reference cannot hold it up.
pub(crate) enum Target {
    Kept(Box<Kept>),
    Leaving(Box<Leaving>),
}

impl Target {
    fn kept(&mut self) -> Result<&mut Kept, Failure> {
        match self {
            Self::Kept(kept) => Ok(kept),
            Self::Leaving(_) => Err(Failure::retryable("the Object is being deleted")),
        }
    }
}

impl External for Target {
    fn name(&self) -> String {
        match self {
            Self::Kept(kept) => kept.name(),
            Self::Leaving(leaving) => leaving.name(),
        }
    }

    async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        match self {
            Self::Kept(kept) => kept.observe(ctx).await,
            Self::Leaving(leaving) => leaving.observe(ctx).await,
        }
    }

    async fn create(&mut self, ctx: &ReconcileContext) -> Result<Created, Failure> {
        self.kept()?.apply(ctx).await.map(|()| Created::default())
    }

    async fn update(&mut self, ctx: &ReconcileContext, _observed: &Observation) -> Result<(), Failure> {
        self.kept()?.apply(ctx).await
    }

    async fn delete(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        match self {
            Self::Kept(_) => Err(Failure::retryable("the Object is not being deleted")),
            Self::Leaving(leaving) => leaving.delete(ctx).await,
        }
    }

    fn intent(&self) -> Intent {
        match self {
            Self::Kept(kept) => kept.intent(),
            Self::Leaving(_) => Intent::default(),
        }
    }

    async fn acquire(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        self.kept()?.claim(ctx).await
    }

    async fn clean_up(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        self.kept()?.tidy(ctx).await
    }

    fn held_deletion(&self) -> Option<String> {
        match self {
            Self::Kept(kept) => kept.held(),
            Self::Leaving(_) => None,
        }
    }

    async fn connection_details(&mut self, ctx: &ReconcileContext) -> Result<ConnectionDetails, Failure> {
        self.kept()?.connection_details(ctx).await
    }
}
