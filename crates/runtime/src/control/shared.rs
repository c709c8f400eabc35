//! The state of one controller.

use std::sync::Arc;

use plumb_client::{Api, Cluster};
use tokio_util::sync::CancellationToken;

use super::permits::Permits;
use crate::cache::{Store, Subscription, Subscriptions};
use crate::events::Recorder;
use crate::memory::{Budget, SharedInputs};
use crate::metrics::ControllerMetrics;
use crate::{Profile, Settings};

/// What the workers of one controller share.
pub(super) struct Shared {
    pub(super) profile: Profile,
    pub(super) api: Api,
    pub(super) cluster: Cluster,
    pub(super) settings: Settings,
    pub(super) permits: Permits,
    pub(super) subscriptions: Arc<Subscriptions>,
    pub(super) metrics: Arc<ControllerMetrics>,
    pub(super) budget: Arc<Budget>,
    pub(super) inputs: Arc<SharedInputs>,
    pub(super) events: Recorder,
    pub(super) stop: CancellationToken,
    pub(super) own_kind: Arc<Subscription>,
}

impl Shared {
    /// The cache of the kind that is reconciled.
    pub(super) fn store(&self) -> &Arc<Store> {
        self.own_kind.store()
    }
}
