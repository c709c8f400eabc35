//! Asks each question once, however many want the answer at the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The first answer that was given for the key. `answer` is awaited only if there is none.
    pub(crate) fn get(&self, key: K, answer: impl Future<Output = V>) -> impl Future<Output = V> {
        let cell = self.0.lock().entry(key).or_default().clone();
        // Each layer below holds a copy, and answers ask further questions: unboxed, they overflow the stack.
        let answer = Box::pin(answer);
        async move { cell.get_or_init(|| answer).await.clone() }
    }
}
