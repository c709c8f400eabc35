//! The annotations with which people say what may be done to a resource.

use std::collections::BTreeMap;

use plumb_managed::Failure;
use plumb_object::Metadata;
use plumb_runtime::ReconcileContext;
use plumb_status::Event;

use super::access::{self, Source};
use super::claim::Claim;
use super::ignored::{self, Ignored};
use crate::model::Kind;
use crate::settings::Gates;

pub(super) const READ_ONLY: &str = "services.k8s.aws/read-only";
pub(super) const DELETION_POLICY: &str = "services.k8s.aws/deletion-policy";
pub(super) const ADOPTION_POLICY: &str = "services.k8s.aws/adoption-policy";
pub(super) const ADOPTION_FIELDS: &str = "services.k8s.aws/adoption-fields";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Directives {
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
    /// The spec wins.
    AdoptOrCreate,
}

impl Directives {
    /// Once the object holds a resource, or is leaving, it no longer matters which it was told to adopt.
    pub(super) fn read(kind: &Kind, metadata: &Metadata, gates: Gates, is_held: bool) -> Result<Self, Failure> {
        let annotation = |key| metadata.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let is_read_only = match annotation(READ_ONLY).filter(|_| gates.read_only).map(str::to_lowercase) {
            Some(word) => word.parse().map_err(|_| invalid(READ_ONLY, "must be true or false"))?,
            None => false,
        };
        let adoption =
            match annotation(ADOPTION_POLICY).filter(|_| gates.adoption && metadata.deletion_timestamp.is_none()) {
                Some("adopt-or-create") => Some(Adoption::AdoptOrCreate),
                Some("adopt") if !is_held => Some(Adoption::Adopt),
                Some(_) if !is_held => return Err(invalid(ADOPTION_POLICY, "must be adopt or adopt-or-create")),
                _ => None,
            };
        let key = kind.identity.key();
        let fields = annotation(ADOPTION_FIELDS).filter(|_| adoption.is_some() && !is_held);
        let id = fields.map(|fields| identifier(fields, key)).transpose()?;
        if adoption == Some(Adoption::Adopt) && id.is_none() {
            return Err(invalid(ADOPTION_FIELDS, &format!(r#"is required, as in {{"{key}": "…"}}"#)));
        }
        let ignored = annotation(ignored::ANNOTATION).filter(|_| gates.ignore_drift).map(Ignored::parse);
        Ok(Self { is_read_only, adoption, id, ignored: ignored.unwrap_or_default() })
    }

    pub(super) fn fills_spec(&self) -> bool {
        self.adoption == Some(Adoption::Adopt)
    }

    /// What was adopted is never made anew: its spec may not be all there was to it.
    pub(super) fn may_create(&self, claim: &Claim) -> bool {
        !(self.is_read_only || self.fills_spec() || claim.is_adopted)
    }
}

pub(super) fn says_read_only(metadata: &Metadata) -> bool {
    metadata.annotations.get(READ_ONLY).is_some_and(|word| word.eq_ignore_ascii_case("true"))
}

fn identifier(fields: &str, key: &str) -> Result<String, Failure> {
    let mut fields: BTreeMap<String, String> = serde_json::from_str(fields)
        .map_err(|error| invalid(ADOPTION_FIELDS, &format!("must be a JSON object of strings: {error}")))?;
    fields
        .remove(key)
        .filter(|id| !id.is_empty())
        .ok_or_else(|| invalid(ADOPTION_FIELDS, &format!("lacks the field {key:?}")))
}

pub(super) fn invalid(annotation: &str, why: &str) -> Failure {
    Failure::terminal(plumb_status::reasons::INVALID_ANNOTATION, format!("the annotation {annotation} {why}"))
}

/// Whether the resource outlives the object. A policy that cannot be understood deletes nothing.
pub(super) async fn retains(ctx: &ReconcileContext, kind: &Kind, by_default: bool) -> Result<bool, Failure> {
    let policy = match ctx.object().metadata().annotations.get(DELETION_POLICY) {
        Some(own) => Some(own.clone()),
        None => {
            let namespace = access::namespace(ctx, Source::Server).await?;
            namespace.annotations.get(&format!("{}.{DELETION_POLICY}", kind.service)).cloned()
        }
    };
    if let Some(other) = policy.as_deref().filter(|policy| !["delete", "retain"].contains(policy)) {
        let message =
            format!("The deletion policy {other:?} is neither delete nor retain, so the resource is retained");
        ctx.record(Event::warning("InvalidDeletionPolicy", message));
    }
    Ok(policy.map_or(by_default, |policy| policy != "delete"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &[(&str, &str)], is_held: bool) -> Result<Directives, String> {
        let annotations = annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let metadata = Metadata { annotations, ..Metadata::default() };
        Directives::read(&crate::kinds::ALL[0], &metadata, Gates::default(), is_held).map_err(|failure| failure.message)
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
            assert_eq!(read(&annotations, true), Ok(Directives::default()));
        }
    }

    #[test]
    fn an_unclear_read_only_is_not_taken_for_permission() {
        assert!(read(&[(READ_ONLY, "True")], true).unwrap().is_read_only);
        assert!(read(&[(READ_ONLY, "yes")], true).unwrap_err().ends_with("read-only must be true or false"));
    }
}
