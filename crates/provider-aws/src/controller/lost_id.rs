//! Keeps an object of ACK's that has lost its status from making a second resource. No I/O.

use plumb_managed::Failure;
use plumb_object::{Metadata, ObjectRef};
use serde_json::json;

use super::options::{ADOPTION_FIELDS, ADOPTION_POLICY, ResourceOptions};
use super::ownership::Ownership;
use crate::model::Kind;

/// ACK keeps an ID that AWS made up only in the status, and tags nothing that names the object. Without that status
/// there is no way to find the resource, and a create would make a second one.
pub(super) fn check_safe_to_create(
    kind: &Kind,
    ownership: &Ownership,
    options: &ResourceOptions,
    metadata: &Metadata,
) -> Result<(), Failure> {
    if !(kind.is_nameless() && ownership.has_lost_its_id()) || options.id.is_some() {
        return Ok(());
    }
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let object = format!("{}.{} {} --namespace {namespace}", kind.plural, kind.group(), metadata.name);
    let fields = json!({kind.identity.key(): "ID"});
    let reference = ObjectRef::new(kind.r#type(), Some(namespace), &metadata.name);
    let adopt = reference
        .kubectl_annotate()
        .plural(kind.plural)
        .set(ADOPTION_POLICY, "adopt-or-create")
        .set(ADOPTION_FIELDS, &fields.to_string());
    let position = metadata.finalizers.iter().position(|name| *name == kind.finalizer()).unwrap_or_default();
    let removal = json!([{"op": "remove", "path": format!("/metadata/finalizers/{position}")}]);
    let message = format!(
        "ACK may have created it, but the status with its ID is gone, and another create would make a second one. \
         If it exists, run with its ID: {adopt}. \
         If not, run: kubectl patch {object} --type json --patch '{removal}'"
    );
    Err(Failure::terminal("IdentityLost", message))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::model::Identity;
    use crate::settings::FeatureGates;

    /// Like a VPC in all that matters here, and there without the feature `ec2`.
    fn network() -> Kind {
        let like = crate::kinds::named("Queue");
        Kind {
            service: "ec2",
            name: "VPC",
            plural: "vpcs",
            identity: Identity::Generated { key: "vpcID" },
            spec: Vec::new(),
            references: Vec::new(),
            status: Vec::new(),
            columns: Vec::new(),
            ..*like
        }
    }

    fn check(kind: &Kind, annotations: &[(&str, &str)], has_finalizer: bool, status: &Value) -> Result<(), Failure> {
        let metadata = Metadata {
            namespace: Some("ns".into()),
            name: "it".into(),
            annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
            finalizers: has_finalizer.then(|| kind.finalizer()).into_iter().collect(),
            ..Metadata::default()
        };
        let ownership = Ownership::read(kind, &metadata, status);
        let options = ResourceOptions::read(kind, &metadata, FeatureGates::default(), ownership.has_resource())?;
        check_safe_to_create(kind, &ownership, &options, &metadata)
    }

    #[test]
    fn acks_finalizer_without_an_id_holds_the_create_until_either_command_is_run() {
        let held = check(&network(), &[], true, &Value::Null).unwrap_err();
        assert!(held.is_terminal());
        assert!(held.message.contains(r#"'services.k8s.aws/adoption-fields={"vpcID":"ID"}'"#), "{}", held.message);
        assert!(held.message.contains("kubectl patch vpcs.ec2.services.k8s.aws it --namespace ns"));

        let adopting = [(ADOPTION_POLICY, "adopt-or-create"), (ADOPTION_FIELDS, r#"{"vpcID": "vpc-1"}"#)];
        assert!(check(&network(), &adopting[..1], true, &Value::Null).is_err());
        assert_eq!(check(&network(), &adopting, true, &Value::Null), Ok(()));
        assert_eq!(check(&network(), &[], false, &Value::Null), Ok(()));
    }

    #[test]
    fn a_resource_that_could_have_been_found_is_really_absent() {
        assert_eq!(check(&network(), &[], true, &json!({"vpcID": "vpc-1"})), Ok(()));
        assert_eq!(check(&network(), &[("plumbline.dev/aws-owner", "ns/it/uid")], true, &Value::Null), Ok(()));
        assert_eq!(check(crate::kinds::named("Queue"), &[], true, &Value::Null), Ok(()));
    }
}
