//! The tags that every resource gets in AWS, and no spec has.

use plumb_object::Metadata;

use crate::model::Kind;
use crate::patterns::tags::Tags;

/// Fills in the placeholders. A tag whose value comes out empty is not to be set.
pub(super) fn expand(templates: &Tags, kind: &Kind, metadata: &Metadata) -> Tags {
    let label = |key| metadata.labels.get(key).map_or("", String::as_str);
    let placeholders = [
        ("%CONTROLLER_SERVICE%", kind.service),
        ("%CONTROLLER_VERSION%", concat!("plumbline-", env!("CARGO_PKG_VERSION"))),
        ("%K8S_NAMESPACE%", metadata.namespace.as_deref().unwrap_or_default()),
        ("%K8S_RESOURCE_NAME%", &metadata.name),
        ("%K8S_RESOURCE_KIND%", kind.name),
        ("%MANAGED_BY%", label("app.kubernetes.io/managed-by")),
        ("%KRO_VERSION%", label("kro.run/kro-version")),
    ];
    let filled =
        |template: &String| placeholders.iter().fold(template.clone(), |text, (name, value)| text.replace(name, value));
    templates.iter().map(|(key, template)| (key.clone(), filled(template))).collect()
}
