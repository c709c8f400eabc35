//! The annotations with which people say what may be done to a resource. No I/O.

use std::collections::BTreeMap;

pub(super) use plumb_api::names::ack::{ADOPTION_FIELDS, DELETION_POLICY, READ_ONLY};
use plumb_managed::Failure;
use plumb_object::Metadata;

use super::ignored::{self, Ignored};
use super::ownership::Ownership;
use crate::model::Kind;
use crate::settings::FeatureGates;

pub(super) const ADOPTION_POLICY: &str = "services.k8s.aws/adoption-policy";

/// What an object's annotations ask for, as far as the feature gates allow.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct ResourceOptions {
    pub(super) is_read_only: bool,
    pub(super) adoption: Option<Adoption>,
    /// The resource to adopt, until the object has one.
    pub(super) id: Option<String>,
    pub(super) ignored: Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Adoption {
    /// The resource must exist, and the spec is filled from it.
    Adopt,
    /// The resource is adopted if it exists and created if not. Either way it is made to match the spec.
    AdoptOrCreate,
}

impl ResourceOptions {
    /// Once the object holds a resource, or is being deleted, it no longer matters which it was told to adopt.
    pub(super) fn read(
        kind: &Kind,
        metadata: &Metadata,
        gates: FeatureGates,
        has_resource: bool,
    ) -> Result<Self, Failure> {
        let annotation = |key| metadata.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let is_read_only = match annotation(READ_ONLY).filter(|_| gates.read_only).map(str::to_lowercase) {
            Some(word) => word.parse().map_err(|_| invalid_annotation(READ_ONLY, "must be true or false"))?,
            None => false,
        };
        let adoption =
            match annotation(ADOPTION_POLICY).filter(|_| gates.adoption && metadata.deletion_timestamp.is_none()) {
                Some("adopt-or-create") => Some(Adoption::AdoptOrCreate),
                Some("adopt") if !has_resource => Some(Adoption::Adopt),
                Some(_) if !has_resource => {
                    return Err(invalid_annotation(ADOPTION_POLICY, "must be adopt or adopt-or-create"));
                }
                _ => None,
            };
        let key = kind.identity.key();
        let fields = annotation(ADOPTION_FIELDS).filter(|_| adoption.is_some() && !has_resource);
        let id = fields.map(|fields| identifier(fields, key)).transpose()?;
        if adoption == Some(Adoption::Adopt) && id.is_none() {
            return Err(invalid_annotation(ADOPTION_FIELDS, &format!(r#"is required, as in {{"{key}": "…"}}"#)));
        }
        let ignored = annotation(ignored::ANNOTATION).filter(|_| gates.ignore_drift).map(Ignored::parse);
        Ok(Self { is_read_only, adoption, id, ignored: ignored.unwrap_or_default() })
    }

    /// Whether the spec is yet to be filled from the resource that is adopted.
    pub(super) fn fills_spec(&self) -> bool {
        self.adoption == Some(Adoption::Adopt)
    }

    /// What was adopted is never made anew: its spec may not be all there was to it.
    pub(super) fn may_create(&self, ownership: &Ownership) -> bool {
        !(self.is_read_only || self.fills_spec() || ownership.is_adopted)
    }
}

pub(super) fn says_read_only(metadata: &Metadata) -> bool {
    metadata.annotations.get(READ_ONLY).is_some_and(|word| word.eq_ignore_ascii_case("true"))
}

fn identifier(fields: &str, key: &str) -> Result<String, Failure> {
    let mut fields: BTreeMap<String, String> = serde_json::from_str(fields)
        .map_err(|error| invalid_annotation(ADOPTION_FIELDS, &format!("must be a JSON object of strings: {error}")))?;
    fields
        .remove(key)
        .filter(|id| !id.is_empty())
        .ok_or_else(|| invalid_annotation(ADOPTION_FIELDS, &format!("lacks the field {key:?}")))
}

pub(super) fn invalid_annotation(annotation: &str, why: &str) -> Failure {
    Failure::terminal(plumb_status::reasons::INVALID_ANNOTATION, format!("the annotation {annotation} {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &[(&str, &str)], has_resource: bool) -> Result<ResourceOptions, String> {
        let annotations = annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let metadata = Metadata { annotations, ..Metadata::default() };
        ResourceOptions::read(&crate::kinds::ALL[0], &metadata, FeatureGates::default(), has_resource)
            .map_err(|failure| failure.message)
    }

    #[test]
    fn bad_adoption_input_is_named_until_it_no_longer_matters() {
        let adopt = (ADOPTION_POLICY, "adopt");
        let cases = [
            ([(ADOPTION_POLICY, "steal"), ("", "")], "adoption-policy must be adopt or adopt-or-create"),
            ([adopt, ("", "")], r#"adoption-fields is required, as in {"name": "…"}"#),
            ([adopt, (ADOPTION_FIELDS, "name: a")], "adoption-fields must be a JSON object of strings"),
            ([adopt, (ADOPTION_FIELDS, r#"{"bucket": "a"}"#)], r#"adoption-fields lacks the field "name""#),
        ];
        for (annotations, words) in cases {
            assert!(read(&annotations, false).unwrap_err().contains(words), "{words}");
            assert_eq!(read(&annotations, true), Ok(ResourceOptions::default()));
        }
    }

    #[test]
    fn an_unclear_read_only_is_not_taken_for_permission() {
        assert!(read(&[(READ_ONLY, "True")], true).unwrap().is_read_only);
        assert!(read(&[(READ_ONLY, "yes")], true).unwrap_err().ends_with("read-only must be true or false"));
    }
}
