//! What an administrator does to a platform. Each change returns when the platform is whole again.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::clock::{TIMEOUT, TIMEOUT_WITH_COLLECTOR};
use super::goal::describe_status;
use super::plan::{Change, WIDGET};
use super::platform::Platform;
use super::schedule::Schedule;
use super::seed::Seed;
use crate::Object;
use crate::faults::invariants::Violation;
use crate::faults::tree::role;
use crate::object::{items, text};

/// How long a kind is not served.
const UNSERVED_FOR: Duration = Duration::from_secs(8);
/// How long a deleted package or Composition stays away, in which its deletion can cascade.
const ABSENT_FOR: Duration = Duration::from_secs(3);

impl Seed<'_> {
    pub(super) fn change(&mut self, change: Change) -> Result<(), Violation> {
        let (platform, api) = (&self.platform, self.platform.api);
        match change {
            Change::RetireVersion(kind) => self.retire_v1(kind)?,
            Change::UnserveVersion => {
                let mut crd = platform.definition(WIDGET);
                crd["spec"]["versions"][0]["served"] = false.into();
                api.merge(&crd, &crd)?;
                sleep(UNSERVED_FOR);
                api.merge(&crd, &platform.definition(WIDGET))?;
            }
            Change::UpgradePackage(kind) => {
                *self.platform.upgrades.entry(kind).or_default() += 1;
                self.platform.publish(kind);
                let package = self.platform.package(kind);
                api.merge(&package, &package)?;
                self.platform.await_package(kind)?;
            }
            Change::RemovePackage(kind, cascade) => {
                platform.delete_and_wait(&platform.package(kind), cascade)?;
                sleep(ABSENT_FOR);
                platform.install_package(kind)?;
            }
            Change::DeleteXrd(kind, cascade) => self.delete_xrd(kind, cascade, change.destroys())?,
            Change::DeleteComposition(kind, cascade) => {
                platform.delete_and_wait(&platform.composition(kind), cascade)?;
                sleep(ABSENT_FOR);
                api.create(&platform.composition(kind))?;
            }
            Change::ReplaceDefinitions => {
                let packages = platform.package_kinds().map(|kind| platform.package(kind));
                for manifest in packages.chain(platform.composite_definitions(false)) {
                    api.replace(&manifest)?;
                }
                for kind in platform.package_kinds() {
                    platform.await_package(kind)?;
                }
            }
        }
        self.platform.await_kinds()
    }

    /// The usual way: add v2 and store that, move the users to it, migrate the stored objects, and remove v1.
    fn retire_v1(&mut self, kind: &'static str) -> Result<(), Violation> {
        let (api, clock) = (self.platform.api, self.platform.clock);
        let mut v1 = self.platform.definition(kind)["spec"]["versions"][0].take();
        v1[if kind == WIDGET { "storage" } else { "referenceable" }] = false.into();
        let old: Vec<Value> = served_by(kind).iter().map(|kind| self.platform.any(kind)).collect();
        self.platform.moved.insert(kind);
        let definition = self.platform.definition(kind);
        api.merge(&definition, &json!({"spec": {"versions": [v1, definition["spec"]["versions"][0]]}}))?;
        self.platform.await_kinds()?;

        self.each(Schedule::edit);
        self.settle();
        // Kubernetes takes an owner under a version that it no longer serves for absent, or never finds it.
        let names_v1 =
            |owner: &Value| old.iter().any(|it| it["apiVersion"] == owner["apiVersion"] && it["kind"] == owner["kind"]);
        self.wait_for_each(12, TIMEOUT, |schedule, _| {
            let behind = schedule.find(|object| items(&object["metadata"]["ownerReferences"]).iter().any(names_v1));
            Ok(behind.map(|it| format!("{} {} names its owner under v1", text(&it["kind"]), it.name())))
        });

        for served in served_by(kind) {
            for object in api.list(&self.platform.any(served), "")? {
                // An empty patch stores an object again. One that has gone meanwhile needs none.
                let _ = api.merge(&object, &json!({}));
            }
            api.merge_status(&self.platform.crd(served), json!({"storedVersions": ["v2"]}))?;
        }
        api.merge(&definition, &definition)?;
        clock.wait(|| old.iter().find(|like| api.serves(like)).map(|like| format!("{} is served at v1", like["kind"])))
    }

    fn delete_xrd(&mut self, kind: &str, cascade: &str, destroys: bool) -> Result<(), Violation> {
        if destroys {
            self.each(|schedule, _| schedule.role_of_kind(kind).map_or(Ok(()), |top| schedule.expect_deletion(top)));
        }
        let (platform, xrd) = (&self.platform, self.platform.definition(kind));
        platform.delete_and_wait(&xrd, cascade)?;
        if destroys {
            for served in served_by(kind) {
                platform.await_gone(&platform.crd(served))?;
            }
            self.wait_for_each(7, TIMEOUT_WITH_COLLECTOR, |schedule, _| {
                let left = schedule.role_of_kind(kind).and_then(|top| schedule.leftover(top));
                Ok(left.map(|left| {
                    format!("{} {} outlives its XRD: {}", role(&left), left.name(), describe_status(&left))
                }))
            });
        }
        self.platform.api.create(&xrd)?;
        Ok(())
    }
}

impl Platform<'_> {
    fn delete_and_wait(&self, object: &Value, cascade: &str) -> Result<(), Violation> {
        self.api.delete(object, cascade)?;
        self.await_gone(object)
    }

    fn await_gone(&self, object: &Value) -> Result<(), Violation> {
        self.clock.wait(|| {
            let left = self.api.get(object).ok()?;
            Some(format!("{} {} is still there: {}", text(&left["kind"]), left.name(), describe_status(&left)))
        })
    }
}

/// The kinds that a kind's definition serves.
fn served_by(kind: &str) -> Vec<&str> {
    if kind == "XStore" { vec![kind, "Store"] } else { vec![kind] }
}
