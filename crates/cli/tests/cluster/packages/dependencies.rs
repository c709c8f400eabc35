//! Packages that need packages.

use super::*;

impl Shop {
    /// Stores a Configuration that needs others, each by its name and a range or digest.
    fn needing(&self, name: &str, needs: &[(&str, &str)]) -> Pushed {
        let dependency =
            |(name, version): &(&str, &str)| json!({"configuration": self.source(name), "version": version});
        let spec = json!({"dependsOn": needs.iter().map(dependency).collect::<Value>()});
        self.push(name, &[meta("Configuration", spec).named(&name.replace(':', "-"))])
    }

    #[track_caller]
    fn installed(&self, name: &str) -> Value {
        self.get(&object(PKG, "Configuration", &self.name(name)))["spec"]["package"].take()
    }
}

#[test]
fn dependencies_are_installed_at_the_newest_version_in_range_or_by_digest() {
    let shop = Shop::open();
    let pinned = shop.needing("base:v0.1.0", &[]);
    shop.needing("base:v0.2.0", &[]);
    let versions = ["v1.0.0", "v1.10.0", "v1.9.0", "v2.0.0", "latest"];
    let networks = versions.map(|tag| shop.needing(&format!("network:{tag}"), &[("base", &pinned.digest)]));
    let top = shop.needing("top:v1.0.0", &[("network", ">=v1.0.0, <v2.0.0")]);

    let package = shop.healthy(&shop.install("Configuration", "top", &top, json!({})));
    assert_eq!(shop.installed("network"), networks[1].reference);
    assert_eq!(shop.installed("base"), format!("{}@{}", pinned.source, pinned.digest));
    let status = &shop.history_of(&package)[0]["status"];
    assert_eq!([&status["foundDependencies"], &status["installedDependencies"]], [2, 2]);
}

#[test]
fn a_conflict_is_named_and_clears_when_a_person_resolves_it() {
    let shop = Shop::open();
    let (old, new) = (shop.needing("base:v1.0.0", &[]), shop.needing("base:v2.0.0", &[]));
    let base = shop.healthy(&shop.install("Configuration", "base", &old, json!({})));
    let top = shop.install("Configuration", "top", &shop.needing("top:v1.0.0", &[("base", ">=v2.0.0")]), json!({}));

    let stuck = shop.unhealthy(&top, &format!("it needs {} >=v2.0.0, and v1.0.0 is installed", old.source));
    assert_eq!(stuck.reason("Stalled"), "DependencyConflict");
    assert_eq!(shop.get(&base), base);
    shop.upgrade(&base, &new);
    shop.healthy(&top);
}

#[test]
fn a_dependency_is_upgraded_as_little_as_will_do_if_that_is_allowed() {
    let w = World::private(PLUMB, &["--enable-dependency-version-upgrades"]);
    let shop = Shop { w, registry: Registry::start() };
    let bases = ["v1.0.0", "v2.0.0", "v3.0.0"].map(|tag| shop.needing(&format!("base:{tag}"), &[]));
    let base = shop.healthy(&shop.install("Configuration", "base", &bases[0], json!({})));
    let top = shop.install("Configuration", "top", &shop.needing("top:v1.0.0", &[("base", ">=v2.0.0")]), json!({}));
    shop.healthy(&top);
    assert_eq!(shop.installed("base"), bases[1].reference);
    for package in [top, base] {
        shop.delete_with(&package, "Foreground");
        shop.gone(&package);
    }
}

#[test]
fn a_cycle_and_a_range_that_nothing_meets_are_named() {
    let shop = Shop::open();
    let (hen, egg) = (shop.needing("hen:v1.0.0", &[("egg", "*")]), shop.needing("egg:v1.0.0", &[("hen", "*")]));
    let package = shop.install("Configuration", "hen", &hen, json!({}));
    shop.unhealthy(&package, &format!("a cycle: {0} needs {1} needs {0}", hen.source, egg.source));

    shop.needing("base:v1.0.0", &[]);
    let picky = shop.needing("picky:v1.0.0", &[("base", ">=v9.0.0")]);
    shop.unhealthy(&shop.install("Configuration", "picky", &picky, json!({})), "meets >=v9.0.0");
}

#[test]
fn a_built_in_meets_a_dependency_with_no_pull() {
    let shop = Shop::open();
    let function = format!("{}/crossplane-contrib/function-auto-ready", shop.registry.host());
    let spec = json!({"dependsOn": [{"function": function, "version": ">=v0.2.0"}]});
    shop.healthy(&shop.install(
        "Configuration",
        "top",
        &shop.push("top:v1.0.0", &[meta("Configuration", spec)]),
        json!({}),
    ));
    assert_eq!(shop.registry.requests().iter().find(|request| request.contains("auto-ready")), None);
}
