//! What each ClusterRole is called and grants. Names, labels and rules are those that Crossplane gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

/// All labels that decide which roles take in a role's rules begin with this.
pub(super) const LABEL_PREFIX: &str = "rbac.crossplane.io/";

const EVERYTHING: &[&str] = &["*"];
const READ: &[&str] = &["get", "list", "watch"];
/// A provider makes ProviderConfigUsages, and deletes none of its kinds.
const RECONCILE: &[&str] = &["get", "list", "watch", "update", "patch", "create"];

/// A kind, as RBAC names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Resource<'a> {
    pub(super) plural: &'a str,
    pub(super) group: &'a str,
}

impl<'a> Resource<'a> {
    /// The kind that a CRD of this name defines.
    pub(super) fn defined_by(name: &'a str) -> Option<Self> {
        name.split_once('.').map(|(plural, group)| Self { plural, group })
    }

    fn with_status(self) -> [String; 2] {
        [self.plural.to_owned(), format!("{}/status", self.plural)]
    }

    fn rule(self, verbs: &[&str]) -> Rule {
        Rule::new([self.group], self.with_status(), verbs)
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.plural, self.group)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    /// Ours never have any, but an edited role may.
    #[serde(skip_serializing)]
    resource_names: Vec<String>,
}

impl Rule {
    fn new(
        groups: impl IntoIterator<Item: Into<String>>,
        resources: impl IntoIterator<Item: Into<String>>,
        verbs: &[&str],
    ) -> Self {
        Self {
            api_groups: groups.into_iter().map(Into::into).collect(),
            resources: resources.into_iter().map(Into::into).collect(),
            verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
            resource_names: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Role {
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) rules: Vec<Rule>,
}

impl Role {
    fn aggregated(prefix: &str, main_target: &str, other_targets: &[&str], rules: Vec<Rule>) -> Self {
        let label = |into: &&str| (format!("{LABEL_PREFIX}aggregate-to-{into}"), "true".to_owned());
        let labels = other_targets.iter().chain([&main_target]).map(label).collect();
        Self { name: format!("{prefix}:aggregate-to-{main_target}"), labels, rules }
    }

    /// Whether `rules` allow the same. Crossplane lists a kind once for each revision in a family that has it.
    pub(super) fn grants_the_same_as(&self, rules: &[Rule]) -> bool {
        let is_plain = |rule: &Rule| rule.resource_names.is_empty() && !rule.resources.is_empty();
        self.rules == rules || (rules.iter().all(is_plain) && grants(&self.rules) == grants(rules))
    }
}

fn grants(rules: &[Rule]) -> BTreeSet<[&str; 3]> {
    let mut grants = BTreeSet::new();
    for Rule { api_groups, resources, verbs, .. } in rules {
        for group in api_groups {
            for resource in resources {
                grants.extend(verbs.iter().map(|verb| [group.as_str(), resource, verb]));
            }
        }
    }
    grants
}

/// The roles of an XRD. The first is the one that `plumb run` needs.
pub(super) fn of_xrd(
    name: &str,
    composite: Option<Resource<'_>>,
    claim: Option<Resource<'_>>,
    has_scale: bool,
) -> [Role; 4] {
    let prefix = format!("crossplane:composite:{name}");
    let kinds = composite.into_iter().chain(claim);
    let all = |verbs| kinds.clone().map(|kind| kind.rule(verbs)).collect();
    // Some clusters demand this right of whoever writes an owner reference that blocks deletion.
    let finalizers = |kind: Resource<'_>| Rule::new([kind.group], [format!("{}/finalizers", kind.plural)], &["update"]);
    let own = kinds.clone().flat_map(|kind| [kind.rule(EVERYTHING), finalizers(kind)]).collect();
    let mut edit = Vec::new();
    for kind in kinds.clone() {
        edit.push(kind.rule(EVERYTHING));
        if has_scale {
            edit.push(Rule::new([kind.group], [format!("{}/scale", kind.plural)], EVERYTHING));
        }
    }
    [
        Role::aggregated(&prefix, "crossplane", &[], own),
        Role::aggregated(&prefix, "edit", &["admin", "ns-admin", "ns-edit"], edit),
        Role::aggregated(&prefix, "view", &["ns-view"], all(READ)),
        Role::aggregated(&prefix, "browse", &[], composite.iter().map(|kind| kind.rule(READ)).collect()),
    ]
}

/// The name of the role that a provider runs with, and of its binding.
pub(super) fn system_name(revision: &str) -> String {
    format!("crossplane:provider:{revision}:system")
}

/// The roles of a provider's revision. With the capability safe-start it waits for its CRDs, so it must watch them.
pub(super) fn of_provider(revision: &str, kinds: &BTreeSet<Resource<'_>>, has_safe_start: bool) -> [Role; 3] {
    let groups = by_group(kinds);
    let all = |verbs| groups.iter().map(|(group, resources)| Rule::new([*group], resources, verbs)).collect::<Vec<_>>();
    let mut own = all(RECONCILE);
    if !groups.is_empty() {
        own.push(Rule::new(groups.iter().map(|(group, _)| *group), ["*/finalizers"], &["update"]));
    }
    own.push(Rule::new(["", "coordination.k8s.io"], ["secrets", "configmaps", "events", "leases"], EVERYTHING));
    if has_safe_start {
        own.push(Rule::new(["apiextensions.k8s.io"], ["customresourcedefinitions"], READ));
    }

    let prefix = format!("crossplane:provider:{revision}");
    let label = format!("{LABEL_PREFIX}system");
    [
        Role::aggregated(&prefix, "edit", &["admin", "crossplane"], all(EVERYTHING)),
        Role::aggregated(&prefix, "view", &[], all(READ)),
        Role { name: system_name(revision), labels: [(label, revision.to_owned())].into(), rules: own },
    ]
}

/// The resources of each group, in Crossplane's order, so that Crossplane finds nothing to write after a hand-back.
fn by_group<'a>(kinds: &BTreeSet<Resource<'a>>) -> Vec<(&'a str, Vec<String>)> {
    let mut ordered: Vec<_> = kinds.iter().collect();
    ordered.sort_by_cached_key(|kind| [kind.plural, kind.group].concat());
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for kind in ordered {
        match groups.iter_mut().find(|(group, _)| *group == kind.group) {
            Some((_, resources)) => resources.extend(kind.with_status()),
            None => groups.push((kind.group, kind.with_status().into())),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider(names: &[&'static str], has_safe_start: bool) -> [Role; 3] {
        of_provider("p-1", &names.iter().filter_map(|name| Resource::defined_by(name)).collect(), has_safe_start)
    }

    #[test]
    fn a_provider_cannot_delete_its_kinds_and_sees_crds_only_if_it_starts_safely() {
        for has_safe_start in [false, true] {
            let [.., system] = provider(&["disks.a.org"], has_safe_start);
            let granted = grants(&system.rules);
            assert!(granted.contains(&["a.org", "disks/status", "update"]));
            assert!(!granted.iter().any(|[group, _, verb]| *group == "a.org" && ["*", "delete"].contains(verb)));
            assert_eq!(
                granted.contains(&["apiextensions.k8s.io", "customresourcedefinitions", "list"]),
                has_safe_start
            );
        }
    }

    #[test]
    fn order_and_repetition_are_no_difference_but_any_other_right_is() {
        let [_, view, _] = provider(&["disks.a.org", "nets.b.org"], false);
        let mut shuffled = view.rules.clone();
        shuffled.reverse();
        shuffled[0].resources.push("nets".into());
        assert!(view.grants_the_same_as(&shuffled));

        let edits: [fn(&mut Vec<Rule>); 4] = [
            |rules| rules[0].verbs.push("delete".into()),
            |rules| rules[0].resource_names.push("one".into()),
            |rules| rules.push(Rule { verbs: vec!["get".into()], ..Rule::default() }),
            |rules| rules.truncate(1),
        ];
        for edit in edits {
            let mut edited = view.rules.clone();
            edit(&mut edited);
            assert!(!view.grants_the_same_as(&edited), "{edited:?}");
        }
    }

    #[test]
    fn browsing_shows_composites_and_not_claims() {
        let [composite, claim] = ["xdbs.a.org", "dbs.a.org"].map(Resource::defined_by);
        let sees_claims = |role: Role| grants(&role.rules).iter().any(|[_, resource, _]| *resource == "dbs");
        assert_eq!(of_xrd("xdbs.a.org", composite, claim, false).map(sees_claims), [true, true, true, false]);
    }
}
