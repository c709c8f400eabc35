//! Decides whether an apply would change anything, so that none is sent that would not.
//!
//! Mostly `managedFields` tells. Where the server rewrites values (quantities, defaults in lists, webhooks) it cannot,
//! so the cache remembers the version that the last apply left. If more than its status has changed since, or after a
//! restart, it asks the server once with a dry run. It keeps digests only, never an object.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::{Api, ApiError, Object, digest, fields};
use serde_json::Value;

use super::fights::Fights;
use crate::{Predicate, ReconcileError};

/// The applies that one object's reconciles have made or found needless.
#[derive(Default)]
pub(super) struct ApplyCache {
    entries: Mutex<HashMap<u64, Entry>>,
    pub(super) fights: Fights,
}

/// A version of an object on which applying `desired` is known to change nothing.
#[derive(Clone, Copy)]
struct Entry {
    desired: u64,
    version: u64,
    /// See [`ApplyRequest::spec_and_field_set`].
    spec_and_field_set: Option<u64>,
    /// The fields that we own there, with their values, if anything has had to work them out.
    owned: Option<u64>,
    /// Whether it has been looked up since the last sweep.
    in_use: bool,
}

/// One apply that might be made to an existing object.
#[derive(Clone, Copy)]
pub(super) struct ApplyRequest<'a> {
    pub(super) api: &'a Api,
    pub(super) manager: &'a str,
    pub(super) status: bool,
    pub(super) desired: &'a Value,
}

impl ApplyRequest<'_> {
    /// What the server would make of the apply.
    pub(super) async fn dry_run(self) -> Result<Arc<Object>, ApiError> {
        if self.status {
            self.api.try_apply_status(self.manager, self.desired).await
        } else {
            self.api.try_apply(self.manager, self.desired).await
        }
    }

    fn id(self, object: &Object) -> u64 {
        digest((object.uid(), self.manager, self.status))
    }

    /// The preconditions in a status write's metadata are not part of what it says.
    fn digest(self) -> u64 {
        digest(if self.status { &self.desired["status"] } else { self.desired })
    }

    fn owned(self, object: &Object) -> Result<Value, ReconcileError> {
        Ok(fields::owned_of(object, self.manager, self.status)?)
    }

    /// A digest of the spec, the metadata and our field set. Two versions with the same one agree on every field that
    /// we own, so neither has to be parsed. A kind without a status subresource has none: its generation does not
    /// follow its spec alone.
    fn spec_and_field_set(self, object: &Object) -> Option<u64> {
        if self.status || !self.api.has_status() {
            return None;
        }
        Some(digest((object.spec_and_metadata_digest(), object.managed_fields().applied_by(self.manager, false))))
    }
}

impl Entry {
    /// Moves the entry to the version `live`, if our fields are sure to be the same there. Returns whether it is at
    /// `live`.
    fn advance_to(&mut self, apply: ApplyRequest<'_>, live: &Object) -> bool {
        let version = Predicate::Everything.fingerprint(live);
        if self.version != version
            && self.spec_and_field_set.is_some()
            && self.spec_and_field_set == apply.spec_and_field_set(live)
        {
            self.version = version;
        }
        self.version == version
    }
}

impl ApplyCache {
    pub(super) async fn would_change(&self, apply: ApplyRequest<'_>, live: &Object) -> Result<bool, ReconcileError> {
        let desired = apply.digest();
        self.fights.saw_no_drift(apply, live);
        let mut known = None;
        if let Some(entry) = self.entries.lock().get_mut(&apply.id(live)) {
            entry.in_use = true;
            if entry.desired == desired && entry.advance_to(apply, live) {
                return Ok(false);
            }
            known = Some(*entry);
        }
        // Left under its old version, the entry would become unreadable to the server once that version is retired.
        if live.managed_fields().is_applied_in_another_version(
            apply.manager,
            apply.status,
            &apply.api.r#type().api_version,
        ) {
            return Ok(true);
        }
        let owned = apply.owned(live)?;
        let is_noop = fields::says_the_same(apply.desired, &owned)
            || match known {
                Some(known) if known.desired != desired => false,
                Some(known) if known.owned == Some(digest(&owned)) => true,
                // An apply that the server refuses is sent for real, and reported from there.
                _ => apply.dry_run().await.is_ok_and(|tried| {
                    let is_noop = apply.owned(&tried).is_ok_and(|then| then == owned);
                    // This very manifest had been applied, so the difference is another writer's doing.
                    if !is_noop && known.is_some() {
                        self.fights.saw_drift(apply, live, &tried);
                    }
                    is_noop
                }),
            };
        if is_noop {
            self.insert(apply, live, Some(digest(&owned)));
        }
        Ok(!is_noop)
    }

    /// Notes what the server made of an apply.
    pub(super) fn applied(&self, apply: ApplyRequest<'_>, result: &Object) {
        self.insert(apply, result, None);
        self.fights.applied(apply, result);
    }

    /// Forgets the objects that no reconcile has asked about since the last sweep.
    pub(super) fn sweep(&self) {
        self.entries.lock().retain(|_, entry| std::mem::take(&mut entry.in_use));
        self.fights.sweep();
    }

    fn insert(&self, apply: ApplyRequest<'_>, object: &Object, owned: Option<u64>) {
        let desired = apply.digest();
        let version = Predicate::Everything.fingerprint(object);
        let entry =
            Entry { desired, version, spec_and_field_set: apply.spec_and_field_set(object), owned, in_use: true };
        self.entries.lock().insert(apply.id(object), entry);
    }
}
