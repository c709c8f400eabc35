//! A test's own API: the kind `App`.

use plumb_testkit::node::FUNCTIONS;

use crate::prelude::*;

/// Composes each manifest in `spec.extra`, under its key there.
const PASS_THROUGH: &str = r#"
{{- range $key, $child := .observed.composite.resource.spec.extra }}
---
{{ mergeOverwrite (dict "metadata" (dict "annotations" (dict "gotemplating.fn.crossplane.io/composition-resource-name" $key))) $child | toJson }}
{{- end }}
"#;

pub(crate) struct Platform<'a> {
    site: &'a Site,
    pub(crate) xrd: Value,
}

impl<'a> Platform<'a> {
    /// Its composites are composed by a Function that runs `pod function`.
    #[track_caller]
    pub(crate) fn of_function(site: &'a Site, function: &str) -> Self {
        Self::define(site, json!([{"step": "compose", "functionRef": {"name": function}}]))
    }

    /// Its composites list their children in `spec.extra`, and are ready by the built-in rules.
    #[track_caller]
    pub(crate) fn of_manifests(site: &'a Site) -> Self {
        let [_, templates, readiness] = FUNCTIONS;
        let input = json!({
            "apiVersion": "gotemplating.fn.crossplane.io/v1beta1", "kind": "GoTemplate",
            "source": "Inline", "inline": {"template": PASS_THROUGH},
        });
        let compose = json!({"step": "compose", "functionRef": {"name": templates}, "input": input});
        Self::define(site, json!([compose, {"step": "ready", "functionRef": {"name": readiness}}]))
    }

    #[track_caller]
    fn define(site: &'a Site, pipeline: Value) -> Self {
        let group = &site.group;
        let xrd = object("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", &format!("apps.{group}"));
        let spec =
            json!({"group": group, "names": {"kind": "App", "plural": "apps"}, "versions": [version("v1", true)]});
        let xrd = site.create(&xrd.with(json!({"spec": spec})));
        let spec =
            json!({"compositeTypeRef": {"apiVersion": format!("{group}/v1"), "kind": "App"}, "pipeline": pipeline});
        site.create(&object("apiextensions.crossplane.io/v1", "Composition", &site.id).with(json!({"spec": spec})));
        site.until(&xrd, "Established", |xrd| xrd.holds("Established"));
        site.await_checker(&xrd);
        Self { site, xrd }
    }

    pub(crate) fn manifest(&self, name: &str, spec: Value) -> Value {
        self.site.here(object(&format!("{}/v1", self.site.group), "App", name)).with(json!({"spec": spec}))
    }

    /// Creates an `App`, or gives it another spec.
    #[track_caller]
    pub(crate) fn apply(&self, name: &str, spec: Value) -> Value {
        self.site.apply(&self.manifest(name, spec))
    }

    /// Waits until a composite is Ready and Synced for its current generation.
    #[track_caller]
    pub(crate) fn ready(&self, app: &Value) -> Value {
        self.site.until(app, "Ready and Synced", |app| app.holds("Ready") && app.holds("Synced"))
    }

    /// Fails if a condition of a composite has not been True at some time since `app`.
    #[track_caller]
    pub(crate) fn assert_stayed_true(&self, app: &Value, condition: &str) {
        let version = |it: &Value| it["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
        let mut since = self.site.history(app);
        since.retain(|it| version(it) >= version(app));
        assert!(!since.is_empty(), "the checker has not seen {}", app.name());
        let lapse = since.iter().map(|it| it.condition(condition)).find(|it| it["status"] != "True");
        assert_eq!(lapse, None, "of {}", app.name());
    }

    /// Deletes a composite and waits for its end, so that what is broken about it does not burden other tests.
    #[track_caller]
    pub(crate) fn remove(&self, app: &Value) {
        self.site.delete(app);
        self.site.gone(app);
    }
}
