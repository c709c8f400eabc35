//! Control planes that are large in some other way than their number of composites.

use plumb_testkit::Object;
use plumb_testkit::manifests::{With, config_map, part_crd, secret};
use serde_json::{Value, json};

use super::{FLEET, SAMPLES};
use crate::Setup;
use crate::fleet::Fleet;
use crate::platform::{self, APP, Design, composite, here, to_status};
use crate::table::{Cells, Table, grouped};
use crate::testbed::Testbed;
use crate::threads::in_parallel;

/// The fleet that runs while something else is large.
const SMALL_FLEET: usize = 20;
const LEVELS: usize = 5;
const BYSTANDER_BYTES: usize = 4096;
const KINDS_IN_A_GROUP: usize = 20;

pub(super) fn wide(setup: &Setup) -> Table {
    let design = Design { children: setup.scaled(1000), ..Design::FIRST };
    life_of(setup, 1, design, |_| format!("Create one composite of {} children", grouped(design.children)))
}

pub(super) fn heavy(setup: &Setup) -> Table {
    let (size, design) = (setup.scaled(FLEET / 2), Design { settings: 80, echoed: true, ..Design::FIRST });
    let kib = |child: Value| child.to_string().len() as f64 / 1024.0;
    life_of(setup, size, design, |child| format!("Create {size} composites, with children of {:.0} KiB", kib(child)))
}

/// `creating` labels the first row, given one of the children.
fn life_of(setup: &Setup, size: usize, design: Design, creating: impl Fn(Value) -> String) -> Table {
    let (mut table, mut testbed) = (Table::default(), Testbed::new(setup));
    let fleet = Fleet::of(&testbed, design);
    let cost = testbed.cost(|| fleet.grow(0..size, design));
    table.add(creating(testbed.get(&fleet.first_child(0))), cost);
    table.add("Roll out a revision", testbed.cost(|| fleet.roll_out(size, design.revised())));
    table.add("React to a child", fleet.reactions(size, setup.scaled(SMALL_FLEET)));
    table.add("Restart and catch up", testbed.restart(size));
    table
}

/// Each tree is a chain of composites, of which the last has the widgets.
pub(super) fn deep(setup: &Setup) -> Table {
    let (mut table, size, design) = (Table::default(), setup.scaled(SMALL_FLEET), Design::FIRST);
    let mut testbed = Testbed::new(setup);
    let fleet = Fleet::new(&testbed);
    let mut parent = APP.to_owned();
    for kind in (2..=LEVELS).map(|level| format!("Level{level}")) {
        platform::define(&testbed, &kind);
        let inner = json!({"name": "inner", "base": composite(&kind, ""), "patches": [to_status("status.text")]});
        platform::publish(&testbed, &parent, vec![inner]);
        parent = kind;
    }
    platform::publish(&testbed, &parent, design.templates());
    table.add(format!("Create {size} trees, {LEVELS} composites deep"), testbed.cost(|| fleet.grow(0..size, design)));
    table.add("React at the top to a child at the bottom", fleet.reactions(size, setup.scaled(SAMPLES)));
    table.add("Restart and catch up", testbed.restart(size * LEVELS));
    table
}

pub(super) fn xrds(setup: &Setup) -> Table {
    let (mut table, count) = (Table::default(), setup.scaled(200));
    let mut testbed = Testbed::new(setup);
    let _fleet = Fleet::new(&testbed);
    let (client, kind) = (testbed.clone(), |number| format!("Kind{number}"));
    let define = |number| {
        platform::define(&client, &kind(number));
        platform::publish(&client, &kind(number), Design { children: 1, ..Design::FIRST }.templates());
    };
    table.add(format!("Define {count} XRDs, each with a Composition"), testbed.cost(|| in_parallel(0..count, define)));
    let create = |number| {
        let created = client.create(&composite(&kind(number), &format!("of-kind-{number}")));
        client.until(&created, "Ready", |it| it.holds("Ready"));
    };
    table.add("Create a composite of each", testbed.cost(|| in_parallel(0..count, create)));
    table.add("Restart and catch up", testbed.restart(count));
    table
}

pub(super) fn crds(setup: &Setup) -> Table {
    let count = setup.scaled(2000);
    let crd = |number| part_crd(&format!("idle{}.example.org", number / KINDS_IN_A_GROUP), &format!("Idle{number}"));
    among(setup, Design::FIRST.templates(), &format!("{} CRDs that nothing composes", grouped(count)), count, crd)
}

pub(super) fn bystanders(setup: &Setup) -> Table {
    let composed = |name, base| json!({"name": name, "base": base, "readinessChecks": [{"type": "None"}]});
    let composed = vec![composed("secret", secret("ours")), composed("map", config_map("ours"))];
    let (count, content) = (setup.scaled(10_000), "x".repeat(BYSTANDER_BYTES));
    let bystander = |number: usize| {
        let manifest = if number.is_multiple_of(2) { secret(&content) } else { config_map(&*content) };
        here(manifest).named(&format!("unrelated-{number}"))
    };
    let what = format!("{} unrelated Secrets and ConfigMaps", grouped(count));
    among(setup, [Design::FIRST.templates(), composed].concat(), &what, count, bystander)
}

/// A small fleet, before and after many objects arrive that are none of its business.
fn among(
    setup: &Setup,
    templates: Vec<Value>,
    what: &str,
    count: usize,
    other: impl Fn(usize) -> Value + Sync,
) -> Table {
    let (mut table, size) = (Table::default(), setup.scaled(SMALL_FLEET));
    let mut testbed = Testbed::new(setup);
    let (fleet, client) = (Fleet::new(&testbed), testbed.clone());
    platform::publish(&testbed, APP, templates);
    fleet.grow(0..size, Design::FIRST);
    let restart = |testbed: &mut Testbed| -> Cells {
        let cost = testbed.restart(size);
        [cost, vec![("Watches", testbed.metric("engine_watches_started_total", &[]))]].concat()
    };
    table.add(format!("Restart with {size} composites"), restart(&mut testbed));
    let arrive = || in_parallel(0..count, |number| client.create(&other(number)));
    table.add(format!("{what} arrive"), testbed.cost(arrive));
    table.add("Restart among them", restart(&mut testbed));
    table
}
