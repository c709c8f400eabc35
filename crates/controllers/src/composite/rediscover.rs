//! Finds children that a composite's references do not lead to, before the pipeline's answer is applied over them.

use std::collections::HashSet;

use plumb_api::names::label;
use plumb_client::Selector;
use plumb_compose::{Composite, Existing, Keyed, Observed, Plan};
use plumb_object::ObjectRef;
use plumb_runtime::{ReconcileContext, ReconcileError};

use super::apply::Apis;
use super::observe::{self, CHILDREN};

/// The children that exist and were not observed. The functions must see them first, or one that keeps a password by
/// reading its child would replace it.
pub(super) async fn children(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    observed: &Observed,
    plan: &Plan,
    apis: &Apis,
) -> Result<Vec<Keyed>, ReconcileError> {
    let desired = plan.children.iter().chain(plan.withheld.iter().map(|withheld| &withheld.child));
    let may_have_lost_references = composite.may_have_lost_references();
    let mut searched = HashSet::new();
    let mut found: Vec<Existing> = Vec::new();
    for child in desired.filter(|child| !child.exists) {
        let Ok(api) = apis.get(&child.reference.r#type) else { continue };
        // A read that fails here fails again for the apply, which reports it for this child alone.
        if let Ok(Some(namesake)) = ctx.get(api, &observe::key(api, &child.reference), CHILDREN).await {
            found.extend(namesake.content().ok().and_then(|object| Existing::found(composite, object, &child.key)));
        }
        let mut selector = Selector::label(label::COMPOSITE, composite.root_name());
        selector.namespace.clone_from(&child.reference.namespace);
        let unowned = ctx.unowned_children(api, &selector).into_iter().filter_map(|object| object.json().ok());
        let former: Vec<_> = unowned.filter(|object| composite.composed_before(object, &child.key)).collect();
        if let [only] = &former[..] {
            found.push(Existing::new(only.clone()));
        }
        if may_have_lost_references && searched.insert(&child.reference.r#type) {
            let selector = Selector { namespace: composite.namespace().map(str::to_owned), ..Selector::default() };
            for object in api.list(&selector).await? {
                found.extend(object.content().ok().filter(|object| composite.controls(object)).map(Existing::new));
            }
        }
    }

    let mut keyed: Vec<Keyed> = Vec::new();
    for child in found {
        let is_this = |other: &ObjectRef| other.is_same_as(&child.reference);
        let is_known =
            observed.children.iter().any(|it| is_this(&it.reference)) || keyed.iter().any(|it| is_this(&it.1));
        if let (Some(key), false) = (child.key(), is_known) {
            keyed.push((key.to_owned(), child.reference.clone()));
        }
    }
    Ok(keyed)
}
