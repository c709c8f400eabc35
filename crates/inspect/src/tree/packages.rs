//! What lies below a Provider, Configuration or Function: its runtime config, revisions and dependencies.

use plumb_api::TypeRef;
use plumb_api::names::label;
use serde_json::Value;

use super::Extent;
use crate::Address;
use crate::text::{items, text};

const GROUP: &str = "pkg.crossplane.io";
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
pub(crate) struct Packages(pub(crate) Vec<Value>);

pub(crate) fn is_package(r#type: &TypeRef) -> bool {
    r#type.group() == GROUP && KINDS.contains(&r#type.kind.as_str())
}

impl Packages {
    /// Whether objects of a kind belong in here.
    pub(crate) fn includes(r#type: &TypeRef) -> bool {
        r#type.group() == GROUP && (r#type.kind == "Lock" || r#type.kind.ends_with("Revision"))
    }

    pub(super) fn parts(&self, package: &Value, extent: Extent) -> Vec<Address> {
        let own = Address::of(package);
        if !is_package(&own.r#type) {
            return Vec::new();
        }
        let config = package["spec"]["runtimeConfigRef"]["name"].as_str().filter(|_| extent.runtime_configs);
        let config = config.map(|name| address("v1beta1", "DeploymentRuntimeConfig", name));
        let dependencies = self.dependencies(package).filter(|_| extent.dependencies != Dependencies::None);
        config.into_iter().chain(self.revisions(&own, extent.revisions)).chain(dependencies).collect()
    }

    fn revisions(&self, package: &Address, which: Revisions) -> Vec<Address> {
        let is_shown = |revision: &&Value| {
            text(&revision["kind"]).strip_suffix("Revision") == Some(&package.r#type.kind)
                && revision["metadata"]["labels"][label::PACKAGE] == package.name
                && (which == Revisions::All
                    || which == Revisions::Active && revision["spec"]["desiredState"] == "Active")
        };
        let mut revisions: Vec<&Value> = self.0.iter().filter(is_shown).collect();
        revisions.sort_by_key(|revision| revision["spec"]["revision"].as_i64());
        revisions.into_iter().map(Address::of).collect()
    }

    /// The Lock has an entry for each active revision, under that revision's name.
    fn locked(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|object| object["kind"] == "Lock").flat_map(|lock| items(&lock["packages"]))
    }

    fn dependencies<'a>(&'a self, package: &'a Value) -> impl Iterator<Item = Address> {
        let entries = self.locked().filter(|entry| entry["name"] == package["status"]["currentRevision"]);
        entries.flat_map(|entry| items(&entry["dependencies"])).map(|dependency| {
            let (source, kind) = (&dependency["package"], dependency["kind"].as_str());
            let name = self.installed_as(source).map_or_else(|| derived_name(text(source)), str::to_owned);
            address("v1", kind.unwrap_or(text(&dependency["type"])), &name)
        })
    }

    fn installed_as(&self, source: &Value) -> Option<&str> {
        let entry = self.locked().find(|entry| entry["source"] == *source)?;
        let revision = self.0.iter().find(|revision| revision["metadata"]["name"] == entry["name"])?;
        revision["metadata"]["labels"][label::PACKAGE].as_str()
    }
}

fn address(version: &str, kind: &str, name: &str) -> Address {
    Address::new(TypeRef::new(format!("{GROUP}/{version}"), kind), None, name)
}

/// The name under which a missing dependency would be installed: its repository, without the registry.
fn derived_name(source: &str) -> String {
    source.split_once('/').map_or(source, |(_, repository)| repository).replace(['/', '.'], "-")
}
