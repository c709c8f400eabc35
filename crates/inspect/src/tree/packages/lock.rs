//! The graph of dependencies that the Lock holds, and what is wrong with its edges.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use plumb_object::json::{items, text};
use plumb_status::Condition;
use plumb_xpkg::{Constraint, Version};
use serde::Serialize;
use serde_json::Value;

use crate::{Health, State};

pub(crate) const MISSING: &str = "MissingDependency";
pub(crate) const CONFLICT: &str = "VersionConflict";
pub(crate) const CYCLE: &str = "DependencyCycle";

/// What a package asks of another.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Requirement {
    /// The registry and repository.
    pub(crate) package: String,
    /// A range of versions, or a digest.
    pub(crate) constraints: String,
    /// Why it is not met, whatever the health of the package that it names.
    #[serde(skip)]
    pub(crate) problem: Option<State>,
}

/// The Lock, which has an entry for each active revision, under that revision's name.
#[derive(Clone, Copy)]
pub(super) struct Lock<'a>(pub(super) &'a Value);

impl<'a> Lock<'a> {
    pub(super) fn entry(self, field: &str, value: &str) -> Option<&'a Value> {
        items(&self.0["packages"]).iter().find(|entry| entry[field] == value)
    }

    /// Reads one of the `dependencies` of an entry, and checks whether it is met.
    pub(super) fn requirement(self, entry: &'a Value, dependency: &'a Value) -> Requirement {
        let own = text(&entry["source"]);
        let package = text(&dependency["package"]);
        let constraints = text(&dependency["constraints"]);
        let wanted = format!("{own} needs {}", format!("{package} {constraints}").trim_end());
        let problem = match self.entry("source", package).map(|installed| text(&installed["version"])) {
            None => Some(State::new(
                Health::Missing,
                MISSING,
                wanted + ", which is not installed" + &self.resolver_error(package),
            )),
            Some(version) if excludes(constraints, version) => {
                Some(State::new(Health::Failing, CONFLICT, format!("{wanted}, and {version} is installed")))
            }
            Some(_) => self.cycle(own, package).map(|cycle| State::new(Health::Failing, CYCLE, cycle)),
        };
        Requirement { package: package.to_owned(), constraints: constraints.to_owned(), problem }
    }

    /// What the resolver says of a package that it has not installed.
    fn resolver_error(self, package: &str) -> String {
        let failure = Condition::of(self.0, "Resolved")
            .filter(|resolved| resolved.is_false() && resolved.message.contains(package));
        failure.map(|failure| format!(": {}", failure.message)).unwrap_or_default()
    }

    /// The shortest cycle that includes an edge. It reads the same for each of its edges.
    fn cycle(self, from: &'a str, to: &'a str) -> Option<String> {
        let mut reached_from = HashMap::from([(to, None)]);
        let mut queue = VecDeque::from([to]);
        while !reached_from.contains_key(from) {
            let source = queue.pop_front()?;
            for dependency in self.entry("source", source).into_iter().flat_map(|entry| items(&entry["dependencies"])) {
                let next = text(&dependency["package"]);
                if let Entry::Vacant(unreached) = reached_from.entry(next) {
                    unreached.insert(Some(source));
                    queue.push_back(next);
                }
            }
        }
        let mut path: Vec<&str> = std::iter::successors(Some(from), |source| reached_from[source]).collect();
        path.reverse();
        let first = (0..path.len()).min_by_key(|index| path[*index])?;
        path.rotate_left(first);
        path.push(path[0]);
        Some(path.join(" needs "))
    }
}

/// Whether the constraints rule the version out. False where the two cannot be compared, as a digest and a tag cannot.
fn excludes(constraints: &str, version: &str) -> bool {
    match (constraints.parse::<Constraint>(), version.parse::<Version>()) {
        (Ok(constraint), Ok(version)) => !constraint.allows(&version),
        _ => constraints.starts_with("sha256:") && version.starts_with("sha256:") && constraints != version,
    }
}
