//! Decides whether an apply would change anything, so that none is sent that would not.
//!
//! Mostly `managedFields` tells. Where the server rewrites values (quantities, defaults in lists, webhooks) it cannot,
//! so the ledger remembers what the server made of the last apply, and after a restart asks it once with a dry run.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::client::Apply;
use crate::object::digest;
use crate::{Api, Halt, Interest, Object, fields};

/// The applies that one object's passes have made or found needless.
#[derive(Default)]
pub(super) struct Ledger(Mutex<HashMap<u64, Entry>>);

#[derive(Clone, Copy)]
struct Entry {
    desired: u64,
    /// What we owned once `desired` was applied, if that was worked out.
    owned: Option<u64>,
    /// The last version of the object that was seen to have just that.
    version: u64,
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
    pub(super) async fn send(self, dry_run: bool) -> Result<std::sync::Arc<Object>, crate::ApiError> {
        self.api.apply_with(Apply { manager: self.manager, status: self.status, dry_run }, self.desired).await
    }

    fn id(self, object: &Object) -> u64 {
        digest((object.uid(), self.manager, self.status))
    }

    /// The guards in a status write's metadata are not part of what it says.
    fn content(self) -> u64 {
        digest(if self.status { &self.desired["status"] } else { self.desired })
    }

    fn owned(self, object: &Object) -> Result<Value, Halt> {
        Ok(fields::owned(&*object.json()?, self.manager, self.status))
    }
}

impl Ledger {
    pub(super) async fn would_change(&self, apply: Intended<'_>, live: &Object) -> Result<bool, Halt> {
        let desired = apply.content();
        let known = self.0.lock().get_mut(&apply.id(live)).map(|entry| {
            entry.in_use = true;
            *entry
        });
        if known
            .is_some_and(|known| (known.desired, known.version) == (desired, live.fingerprint(Interest::Everything)))
        {
            return Ok(false);
        }
        let owned = apply.owned(live)?;
        let needless = fields::says_the_same(apply.desired, &owned)
            || match known {
                Some(known) if known.desired != desired => false,
                Some(known) if known.owned == Some(digest(&owned)) => true,
                // An apply that the server refuses is sent for real, and reported from there.
                _ => apply.send(true).await.is_ok_and(|tried| apply.owned(&tried).is_ok_and(|then| then == owned)),
            };
        if needless {
            self.enter(apply, desired, Some(&owned), live);
        }
        Ok(!needless)
    }

    /// Notes what the server made of an apply.
    pub(super) fn applied(&self, apply: Intended<'_>, result: &Object) -> Result<(), Halt> {
        // A status is seldom rewritten, so a rare dry run costs less than parsing the answer to every write.
        let owned = if apply.status { None } else { Some(apply.owned(result)?) };
        self.enter(apply, apply.content(), owned.as_ref(), result);
        Ok(())
    }

    /// Forgets the objects that no pass has asked about since the last sweep.
    pub(super) fn sweep(&self) {
        self.0.lock().retain(|_, entry| std::mem::take(&mut entry.in_use));
    }

    fn enter(&self, apply: Intended<'_>, desired: u64, owned: Option<&Value>, object: &Object) {
        let entry = Entry {
            desired,
            owned: owned.map(digest),
            version: object.fingerprint(Interest::Everything),
            in_use: true,
        };
        self.0.lock().insert(apply.id(object), entry);
    }
}
