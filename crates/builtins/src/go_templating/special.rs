//! The kinds by which a template fills in the rest of the response.

use std::collections::BTreeMap;

use plumb_function::protocol::{
    self, ConditionStatus, Match, MatchLabels, Request, ResourceSelector, Resources, Response, Target,
};
use plumb_function::{Document, Parts};
use plumb_object::merge_patch::overlay;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::condition::Condition;
use crate::context::{self, EXTRA_RESOURCES};
use plumb_go_template::go::strings;

pub(super) const API_VERSION: &str = "meta.gotemplating.fn.crossplane.io/v1alpha1";

const RESERVED_CONDITIONS: [&str; 3] = ["Ready", "Synced", "Healthy"];

pub(super) fn apply(kind: &str, object: &Value, request: &Request, response: &mut Response) -> Result<(), String> {
    match kind {
        "CompositeConnectionDetails" => set_connection_details(&object["data"], response),
        "ClaimConditions" => {
            for written in field::<Vec<Option<TargetedCondition>>>(object, "conditions")? {
                response.conditions.push(written.unwrap_or_default().into_protocol()?);
            }
        }
        "Context" => set_context(field(object, "data")?, request, response),
        "ExtraResources" => {
            for (key, written) in field::<BTreeMap<String, Option<Requirement>>>(object, "requirements")? {
                written.unwrap_or_default().add(key, response)?;
            }
        }
        _ => {
            return Err(format!(
                "{API_VERSION} has only CompositeConnectionDetails, ClaimConditions, Context and ExtraResources"
            ));
        }
    }
    Ok(())
}

/// A field that must be there, though it may be null. The decoder's own message is left out, since it quotes values.
fn field<T: DeserializeOwned + Default>(object: &Value, name: &str) -> Result<T, String> {
    let value = object.get(name).ok_or_else(|| format!("`{name}` is missing"))?;
    let decoded: Result<Option<T>, _> = serde_path_to_error::deserialize(value);
    decoded.map(Option::unwrap_or_default).map_err(|error| match error.path().to_string().as_str() {
        "." => format!("`{name}` has the wrong type"),
        path => format!("in `{name}`, {path} has the wrong type"),
    })
}

/// The package reports no mistake here. One value that is no string voids them all, and bad base 64 is cut short.
fn set_connection_details(data: &Value, response: &mut Response) {
    let details = BTreeMap::<String, String>::deserialize(data).unwrap_or_default();
    let decoded = details.into_iter().map(|(key, text)| (key, strings::from_damaged_base64(text.as_bytes()).0));
    response.desired.composite.connection_details.extend(decoded);
}

/// What the package builds on when it writes to the context. That is the context so far, unless the step was given an
/// empty one: then each write starts from nothing, and so replaces the keys that it names.
fn base(request: &Request, response: &Response, key: &str) -> Option<Document> {
    context::part(response.context.as_ref().filter(|_| context::has_content(request))?, key)
}

fn set_context(data: Map<String, Value>, request: &Request, response: &mut Response) {
    let mut fields = BTreeMap::new();
    for (key, value) in data {
        let mut merged = base(request, response, &key).map(Document::into_value).unwrap_or_default();
        overlay(&mut merged, value);
        fields.insert(key, merged.into());
    }
    context::extend(response, fields);
}

/// Leaves what the step required in the context, beside what earlier steps left there.
pub(super) fn share_required(request: &Request, response: &mut Response) {
    let under = |key: &str, value: Document| Document::from(Parts::Fields([(key.to_owned(), value)].into()));
    let listed = |Resources { items }: &Resources| {
        if items.is_empty() {
            return Document::default();
        }
        under("items", Parts::Items(items.iter().map(|item| under("resource", item.resource.clone())).collect()).into())
    };
    for found in [&request.extra_resources, &request.required_resources].into_iter().filter(|found| !found.is_empty()) {
        let mut shared = base(request, response, EXTRA_RESOURCES).unwrap_or_default().into_fields();
        shared.extend(found.iter().map(|(key, resources)| (key.clone(), listed(resources))));
        context::set(response, EXTRA_RESOURCES, Parts::Fields(shared));
    }
}

#[derive(Default, Deserialize)]
struct TargetedCondition {
    #[serde(flatten)]
    condition: Condition,
    target: Option<String>,
}

impl TargetedCondition {
    fn into_protocol(self) -> Result<protocol::Condition, String> {
        let Condition { r#type, status, reason, message, .. } = self.condition;
        let r#type = r#type.unwrap_or_default();
        if RESERVED_CONDITIONS.contains(&r#type.as_str()) {
            return Err(format!("the condition {type} is reserved"));
        }
        let status = match status.as_deref() {
            Some("True") => ConditionStatus::True,
            Some("False") => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        };
        let target = if self.target.as_deref() == Some("CompositeAndClaim") {
            Target::CompositeAndClaim
        } else {
            Target::Composite
        };
        Ok(protocol::Condition {
            r#type,
            status: status.into(),
            reason: reason.unwrap_or_default(),
            message: message.filter(|message| !message.is_empty()),
            target: Some(target.into()),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Requirement {
    api_version: Option<String>,
    kind: Option<String>,
    match_name: Option<String>,
    match_labels: Option<BTreeMap<String, Option<String>>>,
    namespace: Option<String>,
}

impl Requirement {
    fn add(self, key: String, response: &mut Response) -> Result<(), String> {
        let wanted = &mut response.requirements;
        if wanted.extra_resources.contains_key(&key) {
            return Err(format!("the requirement {key:?} appears twice"));
        }
        let [name, namespace] = [self.match_name, self.namespace].map(|text| text.filter(|text| !text.is_empty()));
        let labels =
            self.match_labels.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect();
        let selector = ResourceSelector {
            api_version: self.api_version.unwrap_or_default(),
            kind: self.kind.unwrap_or_default(),
            // Older releases drop this from a selector by labels, and so hand a template other tenants' objects.
            namespace: namespace.clone(),
            matching: Some(name.map_or(Match::Labels(MatchLabels { labels }), Match::Name)),
        };
        // It asks under the older name too, which decides what a template finds under `.extraResources`.
        if namespace.is_none() {
            wanted.extra_resources.insert(key.clone(), selector.clone());
        }
        wanted.resources.insert(key, selector);
        Ok(())
    }
}
