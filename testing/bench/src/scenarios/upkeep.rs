//! What operators do to a control plane: install a large provider, and replace its leader.

use std::time::Instant;

use plumb_testkit::manifests::{With, object, part_crd};
use plumb_testkit::{PackageImage, Registry};
use serde_json::{Value, json};

use super::FLEET;
use crate::Setup;
use crate::fleet::Fleet;
use crate::platform::Design;
use crate::table::{Cells, SECONDS, Table};
use crate::testbed::{ELECTED, Testbed};

const KINDS_IN_A_GROUP: usize = 20;
/// In each of `forProvider` and `atProvider`, which makes a CRD as large as a typical one of a cloud's provider.
const FIELDS: usize = 100;

/// No pod runs, so the package counts as installed once all its kinds are served.
pub(super) fn package(setup: &Setup) -> Table {
    let (mut table, count, registry) = (Table::default(), setup.scaled(500), Registry::start());
    let meta = object("meta.pkg.crossplane.io/v1", "Provider", "cloud");
    let documents = [meta].into_iter().chain((0..count).map(large_crd)).map(|it| format!("---\n{it}\n"));
    let pushed = registry.push("cloud:v1", &PackageImage::new(documents.collect::<String>()));

    let mut testbed = Testbed::new(setup);
    let provider = object("pkg.crossplane.io/v1", "Provider", "cloud");
    let cost = testbed.cost(|| {
        testbed.create(&provider.with(json!({"spec": {"package": pushed.reference}})));
        let revisions = object("pkg.crossplane.io/v1", "ProviderRevision", "");
        let is_written = |it: &Value| it["status"]["objectRefs"].as_array().is_some_and(|all| all.len() == count);
        testbed.wait("every definition is written", || testbed.list(&revisions).iter().any(is_written));
        testbed.wait("every kind is served", || {
            let groups = testbed.get_path("/apis").unwrap()["groups"].take();
            let ours =
                groups.as_array().unwrap().iter().filter(|group| group["name"].as_str().unwrap().contains(".cloud."));
            let kinds = |group: &Value| {
                let listed =
                    testbed.get_path(&format!("/apis/{}/v1", group["name"].as_str().unwrap())).unwrap_or_default();
                listed["resources"].as_array().into_iter().flatten().filter(|it| it["singularName"] != "").count()
            };
            ours.map(kinds).sum::<usize>() == count
        });
    });
    let pulls =
        |cost: Cells| [cost, vec![("Requests to the registry so far", registry.requests().len() as f64)]].concat();
    let kib = large_crd(0).to_string().len() / 1024;
    table.add(format!("Install a provider with {count} CRDs of {kib} KiB"), pulls(cost));
    table.add("Restart", pulls(testbed.restart(0)));
    table
}

fn large_crd(number: usize) -> Value {
    let field = |index| {
        let description =
            format!("Setting {index} of kind {number}. ") + &"What it does, in the cloud's own words. ".repeat(3);
        (format!("setting{index}"), json!({"type": "string", "description": description}))
    };
    let fields = json!({"type": "object", "properties": Value::from_iter((0..FIELDS).map(field))});
    let mut crd =
        part_crd(&format!("service{}.cloud.example.org", number / KINDS_IN_A_GROUP), &format!("Kind{number}"));
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    root["spec"]["properties"]["forProvider"] = fields.clone();
    root["status"]["properties"]["atProvider"] = fields;
    crd
}

/// From SIGTERM to the leader until an edit that is made after its end has reached a child.
pub(super) fn handover(setup: &Setup) -> Table {
    let (mut table, size) = (Table::default(), setup.scaled(FLEET));
    let mut testbed = Testbed::with_flags(setup, &[ELECTED]);
    let fleet = Fleet::of(&testbed, Design::FIRST);
    fleet.grow(0..size, Design::FIRST);
    testbed.await_quiet();
    let standby = testbed.standby();
    let started = Instant::now();
    testbed.hand_over_to(standby);
    fleet.edit(size / 2);
    table.add(format!("Hand over {size} composites, and act on an edit"), [(SECONDS, started.elapsed().as_secs_f64())]);
    table
}
