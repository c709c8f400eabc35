//! Who depends on whom, and what is wrong with that.

use std::collections::{BTreeMap, BTreeSet};

use plumb_api::package::{LockedDependency, LockedPackage};

use super::versions::fits;

/// The packages in use, by source.
pub(crate) struct Graph(BTreeMap<String, LockedPackage>);

/// The state of one package's dependencies.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct DependencyReport<'a> {
    /// How many packages it needs, directly or not.
    pub(crate) found: usize,
    /// The dependencies, direct or not, that are not installed.
    pub(crate) missing: Vec<&'a LockedDependency>,
    /// The direct dependencies that are installed at a version that does not fit, with that version.
    pub(crate) conflicts: Vec<(&'a LockedDependency, &'a str)>,
    /// A chain of dependencies that leads back to the package.
    pub(crate) cycle: Option<Vec<&'a str>>,
}

impl Graph {
    pub(crate) fn of(packages: &[LockedPackage]) -> Self {
        Self(packages.iter().map(|package| (package.source.clone(), package.clone())).collect())
    }

    /// Puts a package in the place of any other of its source.
    pub(crate) fn put(&mut self, package: LockedPackage) {
        self.0.insert(package.source.clone(), package);
    }

    /// Adds packages whose source is not there yet.
    pub(crate) fn add_leaves(&mut self, packages: Vec<LockedPackage>) {
        for package in packages {
            self.0.entry(package.source.clone()).or_insert(package);
        }
    }

    /// Every constraint that a package puts on the version of a source, unless that package `is_leaving`.
    pub(crate) fn constraints_on(&self, source: &str, is_leaving: impl Fn(&LockedPackage) -> bool) -> Vec<&str> {
        let dependencies =
            self.0.values().filter(|package| !is_leaving(package)).flat_map(|package| &package.dependencies);
        let constraints = dependencies
            .filter(|dependency| dependency.package == source)
            .map(|dependency| dependency.constraints.as_str());
        constraints.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn report_on(&self, source: &str) -> DependencyReport<'_> {
        let mut report = DependencyReport::default();
        let Some(root) = self.0.get(source) else { return report };
        let (mut needed_by, mut pending) = (BTreeMap::new(), vec![root]);
        while let Some(package) = pending.pop() {
            for dependency in &package.dependencies {
                if dependency.package == source {
                    report.cycle.get_or_insert_with(|| cycle_path(&root.source, &package.source, &needed_by));
                } else if !needed_by.contains_key(dependency.package.as_str()) {
                    needed_by.insert(dependency.package.as_str(), package.source.as_str());
                    match self.0.get(&dependency.package) {
                        Some(installed) => pending.push(installed),
                        None => report.missing.push(dependency),
                    }
                }
            }
        }
        report.found = needed_by.len();
        let installed = root
            .dependencies
            .iter()
            .filter_map(|dependency| Some((dependency, self.0.get(&dependency.package)?.version.as_str())));
        report.conflicts = installed.filter(|(dependency, version)| !fits(&dependency.constraints, version)).collect();
        report
    }
}

fn cycle_path<'a>(root: &'a str, last: &'a str, needed_by: &BTreeMap<&'a str, &'a str>) -> Vec<&'a str> {
    let mut path = vec![root];
    path.extend(std::iter::successors(Some(last), |source| needed_by.get(source).copied()));
    path.reverse();
    path
}

impl DependencyReport<'_> {
    /// The most serious problem, if there is one.
    pub(crate) fn problem(&self) -> Option<String> {
        if let Some(cycle) = &self.cycle {
            return Some(format!("its dependencies form a cycle: {}", cycle.join(" needs ")));
        }
        if !self.conflicts.is_empty() {
            let conflicts = self.conflicts.iter().map(|(wanted, version)| {
                format!("it needs {} {}, and {version} is installed", wanted.package, wanted.constraints.trim())
            });
            return Some(conflicts.collect::<Vec<_>>().join("; "));
        }
        if !self.missing.is_empty() {
            let missing = self.missing.iter().map(|wanted| format!("{} {}", wanted.package, wanted.constraints.trim()));
            return Some(format!("waiting for its dependencies: {}", missing.collect::<Vec<_>>().join(", ")));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each package is at v1.0.0, and reads `name: dependency@constraint ...`.
    fn graph(packages: &[&str]) -> Graph {
        let dependency = |text: &str| {
            let (package, constraints) = text.split_once('@').unwrap_or((text, "*"));
            LockedDependency { package: package.into(), constraints: constraints.into(), ..Default::default() }
        };
        let package = |line: &&str| {
            let (source, needs) = line.split_once(':').unwrap();
            let dependencies = needs.split_whitespace().map(dependency).collect();
            LockedPackage { source: source.into(), version: "v1.0.0".into(), dependencies, ..Default::default() }
        };
        Graph::of(&packages.iter().map(package).collect::<Vec<_>>())
    }

    fn problem(packages: &[&str]) -> String {
        graph(packages).report_on("a").problem().unwrap_or_default()
    }

    #[test]
    fn a_diamond_is_no_cycle() {
        let diamond = graph(&["a: b c", "b: d@>=1", "c: d@<2", "d:"]);
        assert_eq!(diamond.report_on("a"), DependencyReport { found: 3, ..DependencyReport::default() });
        assert_eq!(diamond.constraints_on("d", |_| false), ["<2", ">=1"]);
        assert_eq!(diamond.constraints_on("d", |package| package.source == "b").len(), 1);
    }

    #[test]
    fn problems_name_the_packages() {
        assert_eq!(problem(&["a: b", "b: c", "c: a"]), "its dependencies form a cycle: a needs b needs c needs a");
        assert_eq!(problem(&["a: a"]), "its dependencies form a cycle: a needs a");
        assert_eq!(problem(&["a: b@>=v2 c", "b:"]), "it needs b >=v2, and v1.0.0 is installed");
        assert_eq!(problem(&["a: b", "b: c@^1"]), "waiting for its dependencies: c ^1");
        assert_eq!(problem(&["a: b", "b: c", "c: b"]), "", "those in the cycle report it");
    }
}
