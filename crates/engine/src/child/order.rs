//! The order that `plumbline.dev/depends-on` puts among siblings.

use std::collections::{BTreeMap, BTreeSet, btree_set};

use plumb_api::names::annotation::DEPENDS_ON;
use plumb_function::protocol::State;
use serde_json::Value;

use crate::metadata::keys_in;

/// The keys that each key depends on. One that depends on nothing need not be there.
pub(crate) type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// The keys that a manifest or object depends on.
pub(crate) fn dependencies(object: &Value) -> impl Iterator<Item = &str> {
    keys_in(object, DEPENDS_ON)
}

/// The graph among some objects, which may share keys.
pub(crate) fn graph<'a>(objects: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Graph<'a> {
    let mut graph = Graph::new();
    for (key, object) in objects {
        for dependency in dependencies(object) {
            graph.entry(key).or_default().insert(dependency);
        }
    }
    graph
}

/// Refuses an order that cannot be followed.
pub(crate) fn check(desired: &State) -> Result<(), String> {
    let graph = graph(desired.resources.iter().map(|(key, resource)| (key.as_str(), &*resource.resource)));
    for (key, dependencies) in &graph {
        if let Some(unknown) = dependencies.iter().find(|dependency| !desired.resources.contains_key(**dependency)) {
            return Err(format!(
                "resource {key:?} has {unknown:?} in {DEPENDS_ON}, and the pipeline returns no resource with that key"
            ));
        }
    }
    match cycle(&graph) {
        Some(cycle) => Err(describe(&cycle)),
        None => Ok(()),
    }
}

/// Names a [`cycle`].
pub(crate) fn describe(cycle: &[&str]) -> String {
    format!("{DEPENDS_ON} forms a cycle: {}", cycle.join(" -> "))
}

/// Finds a path that ends where it starts. The search keeps its own stack, because a chain can be thousands long.
pub(crate) fn cycle<'a>(graph: &Graph<'a>) -> Option<Vec<&'a str>> {
    let no_keys = BTreeSet::new();
    let mut entered = BTreeSet::new();
    let mut cleared = BTreeSet::new();
    let mut path = Vec::new();
    // For each key on the path, the dependencies that have not been followed yet.
    let mut untried: Vec<btree_set::Iter<'_, &'a str>> = Vec::new();
    let mut starts = graph.keys();
    loop {
        let next = match untried.last_mut() {
            Some(dependencies) => dependencies.next(),
            None => starts.next(),
        };
        let Some(&key) = next else {
            cleared.insert(path.pop()?);
            untried.pop();
            continue;
        };
        if cleared.contains(key) {
            continue;
        }
        let is_on_path = !entered.insert(key);
        if is_on_path {
            return Some(path.into_iter().skip_while(|step| *step != key).chain([key]).collect());
        }
        path.push(key);
        untried.push(graph.get(key).unwrap_or(&no_keys).iter());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{after, desired};

    #[test]
    fn a_cycle_is_named_without_the_path_that_leads_to_it() {
        let state = desired([("a", after("egg")), ("egg", after("hen")), ("hen", after(" egg, ,"))]);
        assert_eq!(check(&state).unwrap_err(), "plumbline.dev/depends-on forms a cycle: egg -> hen -> egg");
        assert!(check(&desired([("a", after("a"))])).unwrap_err().ends_with("a -> a"));
    }

    #[test]
    fn an_unknown_key_is_named_and_a_diamond_is_no_cycle() {
        let diamond = [("a", after("b,c")), ("b", after("d")), ("c", after("d")), ("d", after(""))];
        assert_eq!(check(&desired(diamond)), Ok(()));
        assert!(check(&desired([("a", after("typo"))])).unwrap_err().starts_with(r#"resource "a" has "typo" in"#));
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let keys: Vec<String> = (0..=50_000).map(|index| index.to_string()).collect();
        let chain = keys.windows(2).map(|pair| (pair[0].as_str(), [pair[1].as_str()].into())).collect();
        assert_eq!(cycle(&chain), None);
    }
}
