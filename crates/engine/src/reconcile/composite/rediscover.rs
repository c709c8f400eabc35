//! Finds children that a composite's references do not lead to, before the pipeline's answer is applied over them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use plumb_api::names::label;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};

use crate::backend::{Get, List, Query, Reader, Result, StoredObject, Watch};
use crate::composite::record::KeyedRef;
use crate::selection::Labels;
use crate::{Composite, Existing, Observed, Plan};

/// The children that exist and were not observed. The functions must see them first, or one that keeps a password by
/// reading its child would replace it.
pub(super) async fn children(
    reader: &impl Reader,
    composite: &Composite<'_>,
    observed: &Observed,
    plan: &Plan,
) -> Result<Vec<KeyedRef>> {
    let mut new = Vec::from_iter(plan.children.iter().filter(|child| !child.exists));
    new.extend(plan.withheld.iter().map(|withheld| &withheld.child).filter(|child| !child.exists));
    let may_have_lost_references = !new.is_empty() && composite.may_have_lost_references();
    let mut unowned: HashMap<(&TypeRef, Option<&str>), Vec<Document>> = HashMap::new();
    let mut searched: HashSet<&TypeRef> = HashSet::new();
    let mut found: Vec<Existing> = Vec::new();
    for child in new {
        let ObjectRef { r#type, namespace, .. } = &child.reference;
        if !child.is_served() {
            continue;
        }
        // A read that fails here fails again for the apply, which reports it for this child alone.
        if let Ok(Some(same_name)) = reader.get(&child.reference, Get::Cache(Watch::Child)).await
            && let Ok(object) = same_name.content()
        {
            found.extend(Existing::found(composite, object, &child.key));
        }

        let candidates = match unowned.entry((r#type, namespace.as_deref())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(unowned_in_tree(reader, composite, &child.reference).await),
        };
        let former = Vec::from_iter(candidates.iter().filter(|object| composite.composed_before(object, &child.key)));
        if let [only] = former[..] {
            found.push(Existing::new(only.clone()));
        }

        if may_have_lost_references && searched.insert(r#type) {
            found.extend(controlled(reader, composite, r#type).await?);
        }
    }

    let mut keyed: Vec<KeyedRef> = Vec::new();
    for child in found {
        let is_observed = observed.children.iter().any(|known| known.reference.is_same_as(&child.reference));
        let is_listed = keyed.iter().any(|(_, known)| known.is_same_as(&child.reference));
        if let Some(key) = child.key().filter(|_| !is_observed && !is_listed) {
            keyed.push((key.to_owned(), child.reference.clone()));
        }
    }
    Ok(keyed)
}

/// The objects of a child's kind and namespace that have the label of the composite's tree and no owner, as a restore
/// leaves them.
async fn unowned_in_tree(reader: &impl Reader, composite: &Composite<'_>, child: &ObjectRef) -> Vec<Document> {
    let labels = Labels::from([(label::COMPOSITE.to_owned(), composite.root_name().to_owned())]);
    let query = Query { r#type: &child.r#type, namespace: child.namespace.as_deref(), labels: &labels };
    let listed = reader.list(query, List::Unowned).await.unwrap_or_default();
    listed.iter().filter_map(|object| object.json().ok()).filter(|object| object.owners().next().is_none()).collect()
}

/// Every object of a kind that names the composite as its controller.
async fn controlled(reader: &impl Reader, composite: &Composite<'_>, r#type: &TypeRef) -> Result<Vec<Existing>> {
    let query = Query { r#type, namespace: composite.namespace(), labels: &Labels::new() };
    let listed = reader.list(query, List::Server).await?;
    let objects = listed.iter().filter_map(|object| object.content().ok());
    Ok(objects.filter(|object| composite.controls(object)).map(Existing::new).collect())
}
