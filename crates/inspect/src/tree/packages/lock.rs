//! The graph of dependencies that the Lock holds, and what is wrong with its edges.

use std::collections::{HashMap, VecDeque};

use plumb_object::json::{items, text};
use plumb_status::Condition;
use plumb_xpkg::{Constraint, Version};
use serde::Serialize;
use serde_json::Value;

use crate::{Health, Standing};

pub(crate) const MISSING: &str = "MissingDependency";
pub(crate) const CONFLICT: &str = "VersionConflict";
pub(crate) const CYCLE: &str = "DependencyCycle";

/// What a package asks of another.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Need {
    /// The registry and repository.
    pub(crate) package: String,
    /// A range of versions, or a digest.
    pub(crate) constraints: String,
    /// Why it is not met, whatever the health of the package that it names.
    #[serde(skip)]
    pub(crate) flaw: Option<Standing>,
}

/// It has an entry for each active revision, under that revision's name.
#[derive(Clone, Copy)]
pub(super) struct Lock<'a>(pub(super) &'a Value);

impl<'a> Lock<'a> {
    pub(super) fn entry(self, field: &str, value: &str) -> Option<&'a Value> {
        items(&self.0["packages"]).iter().find(|entry| entry[field] == value)
    }

    /// One of the `dependencies` of an entry.
    pub(super) fn need(self, entry: &'a Value, dependency: &'a Value) -> Need {
        let (own, package) = (text(&entry["source"]), text(&dependency["package"]));
        let constraints = text(&dependency["constraints"]);
        let wish = format!("{own} needs {}", format!("{package} {constraints}").trim_end());
        let flaw = match self.entry("source", package).map(|installed| text(&installed["version"])) {
            None => {
                Some(Standing::new(Health::Missing, MISSING, wish + ", which is not installed" + &self.excuse(package)))
            }
            Some(version) if excludes(constraints, version) => {
                Some(Standing::new(Health::Failing, CONFLICT, format!("{wish}, and {version} is installed")))
            }
            Some(_) => self.cycle(own, package).map(|cycle| Standing::new(Health::Failing, CYCLE, cycle)),
        };
        Need { package: package.to_owned(), constraints: constraints.to_owned(), flaw }
    }

    /// What the resolver says of a package that it has not installed.
    fn excuse(self, package: &str) -> String {
        let failure = Condition::of(self.0, "Resolved").filter(|it| it.is_false() && it.message.contains(package));
        failure.map(|failure| format!(": {}", failure.message)).unwrap_or_default()
    }

    /// The shortest way round that includes an edge. It reads the same for each of its edges.
    fn cycle(self, from: &'a str, to: &'a str) -> Option<String> {
        let (mut reached_from, mut queue) = (HashMap::from([(to, None)]), VecDeque::from([to]));
        while !reached_from.contains_key(from) {
            let source = queue.pop_front()?;
            for dependency in self.entry("source", source).into_iter().flat_map(|it| items(&it["dependencies"])) {
                let next = text(&dependency["package"]);
                reached_from.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    Some(source)
                });
            }
        }
        let mut way: Vec<&str> = std::iter::successors(Some(from), |source| reached_from[source]).collect();
        way.reverse();
        let first = (0..way.len()).min_by_key(|index| way[*index])?;
        way.rotate_left(first);
        way.push(way[0]);
        Some(way.join(" needs "))
    }
}

/// False where the two cannot be compared, as a digest and a tag cannot.
fn excludes(constraints: &str, version: &str) -> bool {
    match (constraints.parse::<Constraint>(), version.parse::<Version>()) {
        (Ok(constraint), Ok(version)) => !constraint.allows(&version),
        _ => [constraints, version].iter().all(|it| it.starts_with("sha256:")) && constraints != version,
    }
}
