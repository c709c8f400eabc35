//! What differs between families of managed kinds, and never between objects of one kind.

use std::time::Duration;

/// The finalizer of Crossplane's managed resources.
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";

/// How one kind's objects are marked and scheduled.
#[derive(Clone, Debug)]
pub struct Conventions {
    /// The finalizer that says the external resource may be ours.
    pub finalizer: String,
    /// What makes a create safe against a crash.
    pub creation: Creation,
    /// Whether `crossplane.io/external-name` is set to the object's name where it is missing.
    pub defaults_external_name: bool,
    /// Whether `crossplane.io/reconcile-requested-at` is echoed in `status.lastHandledReconcileAt`.
    pub echoes_requests: bool,
    /// Whether the resource is deleted only once every other finalizer has gone.
    pub deletes_last: bool,
    /// How often a settled resource is observed, unless `crossplane.io/poll-interval` says otherwise.
    pub poll: Duration,
    /// How often a resource is observed while it is not ready or not gone yet. `None` where a watch reports changes.
    pub poll_while_waiting: Option<Duration>,
    /// How long after an update a read may still show the old state. `None` where reads are consistent.
    pub settles_within: Option<Duration>,
    /// How long one call to the provider may take.
    pub deadline: Duration,
}

/// Why a crash in the middle of a create cannot make a second resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    /// Creating it twice gives one resource, because of its name or an idempotency token.
    Repeatable,
    /// It can be found again, such as by a tag, but maybe not at once. Each attempt is recorded on the object
    /// beforehand, and its absence is not believed until this long after.
    FoundWithin(Duration),
}

impl Conventions {
    /// The conventions of Crossplane's managed resources.
    pub fn crossplane() -> Self {
        Self {
            finalizer: FINALIZER.into(),
            creation: Creation::FoundWithin(Duration::from_secs(30)),
            defaults_external_name: true,
            echoes_requests: true,
            deletes_last: true,
            poll: Duration::from_secs(60),
            poll_while_waiting: Some(Duration::from_secs(5)),
            settles_within: None,
            deadline: Duration::from_secs(120),
        }
    }
}
