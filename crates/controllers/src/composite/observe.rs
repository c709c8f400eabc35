//! Reads a composite's children and their connection Secrets.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::SecretRef;
use plumb_client::{Api, ApiError, Key, Object, Unreadable};
use plumb_compose::{Composite, Existing, Keyed, Lookup, Observed, connection_secret_of, has_query, secret_data};
use plumb_function::Document;
use plumb_function::protocol::SecretData;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde_json::Value;

use super::in_parallel;

pub(super) const CHILDREN: WatchSpec = WatchSpec { role: "ComposedResource", predicate: Predicate::Everything };
pub(crate) const SECRETS: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };

/// How much is parsed of a composite and its children. Their `managedFields` would double the cost.
#[derive(Clone, Copy, Default)]
pub(super) enum Detail {
    /// But for a child that a query judges.
    #[default]
    Content,
    /// For a function that may look at them.
    WithManagedFields,
}

impl Detail {
    pub(super) fn of(self, object: &Object) -> Result<Arc<Value>, Unreadable> {
        match self {
            Self::Content => {
                object.content().and_then(|content| if has_query(&content) { object.json() } else { Ok(content) })
            }
            Self::WithManagedFields => object.json(),
        }
    }
}

/// `keys` are those of children that may have lost their annotations.
pub(super) async fn children(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    keys: &[Keyed],
    detail: Detail,
) -> Result<Observed, ReconcileError> {
    let mut observed = children_alone(ctx, composite, keys, detail).await?;
    for child in &mut observed.children {
        child.object = plumb_managed::hidden::reveal(ctx, child.object.shared().clone()).await?.into();
        let details = connection_details(ctx, connection_secret_of(&child.object)).await;
        child.connection_details =
            details.map_err(|error| error.while_trying_to(format_args!("read {}", child.reference)))?;
    }
    observed.connection_details = connection_details(ctx, composite.connection_secret()).await?;
    observed.add_expired_jobs(composite);
    Ok(observed)
}

/// Without connection details, which only functions need.
pub(super) async fn children_alone(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    keys: &[Keyed],
    detail: Detail,
) -> Result<Observed, ReconcileError> {
    let keys: &HashMap<_, _> = &keys.iter().map(|(key, reference)| (reference.identity(), key.as_str())).collect();
    // Most come from the cache, but each that is absent costs a request.
    let reads = composite.references().into_iter().map(|reference| async move {
        let known_key = keys.get(&reference.identity()).copied();
        let found = child(ctx, composite, &reference, known_key, detail).await;
        found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))
    });
    those_found(in_parallel(reads.collect()).await)
}

/// The last look before Kubernetes collects them. That cannot be undone, so the cache is not trusted on which are
/// orphans. One that can never be read is left out, or it would keep the composite for ever.
pub(super) async fn children_before_collection(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
) -> Result<Observed, ReconcileError> {
    let reads = composite.references().into_iter().map(|reference| async move {
        let found = match refresh(ctx, composite, &reference).await {
            Ok(true) => child(ctx, composite, &reference, None, Detail::Content).await,
            Ok(false) | Err(ApiError::Refused { code: 403 | 405, .. } | ApiError::Malformed(_)) => Ok(None),
            Err(error) => Err(error.into()),
        };
        found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))
    });
    those_found(in_parallel(reads.collect()).await)
}

fn those_found(answers: Vec<Result<Option<Existing>, ReconcileError>>) -> Result<Observed, ReconcileError> {
    let children = answers.into_iter().filter_map(Result::transpose);
    Ok(Observed { children: children.collect::<Result<_, _>>()?, ..Observed::default() })
}

/// Whether a child exists. The server's answer enters the cache.
async fn refresh(ctx: &ReconcileContext, composite: &Composite<'_>, reference: &ObjectRef) -> Result<bool, ApiError> {
    let Some(api) = api_for(ctx, composite, reference).await? else { return Ok(false) };
    Ok(api.get(&key(&api, reference)).await?.is_some())
}

async fn api_for(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    reference: &ObjectRef,
) -> Result<Option<Api>, ApiError> {
    let api = any_version(ctx, &reference.r#type).await?;
    Ok(api.filter(|api| api.is_namespaced() || composite.namespace().is_none()))
}

/// If the kind is not served, the next change to a CRD starts a pass.
async fn any_version(ctx: &ReconcileContext, r#type: &TypeRef) -> Result<Option<Api>, ApiError> {
    let api = ctx.cluster().api_in_any_version(r#type).await;
    if matches!(api, Ok(None) | Err(ApiError::Unserved { .. })) {
        ctx.wake_on_crd_changes().await;
    }
    api
}

async fn child(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    reference: &ObjectRef,
    known_key: Option<&str>,
    detail: Detail,
) -> Result<Option<Existing>, ReconcileError> {
    let Some(api) = api_for(ctx, composite, reference).await? else { return Ok(None) };
    let Some(object) = ctx.get_or_fetch(&api, &key(&api, reference), CHILDREN).await? else { return Ok(None) };
    Ok(Existing::of(composite, detail.of(&object)?, known_key))
}

/// Any object, which is absent only if the API server says so.
pub(super) async fn find(
    ctx: &ReconcileContext,
    reference: &ObjectRef,
    watch: WatchSpec,
) -> Result<Option<Arc<Object>>, ReconcileError> {
    let Some(api) = any_version(ctx, &reference.r#type).await? else { return Ok(None) };
    Ok(ctx.get_or_fetch(&api, &key(&api, reference), watch).await?)
}

/// Reads what lies beneath nested composites.
pub(super) struct Descendants<'a>(pub(super) &'a ReconcileContext);

impl Lookup for Descendants<'_> {
    type Error = ReconcileError;

    async fn get(&self, reference: &ObjectRef) -> Result<Option<Document>, ReconcileError> {
        let found = find(self.0, reference, CHILDREN).await;
        let found = found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))?;
        Ok(found.map(|object| object.json()).transpose()?.map(Document::from))
    }
}

async fn connection_details(
    ctx: &ReconcileContext,
    reference: Option<SecretRef>,
) -> Result<SecretData, ReconcileError> {
    let Some(reference) = reference else { return Ok(SecretData::new()) };
    Ok(secret(ctx, &reference).await?.map(|secret| secret_data(&secret)).unwrap_or_default())
}

pub(super) async fn secret(
    ctx: &ReconcileContext,
    reference: &SecretRef,
) -> Result<Option<Arc<Value>>, ReconcileError> {
    let key = Key::new(Some(&reference.namespace), &reference.name);
    let found = ctx.get(&secrets(ctx).await?, &key, SECRETS).await?;
    Ok(found.map(|secret| secret.json()).transpose()?)
}

pub(crate) async fn secrets(ctx: &ReconcileContext) -> Result<Api, ApiError> {
    ctx.cluster().api(&TypeRef::new("v1", "Secret")).await
}

pub(super) fn key(api: &Api, reference: &ObjectRef) -> Key {
    api.key(reference.namespace.as_deref(), &reference.name)
}
