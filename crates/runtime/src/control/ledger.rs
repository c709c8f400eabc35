//! Decides whether an apply would change anything, so that none is sent that would not.
//!
//! Mostly `managedFields` tells. Where the server rewrites values (quantities, defaults in lists, webhooks) it cannot,
//! so the ledger remembers the version that the last apply left. If more than its status has changed since, or after a
//! restart, it asks the server once with a dry run. It keeps digests only, never an object.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::{Api, Object, digest, fields};
use serde_json::Value;

use crate::{Predicate, ReconcileError};

/// The applies that one object's passes have made or found needless.
#[derive(Default)]
pub(super) struct Ledger(Mutex<HashMap<u64, Entry>>);

/// A version of an object on which applying `desired` is known to change nothing.
#[derive(Clone, Copy)]
struct Entry {
    desired: u64,
    version: u64,
    /// See [`Intended::outline`].
    outline: Option<u64>,
    /// The fields that we own there, with their values, if anything has had to work them out.
    owned: Option<u64>,
    in_use: bool,
}

/// One apply that might be made to an existing object.
#[derive(Clone, Copy)]
pub(super) struct Intended<'a> {
    pub(super) api: &'a Api,
    pub(super) manager: &'a str,
    pub(super) status: bool,
    pub(super) desired: &'a Value,
}

impl Intended<'_> {
    /// What the server would make of it.
    pub(super) async fn dry_run(self) -> Result<Arc<Object>, plumb_client::ApiError> {
        if self.status {
            self.api.try_apply_status(self.manager, self.desired).await
        } else {
            self.api.try_apply(self.manager, self.desired).await
        }
    }

    fn id(self, object: &Object) -> u64 {
        digest((object.uid(), self.manager, self.status))
    }

    /// The guards in a status write's metadata are not part of what it says.
    fn digest(self) -> u64 {
        digest(if self.status { &self.desired["status"] } else { self.desired })
    }

    fn owned(self, object: &Object) -> Result<Value, ReconcileError> {
        Ok(fields::owned_of(object, self.manager, self.status)?)
    }

    /// Versions with the same outline agree on what we own, which is so told without parsing them. It takes a kind whose
    /// generation follows its spec.
    fn outline(self, object: &Object) -> Option<u64> {
        let of_spec = || {
            digest((
                Predicate::SpecOrMetadata.fingerprint(object),
                object.managed_fields().applied_by(self.manager, false),
            ))
        };
        (!self.status && self.api.has_status()).then(of_spec)
    }
}

impl Entry {
    /// Moves on to another version, if that is sure to hold the same of ours. Returns whether the entry is about it now.
    fn follow(&mut self, apply: Intended<'_>, live: &Object) -> bool {
        let version = Predicate::Everything.fingerprint(live);
        if self.version != version && self.outline.is_some_and(|outline| apply.outline(live) == Some(outline)) {
            self.version = version;
        }
        self.version == version
    }
}

impl Ledger {
    pub(super) async fn would_change(&self, apply: Intended<'_>, live: &Object) -> Result<bool, ReconcileError> {
        let desired = apply.digest();
        let mut known = None;
        if let Some(entry) = self.0.lock().get_mut(&apply.id(live)) {
            entry.in_use = true;
            if entry.desired == desired && entry.follow(apply, live) {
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
        let needless = fields::says_the_same(apply.desired, &owned)
            || match known {
                Some(known) if known.desired != desired => false,
                Some(known) if known.owned == Some(digest(&owned)) => true,
                // An apply that the server refuses is sent for real, and reported from there.
                _ => apply.dry_run().await.is_ok_and(|tried| apply.owned(&tried).is_ok_and(|then| then == owned)),
            };
        if needless {
            self.enter(apply, live, Some(digest(&owned)));
        }
        Ok(!needless)
    }

    /// Notes what the server made of an apply.
    pub(super) fn applied(&self, apply: Intended<'_>, result: &Object) {
        self.enter(apply, result, None);
    }

    /// Forgets the objects that no pass has asked about since the last sweep.
    pub(super) fn sweep(&self) {
        self.0.lock().retain(|_, entry| std::mem::take(&mut entry.in_use));
    }

    fn enter(&self, apply: Intended<'_>, object: &Object, owned: Option<u64>) {
        let (desired, version) = (apply.digest(), Predicate::Everything.fingerprint(object));
        let entry = Entry { desired, version, outline: apply.outline(object), owned, in_use: true };
        self.0.lock().insert(apply.id(object), entry);
    }
}
