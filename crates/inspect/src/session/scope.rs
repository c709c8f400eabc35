//! The objects of one kind, in one namespace or all, and the paths that lead to them.

use std::sync::Arc;

use plumb_object::redact::hide_secrets;
use plumb_runtime::{ApiError, segment};
use serde_json::Value;

use super::Resource;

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

    pub(super) fn path_of(&self, name: &str) -> Result<String, ApiError> {
        if self.resource.is_namespaced && self.namespace.is_none() {
            return Err(ApiError::Malformed("its kind has namespaces, and the reference to it names none".into()));
        }
        Ok(format!("{}/{}", self.path()?, segment(name)?))
    }

    pub(super) fn query(&self, filter: &Filter, parameters: &[(&str, &str)]) -> Result<String, ApiError> {
        let selector = match filter {
            Filter::All => None,
            Filter::Labels(selector) => Some(("labelSelector", selector)),
            Filter::Fields(selector) => Some(("fieldSelector", selector)),
        };
        let mut query = form_urlencoded::Serializer::new(String::new());
        Ok(format!("{}?{}", self.path()?, query.extend_pairs(parameters).extend_pairs(selector).finish()))
    }

    /// Every object passes through here. Lists of built-in kinds and of metadata do not state their items' type.
    pub(super) fn admit(&self, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), self.resource.r#type.api_version.as_str().into());
            fields.insert("kind".into(), self.resource.r#type.kind.as_str().into());
        }
        hide_secrets(&mut object);
        object
    }

    fn path(&self) -> Result<String, ApiError> {
        let Resource { r#type, plural, .. } = &*self.resource;
        let root = if r#type.group().is_empty() { "api" } else { "apis" };
        Ok(match &self.namespace {
            Some(namespace) => format!("/{root}/{}/namespaces/{}/{plural}", r#type.api_version, segment(namespace)?),
            None => format!("/{root}/{}/{plural}", r#type.api_version),
        })
    }
}
