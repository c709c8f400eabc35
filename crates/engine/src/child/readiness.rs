//! Who says whether a child is ready: the functions, or the query in `plumbline.dev/ready-when`.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use plumb_api::names::annotation::READY_WHEN;
use plumb_object::ObjectExt;
use plumb_status::cel::Query;
use plumb_status::types::{READY, SYNCED};
use plumb_status::{Condition, Lag, Severity, cel};
use serde_json::Value;

/// How many queries each generation of the cache holds. Templates can write another for every composite.
const CACHED_QUERIES: usize = 4096;

/// Where a child's readiness comes from.
#[derive(Clone, Debug)]
pub(crate) enum ReadinessSource {
    /// The functions decide.
    Functions,
    /// `ready-when: "true"`: it is ready whatever it says, and need not catch up.
    Always,
    /// A `ready-when` query other than `"true"` decides.
    Query(Query),
}

/// Whether a query decides if this child is ready. It may read anything of the child.
pub(crate) fn has_query(child: &Value) -> bool {
    child.annotation(READY_WHEN).is_some_and(|text| text.trim() != "true")
}

impl ReadinessSource {
    /// Reads a manifest's `ready-when`, and compiles its query.
    pub(crate) fn of(manifest: &Value) -> Result<Self, String> {
        match manifest.annotation(READY_WHEN).map(str::trim) {
            None => Ok(Self::Functions),
            Some("true") => Ok(Self::Always),
            Some(text) => compiled(text).map(Self::Query).map_err(|error| format!("{READY_WHEN}: {error}")),
        }
    }

    /// The answer that replaces the functions', for a child that may not exist.
    pub(crate) fn override_ready(&self, object: Option<&Value>) -> Option<bool> {
        match self {
            Self::Functions => None,
            Self::Always => Some(true),
            Self::Query(query) => Some(object.is_some_and(|object| query.holds(object) == Ok(true))),
        }
    }

    /// Why a child that has caught up is not ready.
    pub(crate) fn why_not(&self, object: &Value) -> Lag {
        let own = Lag::of_unready(object);
        let Self::Query(query) = self else { return own };
        let text = object.annotation(READY_WHEN).unwrap_or_default().trim();
        match query.holds(object) {
            _ if own.severity == Severity::Stalled => own,
            Ok(_) => Lag::pending(format!("{READY_WHEN} is not yet true: {text}")),
            Err(error) => {
                // A field that is missing now may yet appear, but a query does not get cheaper.
                let severity = if error == cel::Error::TooCostly { Severity::Failing } else { Severity::Pending };
                Lag { severity, cause: format!("{READY_WHEN} has no answer: {error}") }
            }
        }
    }

    /// Whether a child that is called ready need not catch up.
    pub(crate) fn exempts_from_catch_up(&self, object: &Value) -> bool {
        match self {
            // A function that calls a child ready against the child's own word has chosen not to wait for it.
            Self::Functions => match Condition::of(object, READY) {
                Some(ready) => !ready.is_true(),
                None => Condition::of(object, SYNCED).is_some(),
            },
            Self::Always => true,
            Self::Query(_) => false,
        }
    }
}

/// Compiles a query through a cache. Parsing costs far more than evaluating, and every run of every composite brings
/// the same few texts.
fn compiled(text: &str) -> Result<Query, cel::Error> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    if text.len() > cel::MAX_LENGTH {
        return Err(cel::Error::TooLong);
    }
    CACHE.lock().unwrap_or_else(PoisonError::into_inner).get(text, Query::compile)
}

type Compiled = Result<Query, cel::Error>;

/// Compiled queries, in two generations. When the recent one is full it becomes the old one, so only what has fallen
/// out of use is forgotten.
#[derive(Default)]
struct Cache {
    recent: HashMap<String, Compiled>,
    old: HashMap<String, Compiled>,
}

impl Cache {
    fn get(&mut self, text: &str, compile: impl FnOnce(&str) -> Compiled) -> Compiled {
        if let Some(known) = self.recent.get(text) {
            return known.clone();
        }
        let compiled = self.old.remove(text).unwrap_or_else(|| compile(text));
        if self.recent.len() >= CACHED_QUERIES {
            self.old = std::mem::take(&mut self.recent);
        }
        self.recent.insert(text.to_owned(), compiled.clone());
        compiled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_in_use_is_compiled_once_however_many_others_pass_through() {
        let (mut cache, mut compilations) = (Cache::default(), 0);
        for index in 0..3 * CACHED_QUERIES {
            let counted = |text: &str| {
                compilations += 1;
                Query::compile(text)
            };
            assert!(cache.get("object.ok", counted).is_ok());
            assert!(cache.get(&index.to_string(), |_| Err(cel::Error::TooDeep)).is_err());
        }
        assert_eq!(compilations, 1);
        assert!(cache.recent.len() + cache.old.len() <= 2 * CACHED_QUERIES);
    }
}
