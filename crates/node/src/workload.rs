//! What a package's Deployment asks for.

use anyhow::{Result, ensure};
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

/// The port of a function's gRPC, and of a provider's webhooks, unless the Deployment says otherwise.
const DEFAULT_PORT: u16 = 9443;

/// A Deployment that a package's revision controls.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) deployment: Value,
    pub(crate) is_function: bool,
    revision: String,
}

impl Workload {
    /// Returns `None` for a Deployment that no revision controls, and for one that is being deleted.
    pub(crate) fn of(deployment: &Value) -> Option<Self> {
        if deployment.is_deleting() {
            return None;
        }
        let owner = deployment.controller()?;
        let is_function = match (owner.api_version.split_once('/')?.0, owner.kind) {
            ("pkg.crossplane.io", "FunctionRevision") => true,
            ("pkg.crossplane.io", "ProviderRevision") => false,
            _ => return None,
        };
        Some(Self { deployment: deployment.clone(), is_function, revision: owner.name.to_owned() })
    }

    pub(crate) fn uid(&self) -> &str {
        self.deployment.uid()
    }

    pub(crate) fn name(&self) -> &str {
        self.deployment.name()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.deployment.namespace().unwrap_or_default()
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.deployment.generation()
    }

    /// The package revision that it belongs to.
    pub(crate) fn revision(&self) -> ObjectRef {
        ObjectRef::new(TypeRef::new("pkg.crossplane.io/v1", format!("{}Revision", self.kind())), None, &self.revision)
    }

    /// Its package, as a person would name it.
    pub(crate) fn title(&self) -> String {
        let label = format!("pkg.crossplane.io/{}", self.kind().to_lowercase());
        format!("{} {}", self.kind(), self.template().label(&label).unwrap_or(self.name()))
    }

    pub(crate) fn is_scaled_to_zero(&self) -> bool {
        self.deployment["spec"]["replicas"] == 0
    }

    pub(crate) fn template(&self) -> &Value {
        &self.deployment["spec"]["template"]
    }

    pub(crate) fn pod(&self) -> &Value {
        &self.template()["spec"]
    }

    pub(crate) fn container(&self) -> &Value {
        &self.pod()["containers"][0]
    }

    pub(crate) fn service_account(&self) -> &str {
        self.pod()["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// The name and number of the port that the package's Service leads to.
    pub(crate) fn port(&self) -> (&'static str, u16) {
        let name = if self.is_function { "grpc" } else { "webhook" };
        let declared = items(&self.container()["ports"]).iter().find(|port| port["name"] == name);
        (name, declared.and_then(|port| port["containerPort"].as_u64()?.try_into().ok()).unwrap_or(DEFAULT_PORT))
    }

    /// A package that runs without the containers that it was given would only seem to work.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            items(&self.pod()["containers"]).len() == 1 && items(&self.pod()["initContainers"]).is_empty(),
            "`plumb up` runs one container for a package: take the others out of its DeploymentRuntimeConfig"
        );
        Ok(())
    }

    fn kind(&self) -> &'static str {
        if self.is_function { "Function" } else { "Provider" }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::workload;

    #[test]
    fn only_what_a_revision_controls_is_run() {
        let is_run_with = |pointer: &str, value: Value| {
            let mut deployment = workload(json!({}), json!([])).deployment;
            *deployment.pointer_mut(pointer).unwrap() = value;
            Workload::of(&deployment).is_some()
        };
        assert!(is_run_with("/metadata/ownerReferences/0/kind", json!("ProviderRevision")));
        assert!(!is_run_with("/metadata/ownerReferences/0/apiVersion", json!("example.org/v1")));
        assert!(!is_run_with("/metadata/ownerReferences/0/controller", json!(false)));
        assert!(!is_run_with("/metadata/ownerReferences", json!([])));
    }
}
