//! ObservedObjectCollections.

use super::*;

#[test]
fn a_collection_has_an_observing_member_for_each_match_and_touches_none() {
    let w = Objects::shared();
    let labelled =
        |name, tier| w.create(&w.map(name, "1").with(json!({"metadata": {"labels": {"app": "a", "tier": tier}}})));
    let (first, _) = (labelled("first", "web"), labelled("excluded", "db"));
    let selector = json!({"matchLabels": {"app": "a"}, "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}]});
    let spec = through(&w.id).with(json!({
        "observeObjects": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": w.id, "selector": selector},
        "objectTemplate": {"metadata": {"labels": {"team": "a"}}},
    }));
    let collection = w.here(object(NAMESPACED, "ObservedObjectCollection", "maps")).with(json!({"spec": spec}));
    let collection = w.ready(&w.create(&collection));
    let members = || w.list(&w.here(object(NAMESPACED, "Object", "")));
    let observed = || members().iter().map(|member| shown(member).name().to_owned()).collect::<Vec<_>>();
    assert_eq!(observed(), ["first"], "it is Ready only once its members are");
    let labels = collection["status"]["membershipLabel"].clone().with(json!({"team": "a"}));
    assert_eq!(members()[0]["metadata"]["labels"], labels);
    assert_eq!(w.get(&first), first);

    labelled("second", "web");
    let first = w.patch(&first, json!({"metadata": {"labels": {"tier": "db"}}}));
    until("the members follow", || observed() == ["second"]);
    assert_eq!(w.get(&first), first);

    let broken = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
    w.failing(&w.edit(&collection, json!({"observeObjects": {"selector": broken}})), "matchExpressions[0]");
    assert_eq!(observed(), ["second"]);
}

#[test]
fn a_cluster_scoped_collection_observes_cluster_scoped_objects() {
    let w = Objects::shared();
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": w.id}});
    let spec = json!({
        "observeObjects": {"apiVersion": "v1", "kind": "Namespace", "selector": selector},
        "providerConfigRef": {"name": w.id},
    });
    w.ready(&w.create(&object(DEPRECATED, "ObservedObjectCollection", &w.id).with(json!({"spec": spec}))));
    let members = w.list(&object(CLUSTER_WIDE, "Object", "")).into_iter().filter(|it| it.name().starts_with(&w.id));
    assert_eq!(members.map(|member| shown(&member).name().to_owned()).collect::<Vec<_>>(), [w.id.as_str()]);
}
