//! Compiled patterns by their text, within a number of bytes. Compiling costs a thousand times as much as a search.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, MIN_SCRATCH_BYTES, Regexp};

pub(crate) struct Cache {
    max_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Arc<str>, Entry>,
    bytes: usize,
    /// Counts the uses, to tell which entry has gone longest without one.
    clock: u64,
}

struct Entry {
    /// A refusal is kept too, since finding that a pattern is too large is the most work of all.
    compiled: Result<Arc<Regexp>, Error>,
    bytes: usize,
    used_at: u64,
}

impl Cache {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::default() }
    }

    /// No lock is held while it compiles, so a large pattern holds up no other.
    pub(crate) fn get_or_compile(&self, source: &str) -> Result<Arc<Regexp>, Error> {
        if let Some(known) = self.state.lock().get(source) {
            return known;
        }
        let compiled = Regexp::new(source).map(Arc::new);
        // With the same least weight for a refusal, the entries stay few enough to scan.
        let weight = compiled.as_ref().map_or(MIN_SCRATCH_BYTES, |regexp| regexp.size() + regexp.max_scratch());
        let bytes = source.len() + weight;

        let mut state = self.state.lock();
        if bytes <= self.max_bytes && !state.entries.contains_key(source) {
            state.shrink_to(self.max_bytes - bytes);
            state.bytes += bytes;
            let entry = Entry { compiled: compiled.clone(), bytes, used_at: state.clock };
            state.entries.insert(source.into(), entry);
        }
        compiled
    }
}

impl State {
    fn get(&mut self, source: &str) -> Option<Result<Arc<Regexp>, Error>> {
        self.clock += 1;
        let entry = self.entries.get_mut(source)?;
        entry.used_at = self.clock;
        Some(entry.compiled.clone())
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let Some((oldest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.used_at) else { return };
            let oldest = oldest.clone();
            self.bytes -= self.entries.remove(&oldest).map_or(0, |entry| entry.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_in_use_is_compiled_once_while_others_come_and_go_within_the_limit() {
        let cache = Cache::new(200 << 10);
        let (in_use, idle) = (cache.get_or_compile("a+").unwrap(), cache.get_or_compile("b+").unwrap());
        for number in 0..50 {
            cache.get_or_compile(&format!("c{number}")).unwrap();
            cache.get_or_compile(&format!("({number}")).unwrap_err();
            assert!(Arc::ptr_eq(&in_use, &cache.get_or_compile("a+").unwrap()));
            assert!(cache.state.lock().bytes <= cache.max_bytes);
        }
        assert_eq!(Arc::strong_count(&idle), 1);
    }

    #[test]
    fn a_pattern_that_is_larger_than_the_cache_works_and_displaces_nothing() {
        let cache = Cache::new(100 << 10);
        let small = cache.get_or_compile("a+").unwrap();
        assert!(cache.get_or_compile("^.{1,1000}$").unwrap().is_match("é"));
        assert_eq!(Arc::strong_count(&small), 2);
    }
}
