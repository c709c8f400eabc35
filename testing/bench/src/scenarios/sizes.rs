//! The base fleet beside its floor, and larger ones.

use std::thread::sleep;
use std::time::{Duration, Instant};

use plumb_testkit::manifests::With;
use plumb_testkit::{Client, Object};
use serde_json::{Value, json};

use super::{FLEET, SAMPLES};
use crate::Setup;
use crate::fleet::{Fleet, app};
use crate::platform::{Design, ROOT, widget};
use crate::table::{Cells, PEAK, SECONDS, Table, WRITES, grouped};
use crate::testbed::Testbed;
use crate::threads::in_parallel;

pub(crate) const COMPOSITES: &str = "Composites";
const SETTLED_SECONDS: usize = 30;
const STEPS: usize = 5;

pub(super) fn fleet(setup: &Setup) -> Table {
    let (mut table, size, design) = (Table::default(), setup.scaled(FLEET), Design::FIRST);
    let [create_floor, roll_out_floor] = floor(setup, size, design);
    let mut testbed = Testbed::new(setup);
    let fleet = Fleet::of(&testbed, design);
    testbed.await_quiet();
    let empty = testbed.peak_mib();
    table.add("Create the fleet", testbed.cost(|| fleet.grow(0..size, design)));
    table.add("The floor for that", create_floor);
    table.add("Roll out a revision", testbed.cost(|| fleet.roll_out(size, design.revised())));
    table.add("The floor for that", roll_out_floor);
    table.add("React to a child", fleet.reactions(size, setup.scaled(SAMPLES)));
    table.add("Stay settled", testbed.cost(|| sleep(Duration::from_secs(setup.scaled(SETTLED_SECONDS) as u64))));
    table.add("Restart and catch up", testbed.restart(size));
    table.add("With no composite", [(PEAK, empty)]);
    table
}

/// Creates a fleet and revises it with no controller, and with the fewest writes that reach the same objects.
fn floor(setup: &Setup, size: usize, first: Design) -> [Cells; 2] {
    let mut testbed = Testbed::new(setup);
    let fleet = Fleet::new(&testbed);
    testbed.stop();
    let client: &Client = &testbed;
    [(first, 0..size), (first.revised(), 0..0)].map(|(design, new)| {
        let started = Instant::now();
        in_parallel(new, |number| client.create(&app(number)));
        in_parallel(0..size, |number| write_directly(client, &app(number), design));
        fleet.await_release(size, design);
        vec![(SECONDS, started.elapsed().as_secs_f64()), (WRITES, (size * (design.children + 2)) as f64)]
    })
}

fn write_directly(client: &Client, app: &Value, design: Design) {
    let children = Vec::from_iter((0..design.children).map(|index| widget(&format!("{}-{index}", app.name()))));
    let name = |it: &Value| json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it.name()});
    let references = Value::from_iter(children.iter().map(name));
    let machinery = json!({"resourceRefs": references, "compositionRevisionRef": {"name": design.release}});
    let patch = json!({"metadata": {"finalizers": ["example.org/floor"]}, "spec": {"crossplane": machinery}});
    let app = client.patch(app, patch);
    let owner = name(&app).with(json!({"uid": app.uid(), "controller": true}));
    for (index, child) in children.into_iter().enumerate() {
        let spec = design.spec(index).with(json!({"size": 0, "label": child.name()}));
        let metadata = json!({"ownerReferences": [owner], "labels": {ROOT: app.name()}});
        client.apply(&child.with(json!({"metadata": metadata, "spec": spec})));
    }
    let holds = json!({"status": "True", "reason": "Done", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let condition = |kind| holds.clone().with(json!({"type": kind, "observedGeneration": app.generation()}));
    client.set_status(&app, json!({"text": design.release, "conditions": (["Ready", "UpToDate"].map(condition))}));
}

/// The rows of the steps add up all the creating so far.
pub(super) fn growth(setup: &Setup) -> Table {
    let (mut table, step, design) = (Table::default(), setup.scaled(10 * FLEET / STEPS), Design::FIRST);
    let mut testbed = Testbed::new(setup);
    let fleet = Fleet::of(&testbed, design);
    let (mut so_far, mut peaks) = (Cells::new(), Vec::new());
    for size in (1..=STEPS).map(|steps| steps * step) {
        let mut cost = testbed.cost(|| fleet.grow(size - step..size, design));
        for ((column, figure), (_, before)) in cost.iter_mut().zip(&so_far) {
            if *column != PEAK {
                *figure += before;
            }
        }
        so_far = cost;
        peaks.push(testbed.peak_mib());
        let reactions = fleet.reactions(size, setup.scaled(SAMPLES));
        table.add("Create", [vec![(COMPOSITES, size as f64)], so_far.clone(), reactions].concat());
    }
    let (size, further_children) = (STEPS * step, (STEPS - 1) * step * design.children);
    let each_child = (peaks[STEPS - 1] - peaks[0]) * 1024.0 / further_children as f64;
    let all = grouped(size);
    table.add(format!("Roll out a revision to {all}"), testbed.cost(|| fleet.roll_out(size, design.revised())));
    table.add(format!("Restart and catch up with {all}"), testbed.restart(size));
    let another = Design { release: "three", ..design };
    table.add("Act on an edit, during another rollout", fleet.edits_during_rollout(size, another));
    table.add("Each further child, while creating", [("KiB", each_child)]);
    table
}

/// The base fleet's size, and then ten times that. The second row of creating counts only the further composites.
pub(super) fn templated(setup: &Setup) -> Table {
    let (mut table, mut testbed, first) = (Table::default(), Testbed::new(setup), Design::TEMPLATED);
    let (small, large, second) = (setup.scaled(FLEET), setup.scaled(10 * FLEET), first.revised());
    let fleet = Fleet::of(&testbed, first);
    let cost = testbed.cost(|| fleet.grow(0..small, first));
    let kib = testbed.get(&fleet.first_child(0)).to_string().len() as f64 / 1024.0;
    table.add(format!("Create {small} composites, with children of {kib:.0} KiB"), cost);
    table.add("Roll out a revision", testbed.cost(|| fleet.roll_out(small, second)));
    table.add("React to a child", fleet.reactions(small, setup.scaled(SAMPLES)));
    table.add(format!("Create {} more", grouped(large - small)), testbed.cost(|| fleet.grow(small..large, second)));
    table.add(format!("React to a child, among {}", grouped(large)), fleet.reactions(large, setup.scaled(SAMPLES)));
    table.add("Restart and catch up", testbed.restart(large));
    table
}

pub(super) fn huge(setup: &Setup) -> Table {
    let (mut table, mut testbed, size) = (Table::default(), Testbed::new(setup), setup.scaled(50 * FLEET));
    let fleet = Fleet::of(&testbed, Design::FIRST);
    table.add(format!("Create {} composites", grouped(size)), testbed.cost(|| fleet.grow(0..size, Design::FIRST)));
    table.add("React to a child", fleet.reactions(size, setup.scaled(SAMPLES)));
    table.add("Restart and catch up", testbed.restart(size));
    table
}
