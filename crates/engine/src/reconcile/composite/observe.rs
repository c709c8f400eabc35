//! Reads a composite's children and their connection Secrets.

use std::collections::HashMap;

use plumb_api::SecretRef;
use plumb_function::Document;
use plumb_function::protocol::SecretData;
use plumb_object::ObjectRef;

use crate::backend::{Detail, Get, Reader, Result, StoredObject, Watch};
use crate::child::readiness::has_query;
use crate::composite::record::KeyedRef;
use crate::reconcile::{in_parallel, secret};
use crate::{Composite, Existing, Mode, Observed, connection_secret_of};

/// Everything that functions are shown of the children that a composite refers to.
pub async fn observe(reader: &impl Reader, composite: &Composite<'_>) -> Result<Observed> {
    for_functions(reader, composite, &composite.recorded_keys(), Detail::WithManagedFields).await
}

/// Everything that functions are shown of some children that are already at hand.
pub async fn observe_given(reader: &impl Reader, composite: &Composite<'_>, given: Vec<Existing>) -> Result<Observed> {
    let mut observed = Observed { children: given, ..Observed::default() };
    for child in &mut observed.children {
        child.object = reader.reveal(child.object.clone()).await?;
        let details = connection_details(reader, connection_secret_of(&child.object)).await;
        child.connection_details =
            details.map_err(|error| error.while_trying_to(format_args!("read {}", child.reference)))?;
    }
    observed.connection_details = connection_details(reader, composite.connection_secret()).await?;
    if composite.rules.mode == Mode::Cluster {
        observed.add_expired_jobs(composite);
    }
    Ok(observed)
}

/// The children with their connection details. `keys` are those of children that may have lost their annotations.
pub(super) async fn for_functions(
    reader: &impl Reader,
    composite: &Composite<'_>,
    keys: &[KeyedRef],
    detail: Detail,
) -> Result<Observed> {
    let found = children(reader, composite, keys, Purpose::Functions(detail), Get::CacheOrServer(Watch::Child)).await?;
    observe_given(reader, composite, found).await
}

/// The children of a composite that is being deleted, without connection details, which only functions need.
pub(super) async fn for_teardown(reader: &impl Reader, composite: &Composite<'_>, from: Get) -> Result<Observed> {
    Ok(Observed { children: children(reader, composite, &[], Purpose::Teardown, from).await?, ..Observed::default() })
}

/// Parses as much of an object as is needed. A `ready-when` query may look at `managedFields`, like a function.
pub(super) fn parse(object: &impl StoredObject, detail: Detail) -> Result<Document> {
    if detail == Detail::Content {
        let content = object.content()?;
        if !has_query(&content) {
            return Ok(content);
        }
    }
    object.json()
}

/// What children are read for.
#[derive(Clone, Copy)]
enum Purpose {
    Functions(Detail),
    /// A child that nests too deeply to be shown must not keep its composite for ever.
    Teardown,
}

async fn children(
    reader: &impl Reader,
    composite: &Composite<'_>,
    keys: &[KeyedRef],
    purpose: Purpose,
    from: Get,
) -> Result<Vec<Existing>> {
    let keys: &HashMap<_, _> = &keys.iter().map(|(key, reference)| (reference.identity(), key.as_str())).collect();
    // Most come from the cache, but each that is absent costs a request.
    let reads = composite.references().into_iter().map(|reference| async move {
        let known_key = keys.get(&reference.identity()).copied();
        let found = child(reader, composite, &reference, known_key, purpose, from).await;
        found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))
    });
    in_parallel(reads.collect()).await.into_iter().filter_map(Result::transpose).collect()
}

/// Users can edit references, which must not lead a namespaced composite to anything cluster-scoped.
async fn child(
    reader: &impl Reader,
    composite: &Composite<'_>,
    reference: &ObjectRef,
    known_key: Option<&str>,
    purpose: Purpose,
    from: Get,
) -> Result<Option<Existing>> {
    let is_confined = composite.namespace().is_some();
    if is_confined && reader.is_cluster_scoped(&reference.r#type).await {
        return Ok(None);
    }
    let Some(object) = reader.get(reference, from).await? else { return Ok(None) };
    let object = match purpose {
        Purpose::Functions(detail) => parse(&object, detail)?,
        Purpose::Teardown => object.content().or_else(|_| object.json_to_limit())?,
    };
    // A backend may know nothing of the kind, so the object itself is checked too.
    let child = Existing::of(composite, object, known_key);
    Ok(child.filter(|child| !is_confined || child.reference.namespace.is_some()))
}

async fn connection_details(reader: &impl Reader, secret: Option<SecretRef>) -> Result<SecretData> {
    let Some(secret) = secret else { return Ok(SecretData::new()) };
    Ok(secret::data(reader, &secret).await?.unwrap_or_default())
}
