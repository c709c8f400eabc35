//! The reasons that Plumbline gives in conditions. Programs rely on them.

/// `Synced` is True.
pub const RECONCILE_SUCCESS: &str = "ReconcileSuccess";
/// `Synced` is False, and the reconcile will be retried.
pub const RECONCILE_ERROR: &str = "ReconcileError";
/// `Synced` is False, because the object is paused.
pub const RECONCILE_PAUSED: &str = "ReconcilePaused";

/// `Ready` is True.
pub const AVAILABLE: &str = "Available";
/// `Ready` is False, and may yet turn True.
pub const CREATING: &str = "Creating";
/// `Ready` is False, and will not turn True by waiting.
pub const UNAVAILABLE: &str = "Unavailable";
/// A claim's `Ready` is False, because its composite is not ready.
pub const WAITING: &str = "Waiting";
/// A claim is `Stalled`, because the composite that it names is another claim's.
pub const ALREADY_BOUND: &str = "AlreadyBound";
/// A restored composite or claim is `Stalled`, because something that it had has not been restored.
pub const AWAITING_RESTORE: &str = "AwaitingRestore";
/// A `Manual` composite is `Stalled`, because its pin has been lost or is to another Composition than it must use.
pub const INVALID_PIN: &str = "InvalidPin";
/// An object is `Stalled`, because it nests too deeply to be read.
pub const UNREADABLE: &str = "Unreadable";
/// The object is being deleted.
pub const DELETING: &str = "Deleting";
/// A condition is Unknown, because no reconcile has evaluated it.
pub const PENDING: &str = "Pending";
/// `Ready` is Unknown, because the external thing could not be looked at.
pub const UNOBSERVED: &str = "Unobserved";
/// A function's condition is Unknown, because the pipeline failed before restating it.
pub const FATAL_ERROR: &str = "FatalError";

/// `UpToDate` is True.
pub const OBSERVE_MATCHED: &str = "ObserveMatched";
/// `UpToDate` is False, because the object's own reconcile failed or a provider's update did.
pub const UPDATE_FAILED: &str = "UpdateFailed";
/// `UpToDate` is False, because a provider has asked for a change that is not done.
pub const UPDATE_REQUESTED: &str = "UpdateRequested";
/// `UpToDate` is False, because the policy forbids the update. Waiting would not help, so it holds no parent back.
pub const UPDATE_RESTRICTED: &str = "UpdateRestricted";
/// `UpToDate` is False, because something below the object is under way.
pub const CATCHING_UP: &str = "CatchingUp";
/// `UpToDate` is False, because something below the object reports an error.
pub const RESOURCE_FAILING: &str = "ResourceFailing";
/// `UpToDate` is False and `Stalled` is True, because a child that is no longer wanted waits for a person's decision.
pub const PRUNE_HELD: &str = "PruneHeld";
/// `UpToDate` is False, because another writer keeps changing a field that the object applies.
pub const FIELD_CONFLICT: &str = "FieldConflict";
/// `Stalled` is True, because a kind composes itself and its tree has reached a limit.
pub const NESTING_LIMIT: &str = "NestingLimit";
/// `ValidAnnotations` is False.
pub const INVALID_ANNOTATION: &str = "InvalidAnnotation";
/// `SupportedFields` is False.
pub const UNSUPPORTED_FIELD: &str = "UnsupportedField";

/// `Reconciling` is True while work is under way.
pub const PROGRESSING: &str = "Progressing";
/// `Reconciling` is True after an error.
pub const PROGRESSING_WITH_RETRY: &str = "ProgressingWithRetry";

/// The reasons for which a child's `UpToDate=False` holds its parent back: the two that providers give for unfinished
/// work, and every one that Plumbline gives.
pub const LAGGING: &[&str] = &[
    UPDATE_REQUESTED,
    UPDATE_FAILED,
    CATCHING_UP,
    RESOURCE_FAILING,
    PRUNE_HELD,
    FIELD_CONFLICT,
    NESTING_LIMIT,
    DELETING,
];
