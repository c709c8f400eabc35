//! Applies in a simulation: each is a dry run against the stored object, whose answer then joins the world.

use anyhow::Result;
use plumb_engine::{changed_at, normalise, stamp};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

use super::{Assumption, Simulation};
use crate::effect::Effect;
use crate::trial::{Trial, Write};
use crate::unknown::reported_status;

/// What an apply would make of the object that is stored today.
#[derive(Clone)]
pub(super) struct Tried {
    pub(super) manifest: Value,
    pub(super) stored: Option<Document>,
    /// The error is why the apply would be refused.
    pub(super) trial: Result<Trial, String>,
}

impl Simulation<'_> {
    /// Tries an apply, and leaves the world as it is.
    pub(super) async fn try_apply(&self, manager: &str, mut manifest: Value) -> Result<Tried> {
        let reference = ObjectRef::to(&manifest);
        let stored = self.world.stored(&reference).await?;
        normalise(&mut manifest);
        // The stamp would be a change in every object, and tells the reader nothing.
        stamp(&mut manifest, stored.as_deref().and_then(changed_at));
        if let Some(earlier) = self.state.lock().tried.get(&reference.unversioned())
            && earlier.manifest == manifest
        {
            return Ok(earlier.clone());
        }
        self.world.live.secrets.learn_from(&manifest);
        let write = Write::Apply { manager, manifest: &manifest };
        let trial = if self.assumption.asks_the_server() {
            write.try_on(stored.as_ref(), &self.world).await.map_err(|why| format!("{why:#}"))
        } else {
            Ok(Trial { object: write.estimate(stored.as_ref()), unchecked: None })
        };
        let tried = Tried { manifest, stored, trial };
        self.state.lock().tried.insert(reference.unversioned(), tried.clone());
        Ok(tried)
    }

    /// Whether an apply would change the world. One that is refused counts, so that it is made and reported.
    pub(super) fn would_change(&self, tried: &Tried) -> bool {
        let Ok(trial) = &tried.trial else { return true };
        match self.state.lock().applied.get(&ObjectRef::to(&tried.manifest).unversioned()) {
            Some(earlier) => *earlier != tried.manifest,
            None => Effect::of_write(&tried.manifest, tried.stored.as_deref(), trial).is_some(),
        }
    }

    /// Makes the world what an apply would, and returns the object. `key` is what `parent` knows it by.
    pub(super) async fn commit(&self, parent: &ObjectRef, key: &str, tried: &Tried, trial: &Trial) -> Result<Document> {
        let reference = ObjectRef::to(&tried.manifest);
        let is_reconciled = self.context.platform.role_of(&reference.r#type).is_some();
        let mut object = trial.object.clone();
        // Of two children that share a key, this is the one that stands for it.
        stamp(object.make_mut(), Some(i64::MAX));
        if tried.stored.is_none() {
            // A new object keeps its first UID, which its children's names are made from.
            if let Some(first) = self.world.get(&reference).await? {
                object.make_mut().set_metadata("uid", first.uid());
            }
            if self.assumption == Assumption::NewObjectsReport && !is_reconciled {
                let schema = self.world.schema(&reference.r#type).await.ok().flatten();
                object.make_mut()["status"] = reported_status(&schema.unwrap_or_default());
            }
            let mut place = self.place_of(parent);
            place.keys.push(key.to_owned());
            self.state.lock().places.insert(reference.unversioned(), place);
        }
        self.state.lock().applied.insert(reference.unversioned(), tried.manifest.clone());
        self.world.put(object.clone());
        if is_reconciled {
            self.enqueue(reference);
        }
        Ok(object)
    }
}
