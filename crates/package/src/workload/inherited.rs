//! Carries a built-in provider's settings over to its package. Whatever a runtime config states comes first.

use plumb_object::json::items;
use serde_json::json;

use super::manifests::{CONTAINER, ManifestBuilder};
use crate::Inheritance;
use crate::json::{append, at};

pub(super) fn apply(inheritance: Inheritance<'_>, manifests: &mut ManifestBuilder<'_>) {
    let config = &mut manifests.config;
    let account = config.service_account_template.get_or_insert_default().metadata.get_or_insert_default();
    let name = account.name.get_or_insert_with(|| inheritance.service_account.to_owned());
    manifests.owns_account = name != inheritance.service_account;

    let spec = config.deployment_template.get_or_insert_default().spec.get_or_insert_default();
    let slot = at(spec, "template.spec.containers");
    let mut containers = items(slot).to_vec();
    if !containers.iter().any(|container| container["name"] == CONTAINER) {
        containers.push(json!({"name": CONTAINER}));
    }
    for container in containers.iter_mut().filter(|container| container["name"] == CONTAINER) {
        for (name, value) in inheritance.environment {
            if !items(&container["env"]).iter().any(|variable| variable["name"] == *name) {
                append(container, "env", [json!({"name": name, "value": value})]);
            }
        }
    }
    *slot = containers.into();
}

#[cfg(test)]
mod tests {
    use plumb_api::package::{PackageKind, Revision};
    use serde_json::Value;

    use super::*;

    /// The pod's account, whether the revision owns that, and the pod's first variable.
    fn inherited(config: &Value) -> (Value, bool, Value) {
        let mut manifests = ManifestBuilder {
            kind: PackageKind::Provider,
            revision: &Revision::default(),
            namespace: "system",
            config: plumb_api::decode(config).unwrap(),
            image: "r.example/team/p:v1".into(),
            pull_secret: None,
            is_signed: false,
            owns_account: true,
        };
        apply(Inheritance { service_account: "ours", environment: &[("A", "ours")] }, &mut manifests);
        let pod = manifests.deployment(None)["spec"]["template"]["spec"].take();
        let is_owned = manifests.service_account(&[])["metadata"].get("ownerReferences").is_some();
        (pod["serviceAccountName"].clone(), is_owned, pod["containers"][0]["env"][0]["value"].clone())
    }

    #[test]
    fn the_built_ins_account_is_used_and_not_owned_unless_a_runtime_config_names_another() {
        assert_eq!(inherited(&json!({})), (json!("ours"), false, json!("ours")));
        let pod = json!({"containers": [{"name": CONTAINER, "env": [{"name": "A", "value": "theirs"}]}]});
        let config = json!({
            "serviceAccountTemplate": {"metadata": {"name": "theirs"}},
            "deploymentTemplate": {"spec": {"template": {"spec": pod}}},
        });
        assert_eq!(inherited(&config), (json!("theirs"), true, json!("theirs")));
    }
}
