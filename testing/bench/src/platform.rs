//! The manifests that the scenarios are made of.

use plumb_testkit::manifests::{With, object, part_crd, version};
use plumb_testkit::{Client, Object};
use serde_json::{Value, json};

use crate::templated;

pub(crate) const NAMESPACE: &str = "bench";
/// The kind that a fleet is made of.
pub(crate) const APP: &str = "App";
/// The label of a child that names the composite at the top of its tree.
pub(crate) const ROOT: &str = "crossplane.io/composite";
const GROUP: &str = "bench.example.org";
const FUNCTION: &str = "function-patch-and-transform";

/// Installs the function, the children's kind and the composites'.
pub(crate) fn install(client: &Client) {
    install_function(client, FUNCTION, "v0.10.8");
    client.apply(&part_crd("parts.example.org", "Widget"));
    define(client, APP);
}

/// Returns a reference to it.
pub(crate) fn install_function(client: &Client, name: &str, version: &str) -> Value {
    let package = format!("xpkg.crossplane.io/crossplane-contrib/{name}:{version}");
    client.apply(&object("pkg.crossplane.io/v1", "Function", name).with(json!({"spec": {"package": package}})));
    json!({"name": name})
}

pub(crate) fn define(client: &Client, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let xrd = object("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", &format!("{plural}.{GROUP}"));
    let spec = json!({"group": GROUP, "names": {"kind": kind, "plural": plural}, "versions": [version("v1", true)]});
    client.until(&client.apply(&xrd.with(json!({"spec": spec}))), "Established", |xrd| xrd.holds("Established"));
}

/// A Composition of one step.
pub(crate) fn composition(name: &str, kind: &str, step: Value) -> Value {
    composition_of(name, kind, &[step.with(json!({"step": "compose"}))])
}

fn composition_of(name: &str, kind: &str, pipeline: &[Value]) -> Value {
    object("apiextensions.crossplane.io/v1", "Composition", name).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": format!("{GROUP}/v1"), "kind": kind},
        "mode": "Pipeline",
        "pipeline": pipeline,
    }}))
}

/// Applies the patch-and-transform Composition that has its kind's name.
pub(crate) fn publish(client: &Client, kind: &str, resources: Vec<Value>) {
    let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": resources});
    client.apply(&composition(&kind.to_lowercase(), kind, json!({"functionRef": {"name": FUNCTION}, "input": input})));
}

/// A composite that uses the Composition of [`publish`].
pub(crate) fn composite(kind: &str, name: &str) -> Value {
    let spec = json!({"size": 0, "crossplane": {"compositionRef": {"name": kind.to_lowercase()}}});
    here(object(&format!("{GROUP}/v1"), kind, name)).with(json!({"spec": spec}))
}

pub(crate) fn here(manifest: Value) -> Value {
    manifest.with(json!({"metadata": {"namespace": NAMESPACE}}))
}

/// A stand-in for a managed resource.
pub(crate) fn widget(name: &str) -> Value {
    here(object("parts.example.org/v1", "Widget", name))
}

/// What one revision of a Composition makes.
#[derive(Clone, Copy)]
pub(crate) struct Design {
    pub(crate) release: &'static str,
    pub(crate) children: usize,
    /// How many further fields each child's spec has.
    pub(crate) settings: usize,
    /// Whether the provider repeats those fields in the status, as real ones do.
    pub(crate) echoed: bool,
    /// Whether a Go template makes the children. Each of their settings is then a rule that no other child has.
    pub(crate) templated: bool,
}

impl Design {
    pub(crate) const FIRST: Self = Self { release: "one", children: 10, settings: 8, echoed: false, templated: false };
    /// Children of 10 KiB.
    pub(crate) const TEMPLATED: Self = Self { settings: 75, templated: true, ..Self::FIRST };

    /// Applies the Composition of a fleet.
    pub(crate) fn publish(self, client: &Client) {
        if self.templated {
            client.apply(&composition_of(&APP.to_lowercase(), APP, &templated::pipeline(client, self)));
        } else {
            publish(client, APP, self.templates());
        }
    }

    /// A revision that changes every child.
    pub(crate) fn revised(self) -> Self {
        Self { release: "two", ..self }
    }

    pub(crate) fn spec(self, index: usize) -> Value {
        let setting = |number| (format!("setting-{number}"), format!("the-value-of-setting-{number}"));
        let field = if self.echoed { "forProvider" } else { "tags" };
        json!({"release": self.release, "index": index, field: Value::from_iter((0..self.settings).map(setting))})
    }

    /// The first child's address becomes the composite's `status.text`.
    pub(crate) fn templates(self) -> Vec<Value> {
        let template = |index| {
            let format = json!({"type": "string", "string": {"type": "Format", "fmt": format!("%s-{index}")}});
            let mut patches = vec![
                json!({"fromFieldPath": "spec.size", "toFieldPath": "spec.size"}),
                json!({"fromFieldPath": "metadata.name", "toFieldPath": "spec.label", "transforms": [format]}),
            ];
            if index == 0 {
                patches.push(to_status("status.address"));
            }
            let base = json!({"apiVersion": "parts.example.org/v1", "kind": "Widget", "spec": self.spec(index)});
            json!({"name": format!("part-{index}"), "base": base, "patches": patches})
        };
        (0..self.children).map(template).collect()
    }
}

/// The patch that shows a field of a child as the composite's `status.text`.
pub(crate) fn to_status(field: &str) -> Value {
    json!({"type": "ToCompositeFieldPath", "fromFieldPath": field, "toFieldPath": "status.text"})
}
