//! The alerts and the dashboard, against what `/metrics` really serves.

use std::collections::{BTreeMap, BTreeSet};

use super::rendered;
use crate::prelude::*;

const SELECTOR: &str = "cluster=\"test\"";
/// Prometheus adds these as it scrapes.
const TARGET_LABELS: [&str; 4] = ["cluster", "namespace", "pod", "app_kubernetes_io_component"];

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Each metric in a query or on a page, with the names of the labels in its braces. In queries, every metric has some.
fn series(text: &str) -> impl Iterator<Item = (&str, impl Iterator<Item = &str>)> {
    text.split_inclusive('}').filter_map(|part| {
        let (before, matchers) = part.split_once('{')?;
        Some((words(before).next_back()?, matchers.split('"').step_by(2).flat_map(words)))
    })
}

fn queries() -> Vec<String> {
    let on = "metrics.prometheusRule.enabled=true,metrics.dashboard.enabled=true";
    let manifests = rendered(&[on, &format!("metrics.selector={SELECTOR}")]).unwrap();
    let of_kind = |kind: &str| manifests.iter().find(|manifest| manifest["kind"] == kind).unwrap();
    let dashboard: Value =
        serde_json::from_str(of_kind("ConfigMap")["data"]["plumbline.json"].as_str().unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let rules = of_kind("PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap();
    panels.flatten().chain(rules).map(|query| query["expr"].as_str().unwrap().to_owned()).collect()
}

/// A metric shows only once it has something to count, so this makes a little of everything happen.
fn busy_page() -> String {
    let w = World::private(PLUMB, &["--xrd-selector=!plumbline.dev/shard"]);
    let package = "registry.invalid/crossplane-contrib/provider-kubernetes:v1.2.1";
    let provider =
        w.create(&object("pkg.crossplane.io/v1", "Provider", &w.id).with(json!({"spec": {"package": package}})));
    w.platform(one_config_map);
    let fault = w.proxy().inject(Requests::status_writes(&format!("/namespaces/{}/apps", w.id)), Effect::Fail(500));
    let app = w.app(json!({"text": "a"}));
    fault.await_hits(2);
    drop(fault);
    w.ready(&app);
    w.ready(&provider);

    let page = w.engine().metrics_page();
    w.delete(&provider);
    w.gone(&provider);
    assert!(w.engine().terminate().success());
    w.delete(&chart::Release::handle("coordination.k8s.io/v1", "Lease", "crossplane-leader-election-core"));
    page
}

#[test]
fn the_alerts_the_dashboard_and_the_manual_agree_with_the_metrics_that_are_served() {
    let page = busy_page();
    let manual = ["reference", "operating", "objects"]
        .map(|name| format!("{}/../../docs/{name}.md", env!("CARGO_MANIFEST_DIR")));
    let manual = manual.map(|path| std::fs::read_to_string(path).unwrap()).concat();
    let families = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    // The manual gives Crossplane 1's names and the response cache's by a rule, and others by their endings.
    let by_ending = |name: &str| {
        name.strip_prefix("crossplane_managed_resource_").is_some_and(|it| manual.contains(&format!("`{it}`")))
    };
    let by_rule = |name: &str| name.starts_with("composition_") || name.contains("_response_cache_") || by_ending(name);
    assert_eq!(Vec::from_iter(families.filter(|name| !by_rule(name) && !manual.contains(name))), [""; 0]);
    let mut served: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let labels = series(line).flat_map(|(_, labels)| labels).chain(TARGET_LABELS);
        served.entry(words(line).next().unwrap()).or_default().extend(labels);
    }

    let queries = queries();
    assert!(queries.len() > 20);
    for query in &queries {
        assert_eq!(query.matches(SELECTOR).count(), series(query).count().max(1), "{query}");
        let groupings = query.split("by (").skip(1).flat_map(|rest| words(rest.split(')').next().unwrap()));
        for (metric, matched) in series(query) {
            let labels = served.get(metric).unwrap_or_else(|| panic!("{metric} is not served"));
            let unknown: Vec<_> = matched.chain(groupings.clone()).filter(|label| !labels.contains(label)).collect();
            assert!(unknown.is_empty(), "{metric} has no label {unknown:?}");
        }
    }
}
