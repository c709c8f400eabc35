//! The objects of one kind, in one namespace or all.

use std::sync::Arc;

use plumb_client::{ApiError, ListParams, Object, Resource};
use plumb_object::redact::hide_secrets;
use serde_json::Value;

/// Large pages take few requests, which is what a person waits for.
const PAGE_SIZE: usize = 500;

/// What one list or watch covers.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) resource: Arc<Resource>,
    pub(crate) namespace: Option<String>,
}

/// Narrows a list or a watch.
#[derive(Clone, Debug, Default)]
pub(crate) enum Filter {
    #[default]
    All,
    Labels(String),
    Fields(String),
}

impl Scope {
    pub(crate) fn new(resource: Arc<Resource>, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.filter(|_| resource.is_namespaced).map(str::to_owned), resource }
    }

    /// Equal for equal scopes.
    pub(crate) fn key(&self) -> String {
        format!("{} {}", self.resource.r#type, self.namespace.as_deref().unwrap_or_default())
    }

    pub(super) fn list_params(&self, filter: &Filter) -> ListParams {
        let all = ListParams { namespace: self.namespace.clone(), page_size: Some(PAGE_SIZE), ..ListParams::default() };
        match filter {
            Filter::All => all,
            Filter::Labels(labels) => ListParams { labels: labels.clone(), ..all },
            Filter::Fields(fields) => ListParams { fields: fields.clone(), ..all },
        }
    }

    /// An object of this scope, without Secret values. Every object that a session reads passes through here.
    pub(super) fn redacted(&self, object: &Object) -> Result<Value, ApiError> {
        let mut object = Arc::unwrap_or_clone(object.json()?);
        // An object that comes without its content states another kind than its own.
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), self.resource.r#type.api_version.as_str().into());
            fields.insert("kind".into(), self.resource.r#type.kind.as_str().into());
        }
        hide_secrets(&mut object);
        Ok(object)
    }
}
