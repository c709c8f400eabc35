//! Deletes and releases children, whether they are pruned or their composite is being deleted.

use plumb_api::names::finalizer;
use plumb_object::{ObjectRef, TypeRef};
use plumb_status::Report;

use super::observe;
use crate::backend::{Assumption, Backend, Get, Result, StoredObject, Trace, Watch};
use crate::deletion::teardown::teardown;
use crate::reconcile::{Definition, collect, in_parallel, remove_finalizers};
use crate::{Composite, Observed, Removal};

const OUR_FINALIZERS: [&str; 2] = [finalizer::COMPOSITE, finalizer::ORDERED_TEARDOWN];

/// Performs all that it can. Returns whether any was performed, or the first failure.
pub(super) async fn perform(backend: &impl Backend, removals: Vec<Removal<'_>>) -> Result<bool> {
    let attempts = removals.into_iter().map(|removal| async move {
        let verb = if removal.delete.is_some() { "delete" } else { "release" };
        let attempt = perform_one(backend, &removal).await;
        attempt.map_err(|error| error.while_trying_to(format_args!("{verb} {}", removal.child.reference)))
    });
    let mut any = false;
    for performed in in_parallel(attempts.collect()).await {
        any |= performed?;
    }
    Ok(any)
}

/// A deletion cannot be undone, so the cache is not trusted. A child that has changed starts a reconcile, and is judged
/// again.
async fn perform_one(backend: &impl Backend, removal: &Removal<'_>) -> Result<bool> {
    let Some(mut live) = backend.get(&removal.child.reference, Get::Server).await? else { return Ok(false) };
    if !removal.fits(&*live.json_to_limit()?) {
        return Ok(false);
    }
    if let Some(patch) = removal.patch.clone() {
        let Some(patched) = backend.patch(&live, patch).await? else { return Ok(false) };
        live = patched;
    }
    if let Some(cascade) = removal.delete {
        backend.delete(&live, cascade).await?;
    }
    if let Some(event) = &removal.event {
        backend.record(event.clone(), None);
    }
    backend.trace(Trace::Removed(removal));
    Ok(true)
}

/// Lets children go that somebody has deleted by hand, so that they can be made again. Returns whether there were any.
pub(super) async fn unblock(backend: &impl Backend, composite: &Composite<'_>, observed: &Observed) -> Result<bool> {
    let mut due = Vec::new();
    for removal in observed.deleted_by_hand(composite) {
        // A namespace deletes what it holds in no order, so the composite's own turn may be yet to come.
        let is_needed = composite.has_depended_on_finalizer() || observed.is_depended_on(removal.child);
        if let Some(namespace) = &removal.child.reference.namespace
            && is_needed
            && composite.is_deleted_with_namespace(namespace)
            && is_terminating(backend, namespace).await
        {
            continue;
        }
        due.push(removal);
    }
    if due.is_empty() {
        return Ok(false);
    }
    backend.confirm(Assumption::ObjectIsCurrent).await?;
    perform(backend, due).await
}

/// A namespace that cannot be read is taken to be active, or no child in it could ever be replaced.
async fn is_terminating(backend: &impl Backend, namespace: &str) -> bool {
    let reference = ObjectRef::new(TypeRef::new("v1", "Namespace"), None, namespace);
    matches!(backend.get(&reference, Get::Server).await, Ok(Some(namespace)) if namespace.is_deleting())
}

/// The reconcile of a composite that is being deleted.
pub(super) async fn tear_down<B: Backend>(
    backend: &B,
    composite: &Composite<'_>,
    definition: &Definition<'_>,
) -> Result<Report> {
    let has_our_finalizer = OUR_FINALIZERS.iter().any(|name| composite.has_finalizer(name));
    // Without an order this is the last look before Kubernetes collects the children. That cannot be undone, so the
    // cache is not trusted on which are orphans. One that can never be read must not keep the composite for ever.
    let is_last_look = has_our_finalizer && !composite.has_ordered_teardown();
    let from = if is_last_look { Get::ServerIfReadable(Watch::Child) } else { Get::CacheOrServer(Watch::Child) };
    for step in 1.. {
        backend.begin_run();
        let observed = match observe::for_teardown(backend, composite, from).await {
            Ok(observed) => observed,
            Err(_) if !has_our_finalizer => break,
            Err(error) => return Ok(Report::failed(&error.to_string()).while_deleting()),
        };
        let teardown = teardown(composite, &observed);
        if let Some(event) = &teardown.event {
            backend.record(event.clone(), None);
        }
        if teardown.is_done() {
            let children = observed.children.iter().map(|child| child.reference.clone()).collect();
            match collect::dependents(backend, definition, &OUR_FINALIZERS, children).await? {
                Some(waiting) => return Ok(waiting),
                None => break,
            }
        }
        match perform(backend, teardown.removals()).await {
            Ok(true) if step < B::TEARDOWN_STEPS => {}
            Ok(_) => return Ok(teardown.report(None)),
            Err(error) => return Ok(teardown.report(Some(&error.to_string()))),
        }
    }
    remove_finalizers(backend, &OUR_FINALIZERS).await
}
