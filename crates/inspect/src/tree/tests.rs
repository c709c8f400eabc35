use plumb_terminal::short_name;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::testing::{THEN, composing, failing, object, ready, tree, tree_with, unready};

fn outline(tree: &Tree) -> Vec<String> {
    tree.nodes().iter().map(|node| format!("{} {}", short_name(&node.reference), node.state.reason)).collect()
}

fn contradiction(tree: &Tree) -> Option<&str> {
    tree.root().contradiction.as_ref().map(|it| it.message.as_str())
}

#[test]
fn a_missing_child_and_an_unserved_kind_keep_their_places() {
    let (gone, here) = (ready("Bucket", "gone"), ready("Bucket", "here"));
    let alien = json!({"apiVersion": "alien.org/v1", "kind": "Saucer", "metadata": {"name": "a"}});
    let app = composing(unready("App", "app", "gone"), [&gone, &alien, &here]);
    assert_eq!(
        outline(&tree([&app, &here])),
        ["App/app Creating", "Bucket/gone Missing", "Saucer/a UnknownKind", "Bucket/here Available"]
    );
}

#[test]
fn only_the_child_that_is_said_to_wait_is_not_created_yet() {
    let lag = "UpToDate=False CatchingUp web (Bucket ns/web): waits for db (Bucket ns/db): no";
    let children = ["web", "db", "eb"].map(|name| ready("Bucket", name));
    let app = composing(object("App", "app", &["Ready=False Creating", lag]), &children);
    assert_eq!(outline(&tree([&app]))[1..], ["Bucket/web NotCreated", "Bucket/db Missing", "Bucket/eb Missing"]);
}

#[test]
fn a_chain_is_cut_at_the_limit() {
    let link = |n: usize| composing(ready("App", &n.to_string()), [&ready("App", &(n + 1).to_string())]);
    let chain = tree(&(0..100).map(link).collect::<Vec<_>>());
    assert_eq!(chain.nodes().len(), MAX_DEPTH + 2);
    assert_eq!(chain.nodes().last().unwrap().state.message, "the tree is cut here, at 32 levels");
}

#[test]
fn a_tree_just_within_the_limits_is_whole() {
    let is_cut = |tree: Tree| tree.nodes().last().unwrap().state.message.contains("is cut");
    let link = |n: usize| composing(ready("App", &n.to_string()), [&ready("App", &(n + 1).to_string())]);
    let levels = |levels| is_cut(tree(&Vec::from_iter((0..levels).map(link))));
    assert_eq!([32, 33].map(levels), [false, true]);
    let resources = |count: usize| {
        let child = |n| json!({"apiVersion": "alien.org/v1", "kind": "Saucer", "metadata": {"name": format!("s{n}")}});
        is_cut(tree([&composing(ready("App", "app"), &Vec::from_iter((1..count).map(child)))]))
    };
    assert_eq!([50_000, 50_001].map(resources), [false, true]);
}

#[test]
fn a_namesake_here_is_not_taken_for_a_target_in_another_cluster() {
    let map = |uid: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "namespace": "ns", "uid": uid}});
    let mut wrapper = ready("Object", "o");
    wrapper["spec"]["forProvider"]["manifest"] = map("");
    assert!(matches!(tree([&wrapper, &map("here")]).nodes()[1].found, Found::Unobserved));
    wrapper["status"]["atProvider"]["manifest"] = map("there");
    assert!(matches!(tree([&wrapper, &map("here")]).nodes()[1].found, Found::Reported(_)));
    assert!(matches!(tree([&wrapper, &map("there")]).nodes()[1].found, Found::Live(_)));
}

#[test]
fn a_parent_that_disagrees_with_its_children_is_a_contradiction_since_the_later_statement() {
    let (a, mut b, broken) = (ready("Bucket", "a"), ready("Bucket", "b"), failing("Bucket", "c", "no"));
    b["status"]["conditions"][1]["lastTransitionTime"] = json!("2026-02-02T00:00:00Z");
    let under = |parent| tree([&composing(parent, [&a, &b, &broken]), &a, &b, &broken]);

    let understated = under(unready("App", "app", "a, b, and c"));
    assert_eq!(contradiction(&understated), Some("lists a, b as unready, but both are Ready"));
    assert_eq!(understated.root().contradiction.as_ref().unwrap().since, "2026-02-02T00:00:00Z".parse().ok());
    let overstated = under(ready("App", "app"));
    assert_eq!(contradiction(&overstated), Some("says that it is Ready, but Bucket/c is not"));
    assert_eq!(overstated.root().contradiction.as_ref().unwrap().since, THEN.parse().ok());
    assert_eq!(contradiction(&under(unready("App", "app", "c"))), None);
}

#[test]
fn a_package_has_its_revisions_and_dependencies() {
    let healthy = |kind, name| object(kind, name, &["Installed=True Active", "Healthy=True Healthy"]);
    let revision = |kind, name, package: &str, state: &str| {
        let mut revision = healthy(kind, name);
        revision["metadata"]["labels"] = json!({label::PACKAGE: package});
        revision["spec"] = json!({"desiredState": state});
        revision
    };
    let (mut platform, mut lock) = (healthy("Configuration", "platform"), object("Lock", "lock", &[]));
    platform["status"]["currentRevision"] = json!("new");
    let needs = ["r.io/org/aws", "r.io/org/gcp"].map(|package| json!({"package": package, "type": "Provider"}));
    lock["packages"] = json!([{"name": "new", "dependencies": needs}, {"name": "aws-1", "source": "r.io/org/aws"}]);
    let objects = [
        platform,
        lock,
        healthy("Provider", "my-aws"),
        revision("ConfigurationRevision", "old", "platform", "Inactive"),
        revision("ConfigurationRevision", "new", "platform", "Active"),
        revision("ProviderRevision", "aws-1", "my-aws", "Active"),
    ];
    let names =
        |options| Vec::from_iter(tree_with(options, &objects).nodes().iter().map(|it| it.reference.name.clone()));
    assert_eq!(names(TreeOptions::default()), ["platform", "new", "my-aws", "org-gcp", "aws-1"]);
    let own = TreeOptions { revisions: Revisions::All, dependencies: Dependencies::None, ..TreeOptions::default() };
    assert_eq!(names(own), ["platform", "old", "new"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn any_web_of_references_ends_with_each_object_once_and_a_cause(
        references in prop::collection::vec(prop::collection::vec(0..7_usize, 0..4), 6),
    ) {
        let app = |number: usize| unready("App", &number.to_string(), "some");
        let linked = |(own, others): (usize, &Vec<usize>)| composing(app(own), &Vec::from_iter(others.iter().map(|it| app(*it))));
        let tree = tree(&Vec::from_iter(references.iter().enumerate().map(linked)));

        let live = tree.nodes().iter().filter(|node| matches!(node.found, Found::Live(_)));
        let mut shown: Vec<usize> = live.map(|node| node.reference.name.parse().unwrap()).collect();
        prop_assert_eq!(tree.nodes().len(), 1 + shown.iter().map(|it| references[*it].len()).sum::<usize>());
        shown.sort_unstable();
        prop_assert!(shown.windows(2).all(|pair| pair[0] != pair[1]));
        prop_assert!(!crate::Diagnosis::with_flags(&[tree], "").causes.is_empty());
    }
}
