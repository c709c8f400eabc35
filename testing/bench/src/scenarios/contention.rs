//! A control plane that is busy, far from its API server, or told to slow down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use plumb_testkit::manifests::{With, object, step};
use plumb_testkit::{Client, Gate, TestFunction};
use serde_json::{Value, json};

use super::{FLEET, SAMPLES};
use crate::fleet::{Fleet, app};
use crate::platform::{APP, Design, composite, composition, define, publish};
use crate::table::{Cells, SECONDS, Table, spread};
use crate::testbed::Testbed;
use crate::threads::in_parallel;
use crate::{Setup, link, provider};

const BETWEEN_NOISES: Duration = Duration::from_millis(20);
const ROUND_TRIP: Duration = Duration::from_millis(20);
const READY_WHEN: &str = "plumbline.dev/ready-when";
const COSTLY: &str = "Costly";
const COSTLY_CHILDREN: usize = 20;
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
const THROTTLED: &str = "throttled";

/// How soon an edit reaches a child, while other things go on.
pub(super) fn fairness(setup: &Setup) -> Table {
    let (mut table, size, design) = (Table::default(), setup.scaled(FLEET), Design::FIRST);
    let testbed = Testbed::new(setup);
    let (fleet, client) = (Fleet::of(&testbed, design), testbed.clone());
    fleet.grow(0..size, design);
    testbed.await_quiet();
    let some_edits = || spread(fleet.edits(size).take(setup.scaled(SAMPLES / 2)));
    table.add("With nothing else to do", some_edits());
    table.add(format!("During a rollout to {size} composites"), fleet.edits_during_rollout(size, design.revised()));
    table.add("Beside a child that changes without end", beside_noise(&client, &fleet.first_child(0), some_edits));
    let costly = setup.scaled(COSTLY_CHILDREN);
    table.add(
        format!("Beside {costly} children whose queries exceed the cost limit"),
        beside_costly(&client, costly, some_edits),
    );
    let hung = setup.scaled(FLEET / 2);
    table.add(
        format!("While {hung} composites of its kind wait for a hung function"),
        beside_hung(&client, hung, some_edits),
    );
    table
}

fn beside_noise(client: &Client, child: &Value, measure: impl Fn() -> Cells) -> Cells {
    beside(|count| provider::report(client, child, &format!("noise-{count}")), measure)
}

/// One composite keeps a core busy, as it is nudged for as long as the measurement takes.
fn beside_costly(client: &Client, children: usize, measure: impl Fn() -> Cells) -> Cells {
    let query = (0..7).fold("true".to_owned(), |body, _| format!("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(n, {body})"));
    let base = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"annotations": {READY_WHEN: query}}});
    define(client, COSTLY);
    publish(client, COSTLY, (0..children).map(|index| json!({"name": format!("map-{index}"), "base": base})).collect());
    let costly = client.create(&composite(COSTLY, "costly"));
    client.until(&costly, "over the limit", |costly| costly["status"].to_string().contains("cost limit"));
    let nudge = |count: usize| {
        client.patch(&costly, json!({"metadata": {"labels": {"nudge": count.to_string()}}}));
    };
    let cells = beside(nudge, measure);
    client.delete(&costly);
    cells
}

/// Measures while a disturbance is repeated.
fn beside(disturb: impl Fn(usize) + Sync, measure: impl Fn() -> Cells) -> Cells {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                disturb(count);
                sleep(BETWEEN_NOISES);
            }
        });
        let cells = measure();
        is_over.store(true, Ordering::Relaxed);
        cells
    })
}

fn beside_hung(client: &Client, count: usize, measure: impl Fn() -> Cells) -> Cells {
    let gate = Gate::default();
    let held = gate.clone();
    let function = TestFunction::insecure(move |_| held.pass());
    client.create(&object("pkg.crossplane.io/v1", "Function", &function.name).with(json!({
        "metadata": {"annotations": {"plumbline.dev/endpoint": function.endpoint(), "plumbline.dev/insecure": "true"}},
        "spec": {"package": "registry.invalid/bench/hung:v1"},
    })));
    client.create(&composition("hung", APP, step(&function)));
    let uses_it = json!({"spec": {"crossplane": {"compositionRef": {"name": "hung"}}}});
    in_parallel(0..count, |number| client.create(&composite(APP, &format!("hung-{number}")).with(uses_it.clone())));
    gate.await_arrivals(count);
    let cells = measure();
    gate.open();
    cells
}

/// From creating a composite until all its children exist.
pub(super) fn distance(setup: &Setup) -> Table {
    let (mut table, design) = (Table::default(), Design { children: setup.scaled(100), ..Design::FIRST });
    let mut testbed = Testbed::new(setup);
    let (fleet, client) = (Fleet::of(&testbed, design), testbed.clone());
    let apply = |number: usize| {
        let (started, children) = (Instant::now(), (number + 1) * design.children);
        client.create(&app(number));
        fleet.provider.widgets.wait("the children exist", |widgets| widgets.generations.len() >= children);
        let seconds = started.elapsed().as_secs_f64();
        fleet.await_release(number + 1, design);
        [(SECONDS, seconds)]
    };
    // As in a cluster in use, the children's kind is already watched.
    apply(0);
    table.add(format!("Apply {} children on loopback", design.children), apply(1));

    let server = &mut testbed.kubeconfig["clusters"][0]["cluster"]["server"];
    let near = server.as_str().unwrap().trim_start_matches("https://").parse().unwrap();
    *server = format!("https://{}", link::lengthen(near, ROUND_TRIP)).into();
    testbed.restart(2);
    table.add(format!("With {} ms added to each request", ROUND_TRIP.as_millis()), apply(2));
    table
}

/// The API server's own flow control gives the controller its smallest share, and refuses whatever exceeds that.
pub(super) fn throttled(setup: &Setup) -> Table {
    let (mut table, size, design) = (Table::default(), setup.scaled(FLEET / 4), Design::FIRST);
    let mut testbed = Testbed::new(setup);
    let fleet = Fleet::of(&testbed, design);
    let user = json!({"kind": "User", "name": THROTTLED});
    let rights = json!({"subjects": [user], "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
    testbed.create(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", THROTTLED).with(rights));
    // Administrators are exempt from flow control.
    testbed.kubeconfig["users"][0]["user"]["as"] = THROTTLED.into();
    testbed.restart(0);
    table.add(format!("Create {size} composites"), testbed.cost(|| fleet.grow(0..size, design)));

    table.add("Roll out a revision", testbed.cost(|| fleet.roll_out(size, design.revised())));
    throttle(&testbed);
    let cost = testbed.cost(|| fleet.roll_out(size, Design { release: "three", ..design }));
    let refusals = ("Answers of 429", testbed.metric("rest_client_requests_total", &["\"429\""]));
    assert!(refusals.1 > 0.0, "the API server has refused nothing");
    table.add("Roll out another, throttled; refused writes count", [cost, vec![refusals]].concat());
    table
}

fn throttle(client: &Client) {
    let limited =
        json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = object(FLOW_CONTROL, "PriorityLevelConfiguration", THROTTLED);
    client.create(&level.with(json!({"spec": {"type": "Limited", "limited": limited}})));
    let all =
        json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true});
    let schema = client.create(&object(FLOW_CONTROL, "FlowSchema", THROTTLED).with(json!({"spec": {
        "priorityLevelConfiguration": {"name": THROTTLED},
        "rules": [{"subjects": [{"kind": "User", "user": {"name": THROTTLED}}], "resourceRules": [all]}],
    }})));
    client.until(&schema, "in force", |schema| schema["status"]["conditions"][0]["status"] == "False");
}
