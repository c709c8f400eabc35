//! What lies below a Provider, Configuration or Function: its runtime config, revisions and dependencies.

mod lock;

use plumb_api::names::label;
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

use self::lock::Lock;
pub(crate) use self::lock::{CONFLICT, CYCLE, MISSING, Requirement};
use super::{Link, Relation, TreeOptions};

pub(crate) const GROUP: &str = "pkg.crossplane.io";
const KINDS: [&str; 3] = ["Provider", "Configuration", "Function"];

/// Which of a package's dependencies a tree shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Dependencies {
    /// Each once
    #[default]
    Unique,
    /// Each under every package that needs it
    All,
    /// None
    None,
}

/// Which of a package's revisions a tree shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Revisions {
    /// The active one
    #[default]
    Active,
    /// Inactive ones too
    All,
    /// None
    None,
}

/// Every package revision, and the Lock. They are read only for a tree whose root is a package.
#[derive(Default)]
pub(crate) struct Packages {
    pub(crate) objects: Vec<Value>,
    /// The kinds that could not be listed.
    pub(crate) unlisted: Vec<String>,
}

pub(crate) fn is_package(r#type: &TypeRef) -> bool {
    r#type.group() == GROUP && KINDS.contains(&r#type.kind.as_str())
}

impl Packages {
    /// Whether objects of a kind belong in here.
    pub(crate) fn includes(r#type: &TypeRef) -> bool {
        r#type.group() == GROUP && (r#type.kind == "Lock" || r#type.kind.ends_with("Revision"))
    }

    pub(super) fn parts(&self, package: &Value, options: TreeOptions) -> Vec<Link> {
        let own = ObjectRef::to(package);
        if !is_package(&own.r#type) {
            return Vec::new();
        }
        let mut parts = Vec::new();
        if options.runtime_configs
            && let Some(name) = package["spec"]["runtimeConfigRef"]["name"].as_str()
        {
            parts.push(reference_to("v1beta1", "DeploymentRuntimeConfig", name));
        }
        parts.extend(self.revisions(&own, options.revisions));

        // What could not be listed is asked for by name, which shows either it or why it cannot be read.
        let revision_kind = format!("{}Revision", own.r#type.kind);
        if options.revisions != Revisions::None && self.unlisted.contains(&revision_kind) {
            parts.push(reference_to("v1", &revision_kind, text(&package["status"]["currentRevision"])));
        }
        let shows_dependencies = options.dependencies != Dependencies::None;
        if shows_dependencies && self.unlisted.iter().any(|kind| kind == "Lock") {
            parts.push(reference_to("v1beta1", "Lock", "lock"));
        }

        let mut links: Vec<Link> = parts.into_iter().map(|part| Link::new(Relation::PackagePart, part)).collect();
        if shows_dependencies && let Some(dependencies) = self.dependencies(package) {
            links.extend(dependencies);
        }
        links
    }

    fn revisions(&self, package: &ObjectRef, which: Revisions) -> Vec<ObjectRef> {
        let is_shown = |revision: &&Value| {
            revision.kind().strip_suffix("Revision") == Some(&package.r#type.kind)
                && revision.label(label::PACKAGE) == Some(&package.name)
                && (which == Revisions::All
                    || which == Revisions::Active && revision["spec"]["desiredState"] == "Active")
        };
        let mut revisions: Vec<&Value> = self.objects.iter().filter(is_shown).collect();
        revisions.sort_by_key(|revision| revision["spec"]["revision"].as_i64());
        revisions.into_iter().map(ObjectRef::to).collect()
    }

    /// The dependencies of a package's newest revision or, while that waits to be activated, of its active one.
    fn dependencies(&self, package: &Value) -> Option<Vec<Link>> {
        let lock = Lock(self.objects.iter().find(|object| object.kind() == "Lock")?);
        let active = || lock.entry("name", &self.revisions(&ObjectRef::to(package), Revisions::Active).pop()?.name);
        let entry = lock.entry("name", text(&package["status"]["currentRevision"])).or_else(active)?;
        let link = |dependency| {
            let requirement = lock.requirement(entry, dependency);
            let name = self
                .installed_as(lock, &requirement.package)
                .map_or_else(|| derived_name(&requirement.package), str::to_owned);
            let kind = dependency["kind"].as_str().unwrap_or(text(&dependency["type"]));
            Link { requirement: Some(requirement), ..Link::new(Relation::PackagePart, reference_to("v1", kind, &name)) }
        };
        Some(items(&entry["dependencies"]).iter().map(link).collect())
    }

    fn installed_as(&self, lock: Lock<'_>, source: &str) -> Option<&str> {
        let entry = lock.entry("source", source)?;
        let revision = self.objects.iter().find(|revision| entry["name"] == revision.name())?;
        revision.label(label::PACKAGE)
    }
}

fn reference_to(version: &str, kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(TypeRef::new(format!("{GROUP}/{version}"), kind), None, name)
}

/// The name under which a missing dependency would be installed: its repository, without the registry.
fn derived_name(source: &str) -> String {
    plumb_xpkg::dns_label(source.split_once('/').map_or(source, |(_, repository)| repository))
}

#[cfg(test)]
mod tests;
