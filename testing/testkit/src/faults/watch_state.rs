//! What a direct watch knows of one kind, and what it may conclude from a list after it has missed events. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::kinds::revision;
use super::trace::Version;
use crate::Object;

#[derive(Default)]
pub(super) struct WatchState {
    /// The objects that exist, by UID.
    known: HashMap<String, Arc<Value>>,
    /// The revision up to which every write to the kind has been seen, and from which a watch resumes.
    pub(super) reached: u64,
}

impl WatchState {
    pub(super) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub(super) fn on_event(&mut self, event: &str, object: Value) -> Version {
        let object = Arc::new(object);
        let is_deletion = event == "DELETED";
        if is_deletion {
            self.known.remove(object.uid());
        } else {
            self.known.insert(object.uid().to_owned(), object.clone());
        }
        self.reached = revision(&object);
        Version::new(self.reached, object, is_deletion)
    }

    /// The deletions and the versions that a list reveals.
    pub(super) fn on_list(&mut self, listed: Vec<Value>, list_revision: u64) -> Vec<Version> {
        let mut versions = Vec::new();
        for (_, gone) in self.known.extract_if(|uid, _| listed.iter().all(|object| object.uid() != uid)) {
            versions.push(Version::missed_deletion(gone, self.reached..=list_revision));
        }
        for object in listed {
            if self.known.get(object.uid()).is_none_or(|known| revision(known) < revision(&object)) {
                versions.push(self.on_event("MODIFIED", object));
            }
        }
        self.reached = list_revision;
        versions
    }
}
