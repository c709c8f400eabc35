use plumb_terminal::Look;
use serde_json::json;

use super::*;
use crate::print::table;
use crate::testing::{THEN, object, tree, tree_with};
use crate::{Diagnosis, Health};

/// Configurations at v1.0.0, each with its active revision and what it needs, as `name constraints`. The first is the
/// root. Those that need anything complain of their dependencies, as the package manager would have them.
fn cluster(packages: &[(&str, &[&str])]) -> Vec<Value> {
    let (mut objects, mut entries) = (Vec::new(), Vec::new());
    for (name, needs) in packages {
        let (source, revision_name) = (format!("r.io/org/{name}"), format!("{name}-1"));
        let health = match needs {
            [] => "Healthy=True HealthyPackageRevision",
            _ => "Healthy=False UnhealthyPackageRevision cannot resolve package dependencies",
        };
        let mut package = object("Configuration", name, &["Installed=True ActivePackageRevision", health]);
        package["spec"] = json!({"package": format!("{source}:v1.0.0")});
        package["status"]["currentRevision"] = json!(revision_name);
        let mut revision = object("ConfigurationRevision", &revision_name, &[health]);
        revision["metadata"]["labels"] = json!({label::PACKAGE: name});
        revision["spec"] = json!({"desiredState": "Active", "image": package["spec"]["package"]});
        objects.extend([package, revision]);

        let needs = needs.iter().filter_map(|requirement| requirement.split_once(' '));
        let requirement = |(name, range)| json!({"package": format!("r.io/org/{name}"), "constraints": range, "type": "Configuration"});
        let needs: Value = needs.map(requirement).collect();
        entries.push(json!({"name": revision_name, "source": source, "version": "v1.0.0", "dependencies": needs}));
    }
    let mut lock = object("Lock", "lock", &["Resolved=False DependencyResolutionFailed r.io/org/gone has no such tag"]);
    lock["packages"] = entries.into();
    objects.push(lock);
    objects
}

fn causes(objects: &[Value]) -> Vec<String> {
    let causes = Diagnosis::with_flags(&[tree(objects)], "").causes;
    causes.iter().map(|cause| format!("{}: {}", cause.reason, cause.message)).collect()
}

#[test]
fn a_missing_dependency_shows_what_was_asked_for_and_is_the_only_cause() {
    let objects = cluster(&[("top", &["base >=v1", "gone ^2"]), ("base", &[])]);
    let missing = "MissingDependency: r.io/org/top needs r.io/org/gone ^2, which is not installed: \
        r.io/org/gone has no such tag";
    assert_eq!(causes(&objects), [missing]);

    let trees = [tree_with(TreeOptions { revisions: Revisions::None, ..TreeOptions::default() }, &objects)];
    assert_eq!(
        table(&trees, Look { colour: false, width: None, wide: true, now: THEN.parse().unwrap() }),
        format!(
            "\
NAME                        PACKAGE         VERSION   INSTALLED   HEALTHY   STATE   STATUS
Configuration/top           r.io/org/top    v1.0.0    True        False     -       \
UnhealthyPackageRevision: cannot resolve package dependencies
├─ Configuration/base       r.io/org/base   v1.0.0    True        True      -       HealthyPackageRevision
└─ Configuration/org-gone   r.io/org/gone   ^2        -           -         -       {missing}
"
        )
    );
}

#[test]
fn a_conflict_is_found_even_if_the_package_was_shown_already() {
    let objects = cluster(&[("top", &["base >=v1", "middle v1.0.0"]), ("middle", &["base >=v2"]), ("base", &[])]);
    assert_eq!(
        causes(&objects),
        ["VersionConflict: r.io/org/middle needs r.io/org/base >=v2, and v1.0.0 is installed"]
    );
}

#[test]
fn a_cycle_is_one_cause_whether_or_not_it_passes_through_the_root() {
    let cycle = ["DependencyCycle: r.io/org/a needs r.io/org/b needs r.io/org/a"];
    assert_eq!(causes(&cluster(&[("b", &["a *"]), ("a", &["b *"])])), cycle);
    assert_eq!(causes(&cluster(&[("top", &["a *", "b *"]), ("a", &["b *"]), ("b", &["a *"])])), cycle);
    assert_eq!(causes(&cluster(&[("a", &["a *"])])), ["DependencyCycle: r.io/org/a needs r.io/org/a"]);
}

#[test]
fn a_shared_dependency_is_shown_once_unless_all_are_asked_for() {
    let objects = cluster(&[("top", &["base *", "middle *"]), ("middle", &["base *"]), ("base", &[])]);
    let count = |dependencies| {
        let tree = tree_with(TreeOptions { dependencies, ..TreeOptions::default() }, &objects);
        tree.nodes().iter().filter(|node| node.reference.name == "base").count()
    };
    assert_eq!([Dependencies::Unique, Dependencies::All, Dependencies::None].map(count), [1, 2, 0]);
}

#[test]
fn a_package_that_says_nothing_or_cannot_be_pulled_is_not_well() {
    let health = |conditions| tree([&object("Provider", "p", conditions)]).root().state.health;
    assert_eq!(health(&[]), Health::Pending);
    assert_eq!(health(&["Installed=False UnpackingPackage"]), Health::Pending);
    assert_eq!(health(&["Installed=False UnpackingPackage access denied", "Healthy=True Healthy"]), Health::Failing);
}
