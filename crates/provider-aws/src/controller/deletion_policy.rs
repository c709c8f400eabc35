//! Whether a resource is deleted along with its object: by the object's annotation, its namespace's, or the flag.

use plumb_managed::Failure;
use plumb_runtime::ReconcileContext;
use plumb_status::Event;

use super::access::{self, Source};
use super::options::DELETION_POLICY;
use crate::model::Kind;

/// Whether the resource outlives the object. A policy that cannot be understood deletes nothing.
pub(super) async fn retains(ctx: &ReconcileContext, kind: &Kind, by_default: bool) -> Result<bool, Failure> {
    let policy = match ctx.object().metadata().annotations.get(DELETION_POLICY) {
        Some(own) => Some(own.clone()),
        None => {
            let namespace = access::namespace(ctx, Source::Server).await?;
            namespace.annotations.get(&format!("{}.{DELETION_POLICY}", kind.service)).cloned()
        }
    };
    if let Some(other) = policy.as_deref().filter(|policy| !["delete", "retain"].contains(policy)) {
        let message =
            format!("The deletion policy {other:?} is neither delete nor retain, so the resource is retained");
        ctx.record(Event::warning("InvalidDeletionPolicy", message));
    }
    Ok(policy.map_or(by_default, |policy| policy != "delete"))
}
