//! What one object's reconciles remember of other writers that undo their applies.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use plumb_client::{Object, digest, drift};
use plumb_status::fight::{DriftHistory, Fight};

use super::apply_cache::ApplyRequest;

/// It has an entry only for an object that has drifted lately.
#[derive(Default)]
pub(super) struct Fights(Mutex<HashMap<u64, Entry>>);

#[derive(Default)]
struct Entry {
    history: DriftHistory,
    /// Whether its object has been compared since the last sweep.
    in_use: bool,
}

impl Fights {
    /// Called at the start of each comparison.
    pub(super) fn saw_no_drift(&self, apply: ApplyRequest<'_>, live: &Object) {
        self.update(apply, live, |history| history.compared(Vec::new(), Instant::now()));
    }

    /// `tried` is what a dry run of the apply has made of `live`.
    pub(super) fn saw_drift(&self, apply: ApplyRequest<'_>, live: &Object, tried: &Object) {
        if !apply.status
            && let (Ok(before), Ok(after)) = (live.json(), tried.json())
        {
            let mut entries = self.0.lock();
            let entry = entries.entry(id(apply.manager, live.uid())).or_default();
            entry.history.compared(drift(&before, &after, apply.manager), Instant::now());
            entry.in_use = true;
        }
    }

    pub(super) fn applied(&self, apply: ApplyRequest<'_>, result: &Object) {
        self.update(apply, result, |history| history.applied(Instant::now()));
    }

    pub(super) fn get(&self, manager: &str, uid: &str) -> Option<Fight> {
        self.0.lock().get(&id(manager, uid))?.history.fight(Instant::now())
    }

    /// Forgets what is over, and the objects that are no longer applied.
    pub(super) fn sweep(&self) {
        let mut entries = self.0.lock();
        entries.retain(|_, entry| std::mem::take(&mut entry.in_use) && !entry.history.is_over(Instant::now()));
        entries.shrink_to_fit();
    }

    fn update(&self, apply: ApplyRequest<'_>, object: &Object, change: impl FnOnce(&mut DriftHistory)) {
        if !apply.status
            && let Some(entry) = self.0.lock().get_mut(&id(apply.manager, object.uid()))
        {
            change(&mut entry.history);
            entry.in_use = true;
        }
    }
}

fn id(manager: &str, uid: &str) -> u64 {
    digest((manager, uid))
}
