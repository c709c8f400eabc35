//! Keeps the objects that functions require parsed from one reconcile to the next.
//!
//! An object shares its tree only while somebody holds it. When a fleet requires the same objects, its reconciles
//! follow each other without overlapping, and each would parse them all again.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use plumb_client::{Object, Unreadable};
use serde_json::Value;

use super::Budget;

/// A tree goes when it has not been used for between one and two of these.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct SharedInputs {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the address of the object.
    trees: BTreeMap<usize, Kept>,
    bytes: usize,
    is_being_swept: bool,
}

struct Kept {
    /// It keeps the address from being reused, and tells when the version is gone.
    object: Weak<Object>,
    tree: Arc<Value>,
    bytes: usize,
    is_recent: bool,
}

impl SharedInputs {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self { budget, state: Mutex::default() }
    }

    /// How much more memory it would take to have these parsed.
    pub(crate) fn missing_bytes(&self, objects: &[Arc<Object>]) -> usize {
        let state = self.state.lock();
        let missing = objects.iter().filter(|object| !state.trees.contains_key(&address(object)));
        missing.map(|object| object.tree_bytes()).sum()
    }

    /// The trees of these objects, which their [`Object::json`] then gives to anyone for a while.
    pub(crate) fn parse(self: &Arc<Self>, objects: &[Arc<Object>]) -> Result<Vec<Arc<Value>>, Unreadable> {
        let missing = self.missing_bytes(objects);
        if missing > 0 {
            self.make_room(missing, objects);
        }
        let trees = objects.iter().map(|object| object.json()).collect::<Result<Vec<_>, _>>()?;
        let state = &mut *self.state.lock();
        for (object, tree) in objects.iter().zip(&trees) {
            let bytes = object.tree_bytes();
            let kept = Kept { object: Arc::downgrade(object), tree: tree.clone(), bytes, is_recent: true };
            if state.trees.insert(address(object), kept).is_none() {
                state.bytes += bytes;
            }
        }
        self.budget.set_shared(state.bytes);
        if !state.trees.is_empty() && !std::mem::replace(&mut state.is_being_swept, true) {
            let inputs = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                while inputs.sweep() {
                    tokio::time::sleep(LINGER).await;
                }
            });
        }
        Ok(trees)
    }

    /// If the budget has no room for so many more bytes, drops the trees that are neither held nor about to be.
    fn make_room(&self, bytes: usize, wanted: &[Arc<Object>]) {
        let mut state = self.state.lock();
        if state.bytes + bytes > self.budget.bytes() {
            let held = wanted.iter().filter_map(|object| Some(state.trees.get(&address(object))?.tree.clone()));
            let _held: Vec<_> = held.collect();
            self.retain(&mut state, |_| false);
        }
    }

    /// Drops the trees that have not been used since the last sweep. Returns whether any is left.
    fn sweep(&self) -> bool {
        let mut state = self.state.lock();
        self.retain(&mut state, |kept| std::mem::take(&mut kept.is_recent) && kept.object.strong_count() > 0);
        state.is_being_swept = !state.trees.is_empty();
        state.is_being_swept
    }

    /// A tree that a reconcile holds stays in any case, since dropping it here would free nothing.
    fn retain(&self, state: &mut State, mut is_wanted: impl FnMut(&mut Kept) -> bool) {
        state.trees.retain(|_, kept| is_wanted(kept) || Arc::strong_count(&kept.tree) > 1);
        state.bytes = state.trees.values().map(|kept| kept.bytes).sum();
        self.budget.set_shared(state.bytes);
    }
}

fn address(object: &Arc<Object>) -> usize {
    Arc::as_ptr(object).addr()
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::gauge::Gauge;
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    /// Three objects of one size, and a budget with room for two.
    fn inputs(reserved: Gauge) -> ([Arc<Object>; 3], Arc<SharedInputs>) {
        let objects = ["a", "b", "c"].map(|name| object(&json!({"metadata": {"name": name}})));
        let budget = Budget::new(2 * objects[0].tree_bytes(), reserved);
        (objects, Arc::new(SharedInputs::new(Arc::new(budget))))
    }

    #[tokio::test]
    async fn an_input_is_parsed_once_and_counted_once_until_nothing_uses_it() {
        let reserved = Gauge::default();
        let (objects, inputs) = inputs(reserved.clone());
        let tree = Arc::downgrade(&inputs.parse(&objects[..1]).unwrap()[0]);
        assert!(inputs.sweep());
        assert_eq!(Arc::as_ptr(&inputs.parse(&objects[..1]).unwrap()[0]), tree.as_ptr());
        assert_eq!(reserved.get() as usize, objects[0].tree_bytes());
        assert!(inputs.sweep() && !inputs.sweep());
        assert_eq!((tree.strong_count(), reserved.get()), (0, 0));
    }

    #[tokio::test]
    async fn idle_inputs_make_room_for_those_that_are_asked_for() {
        let (objects, inputs) = inputs(Gauge::default());
        let trees = Vec::from_iter(inputs.parse(&objects[..2]).unwrap().iter().map(Arc::downgrade));
        inputs.parse(&objects[1..]).unwrap();
        assert_eq!((trees[0].strong_count(), trees[1].strong_count()), (0, 1));
    }
}
