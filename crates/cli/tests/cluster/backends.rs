//! One table of scenarios, which the engine's three backends must agree on.
//!
//! Each scenario states once what an edit does. [`run`] holds the controller, `plumb test` and `plumb plan` to that, and
//! checks that `plumb render` shows the children that the controller makes first.

mod controller;
mod dry_run;
mod manifests;
mod memory;
mod scenario;
mod state;

use self::controller::Cluster;
use self::manifests::Manifests;
use self::scenario::Effect::{Changed, Created, Deleted, Held, MovedFrom, PruneWaits, Refused, Released, Withheld};
use self::scenario::{Child, Edit, Scenario};
use crate::prelude::*;

fn run(scenario: &Scenario) {
    let w = world();
    let manifests = Manifests::new(&w, scenario);
    let in_memory = memory::test(scenario, &manifests);
    let cluster = Cluster::install(&w, scenario, &manifests, memory::render(&manifests));

    let before = cluster.reach_first_state();
    dry_run::plan(&w, scenario, &manifests);
    cluster.edit(&before, &in_memory.after_edit);
    cluster.catch_up(&before, &in_memory.in_the_end);
}

/// Makes a test of each scenario.
macro_rules! scenarios {
    ($($name:ident: $scenario:expr;)*) => {
        $(
            #[test]
            fn $name() {
                run(&$scenario);
            }
        )*
    };
}

scenarios! {
    a_new_composite_creates_its_children: Scenario {
        children: vec![Child::widget("fixed", 5), Child::sized_by("sized", "spec.size")],
        edit: Edit::Create,
        effects: vec![("fixed", Created(5)), ("sized", Created(1))],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_new_child_waits_for_its_dependency: Scenario {
        children: vec![Child::widget("network", 1), Child::widget("server", 2).depends_on("network")],
        edit: Edit::Create,
        effects: vec![("network", Created(1)), ("server", Withheld(2))],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_changed_value_reaches_only_the_child_that_reads_it: Scenario {
        children: vec![Child::widget("fixed", 5), Child::sized_by("sized", "spec.size")],
        edit: Edit::Spec(json!({"size": 2})),
        effects: vec![("sized", Changed(2))],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_changed_value_travels_through_the_status: Scenario {
        children: vec![
            Child::sized_by("source", "spec.size").copies_to_status("spec.size"),
            Child::sized_by("copy", "status.size"),
        ],
        edit: Edit::Spec(json!({"size": 2})),
        effects: vec![("source", Changed(2)), ("copy", Changed(2))],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    what_a_provider_has_reported_travels_to_a_new_child: Scenario {
        children: vec![Child::widget("source", 1).reports(json!({"atProvider": {"size": 7}}))],
        edit: Edit::Revision(vec![
            Child::widget("source", 1).copies_to_status("status.atProvider.size"),
            Child::sized_by("copy", "status.size"),
        ]),
        effects: vec![("copy", Created(7))],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_dropped_child_is_pruned: Scenario {
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2)],
        edit: Edit::Revision(vec![Child::widget("kept", 1)]),
        effects: vec![("dropped", Deleted)],
        ..Scenario::default()
    };

    a_dropped_child_marked_hold_stays: Scenario {
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2).prune("hold")],
        edit: Edit::Revision(vec![Child::widget("kept", 1)]),
        effects: vec![("dropped", Held)],
        up_to_date: "PruneHeld",
        ..Scenario::default()
    };

    a_dropped_child_marked_orphan_is_released: Scenario {
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2).prune("orphan")],
        edit: Edit::Revision(vec![Child::widget("kept", 1)]),
        effects: vec![("dropped", Released)],
        ..Scenario::default()
    };

    a_child_moves_to_the_key_that_names_its_old_one: Scenario {
        children: vec![Child::widget("old", 1)],
        edit: Edit::Revision(vec![Child::widget("new", 1).moved_from("old")]),
        effects: vec![("new", MovedFrom("old".into()))],
        ..Scenario::default()
    };

    a_child_moves_to_the_key_that_has_its_external_name: Scenario {
        children: vec![Child::widget("old", 1).manages("orders")],
        edit: Edit::Revision(vec![Child::widget("new", 1).manages("orders")]),
        effects: vec![("new", MovedFrom("old".into()))],
        ..Scenario::default()
    };

    a_dependency_that_changes_holds_back_a_new_child_and_a_prune: Scenario {
        children: vec![Child::widget("network", 1), Child::widget("dropped", 3)],
        edit: Edit::Revision(vec![Child::widget("network", 2), Child::widget("server", 4).depends_on("network")]),
        effects: vec![("network", Changed(2)), ("server", Withheld(4)), ("dropped", PruneWaits)],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_managed_resource_stays_until_its_replacement_is_ready: Scenario {
        children: vec![Child::widget("old", 1).manages("orders")],
        edit: Edit::Revision(vec![Child::widget("new", 2).manages("orders-2")]),
        effects: vec![("new", Created(2)), ("old", PruneWaits)],
        up_to_date: "CatchingUp",
        ..Scenario::default()
    };

    a_fatal_result_changes_and_prunes_nothing: Scenario {
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2)],
        edit: Edit::Revision(vec![Child::widget("kept", 3), Child::widget("broken", 1).with_a_failing_patch()]),
        effects: vec![],
        up_to_date: "UpdateFailed",
        error: Some("fatal result"),
        ..Scenario::default()
    };

    a_child_that_its_schema_refuses_blocks_a_prune_but_not_its_sibling: Scenario {
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2)],
        edit: Edit::Revision(vec![Child::widget("kept", 3), Child::widget("negative", -1)]),
        effects: vec![("kept", Changed(3)), ("negative", Refused), ("dropped", PruneWaits)],
        up_to_date: "UpdateFailed",
        error: Some("spec.size"),
        ..Scenario::default()
    };

    a_pinned_composite_ignores_a_new_revision: Scenario {
        spec: json!({"crossplane": {"compositionUpdatePolicy": "Manual"}}),
        children: vec![Child::widget("kept", 1), Child::widget("dropped", 2)],
        edit: Edit::Revision(vec![Child::widget("kept", 3)]),
        effects: vec![],
        ..Scenario::default()
    };

    a_nested_composite_is_pruned_with_all_beneath_it: Scenario {
        children: vec![
            Child::widget("kept", 1),
            Child::nested("store", vec![Child::widget("disk", 2), Child::widget("backup", 3)]),
        ],
        edit: Edit::Revision(vec![Child::widget("kept", 1)]),
        effects: vec![("store", Deleted), ("disk", Deleted), ("backup", Deleted)],
        ..Scenario::default()
    };

    an_edit_of_a_claim_reaches_the_children_and_comes_back_in_its_secret: Scenario {
        is_claim: true,
        children: vec![Child::sized_by("database", "spec.size").publishes_its_size()],
        edit: Edit::Spec(json!({"size": 2})),
        effects: vec![("database", Changed(2))],
        up_to_date: "CatchingUp",
        published_size: Some("2"),
        ..Scenario::default()
    };

    a_deleted_composite_tears_down_its_children_in_order: Scenario {
        children: vec![
            Child::widget("network", 1),
            Child::widget("server", 2).depends_on("network"),
            Child::widget("site", 3).depends_on("server"),
            Child::widget("archive", 4).prune("orphan"),
        ],
        edit: Edit::Delete,
        effects: vec![("site", Deleted), ("server", Deleted), ("network", Deleted), ("archive", Released)],
        deleted_in_order: vec!["site", "server", "network"],
        up_to_date: "",
        ..Scenario::default()
    };
}
