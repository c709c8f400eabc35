//! The context that steps hand on, and what the functions keep in it.

use std::collections::BTreeMap;

use plumb_function::protocol::{Request, Response};
use plumb_function::{Document, Parts};
use serde_json::{Map, Value};

/// Where steps keep the environment.
pub(crate) const ENVIRONMENT: &str = "apiextensions.crossplane.io/environment";
/// Where steps keep the resources that they required.
pub(crate) const EXTRA_RESOURCES: &str = "apiextensions.crossplane.io/extra-resources";

/// What an earlier step has left under this key.
pub(crate) fn get<'a>(request: &'a Request, key: &str) -> Option<&'a Value> {
    request.context.as_ref()?.field(key)
}

/// The object under this key, if an earlier step left one.
pub(crate) fn object<'a>(request: &'a Request, key: &str) -> Option<&'a Map<String, Value>> {
    get(request, key)?.as_object()
}

/// What a context has under this key, to be handed on. It is copied only if the context is one tree.
pub(crate) fn part(context: &Document, key: &str) -> Option<Document> {
    match context.parts() {
        Some(Parts::Fields(fields)) => fields.get(key).cloned(),
        _ => context.field(key).cloned().map(Document::from),
    }
}

/// Whether the step was given a context with something in it.
pub(crate) fn has_content(request: &Request) -> bool {
    request.context.as_ref().is_some_and(|context| match context.parts() {
        Some(Parts::Fields(fields)) => !fields.is_empty(),
        _ => context.as_object().is_some_and(|fields| !fields.is_empty()),
    })
}

/// Sets one key. The others stay shared with the request.
pub(crate) fn set(response: &mut Response, key: &str, value: impl Into<Document>) {
    extend(response, [(key.to_owned(), value.into())].into());
}

/// Sets some keys. The others stay shared with the request.
pub(crate) fn extend(response: &mut Response, new: BTreeMap<String, Document>) {
    if !new.is_empty() {
        let mut fields = response.context.take().unwrap_or_default().into_fields();
        fields.extend(new);
        response.context = Some(Parts::Fields(fields).into());
    }
}
