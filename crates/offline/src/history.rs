//! The forms that each Composition has had, as the revisions that a cluster would keep of them.

use std::collections::BTreeMap;

use plumb_api::composition::Composition;
use plumb_engine::backend::{Snapshot, StoredObject};
use plumb_object::ObjectExt;

use crate::Declared;

/// Compositions and their revisions, by the Composition's name.
#[derive(Clone, Debug, Default)]
pub(crate) struct History(BTreeMap<String, Entry>);

#[derive(Clone, Debug)]
struct Entry {
    composition: Snapshot,
    /// Oldest first.
    revisions: Vec<Revision>,
}

/// One form of a Composition.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    /// The CompositionRevision. It is named for its Composition and its number, so that a test can pin to it.
    pub(crate) object: Snapshot,
    pub(crate) source: Declared<Composition>,
}

impl History {
    /// Makes a Composition the newest revision of its name.
    pub(crate) fn push(&mut self, source: Declared<Composition>) {
        let name = source.metadata.name.clone();
        let mut revisions = self.0.remove(&name).map(|entry| entry.revisions).unwrap_or_default();
        let number = revisions.len() as i64 + 1;

        // Revisions know their Composition by its UID, which must stay the same through every edit.
        let mut composition = source.value.clone();
        composition.metadata.uid.clone_from(&name);
        let mut stored = source.manifest.object.clone();
        stored.set_metadata("uid", name.as_str());

        let mut revision = composition.revision(number);
        revision.set_metadata("name", format!("{name}-{number}"));
        revisions.push(Revision { object: Snapshot::new(revision), source });
        self.0.insert(name, Entry { composition: Snapshot::new(stored), revisions });
    }

    /// Removes a Composition with all its revisions.
    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(crate) fn composition(&self, name: &str) -> Option<&Snapshot> {
        self.0.get(name).map(|entry| &entry.composition)
    }

    /// Every Composition, in order of name.
    pub(crate) fn compositions(&self) -> impl Iterator<Item = &Snapshot> {
        self.0.values().map(|entry| &entry.composition)
    }

    pub(crate) fn revision(&self, name: &str) -> Option<&Revision> {
        self.revisions().find(|revision| revision.object.name() == name)
    }

    pub(crate) fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.0.values().flat_map(|entry| &entry.revisions)
    }
}
