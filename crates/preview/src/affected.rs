//! Finds the composites and claims that the files affect.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plumb_api::composition::Composition;
use plumb_api::xrd::Xrd;
use plumb_client::Selector;
use plumb_engine::selection::current_revision;
use plumb_engine::{Composite, Rules};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

use crate::definitions::Definitions;
use crate::effect::Effect;
use crate::{Action, Context, simulation};

/// No real tree is this deep, and owner references can form a cycle.
const MAX_DEPTH: usize = 64;

/// What to run first in each tree, by its root. A tree is simulated as a whole, since its members change each other.
pub(crate) type Trees = BTreeMap<ObjectRef, Vec<ObjectRef>>;

/// The composites and claims that some changes affect.
pub(crate) struct Affected {
    /// Those to reconcile first.
    pub(crate) seeds: Vec<ObjectRef>,
    /// What can be said without running anything.
    pub(crate) effects: Vec<Effect>,
}

/// The edits that matter to the composites of one XRD.
#[derive(Default)]
struct Edits<'a> {
    /// Whether the XRD itself changes.
    is_redefined: bool,
    /// Whether any of its composites may be affected, whatever its Composition.
    affects_all: bool,
    /// The names of its Compositions that change.
    compositions: BTreeSet<&'a str>,
}

impl Affected {
    /// The composites and claims among `named` are affected in any case.
    pub(crate) async fn by(
        named: &[ObjectRef],
        changed: &[Document],
        selector: &Selector,
        context: &Context<'_>,
    ) -> Result<Self> {
        let Context { view, definitions, .. } = context;
        let mut seeds = BTreeMap::new();
        for reference in named {
            if definitions.role_of(&reference.r#type).is_some() {
                seeds.insert(reference.unversioned(), reference.clone());
            }
        }
        let mut effects = Vec::new();
        for xrd in &definitions.xrds {
            let edits = Edits::of(changed, xrd, definitions);
            let Some(r#type) = xrd.composite_type().filter(|_| edits.is_any()) else { continue };
            if edits.is_redefined {
                effects.extend(schema_violations(&r#type, selector, context).await?);
            }
            for object in view.list(&r#type, selector).await?.into_iter().filter(|object| is_in_scope(object, selector))
            {
                let reference = ObjectRef::to(&object);
                match edits.impact_on(object, xrd, context).await {
                    Impact::Runs => {
                        seeds.insert(reference.unversioned(), reference);
                    }
                    Impact::Stays => effects.push(Effect::new(Action::Skip, &reference).noting(STAYS)),
                    Impact::None => {}
                }
            }
        }
        Ok(Self { seeds: seeds.into_values().collect(), effects })
    }
}

pub(crate) async fn everything(selector: &Selector, context: &Context<'_>) -> Result<Vec<ObjectRef>> {
    let mut all = Vec::new();
    for r#type in context.definitions.xrds.iter().filter_map(Xrd::composite_type) {
        let composites = context.view.list(&r#type, selector).await?;
        all.extend(
            composites.iter().filter(|object| is_in_scope(object, selector)).map(|object| ObjectRef::to(object)),
        );
    }
    Ok(all)
}

pub(crate) async fn trees(seeds: Vec<ObjectRef>, context: &Context<'_>) -> Trees {
    let mut trees = Trees::new();
    for seed in seeds {
        trees.entry(root_of(&seed, context).await).or_default().push(seed);
    }
    trees
}

const STAYS: &str = "it stays on its revision, because of its update policy or revision selector";

/// A cluster-scoped composite is in the namespace of its claim, if it has one.
fn is_in_scope(composite: &Value, selector: &Selector) -> bool {
    let Some(wanted) = selector.namespace.as_deref() else { return true };
    composite.namespace() == Some(wanted) || composite["spec"]["claimRef"]["namespace"] == wanted
}

/// What the edits mean to one composite.
enum Impact {
    /// It must be simulated.
    Runs,
    /// Its Composition changes, and it stays on its revision.
    Stays,
    None,
}

impl<'a> Edits<'a> {
    fn of(edited: &'a [Document], xrd: &Xrd, definitions: &Definitions) -> Self {
        let mut edits = Self::default();
        for object in edited {
            let ObjectRef { r#type, name, .. } = ObjectRef::to(object);
            if object.is::<Xrd>() {
                edits.is_redefined |= name == xrd.metadata.name;
            } else if object.is::<Composition>() {
                let made_for = ObjectRef::to(&object["spec"]["compositeTypeRef"]).r#type;
                let is_for_it = made_for.group() == xrd.spec.group && made_for.kind == xrd.spec.names.kind;
                if is_for_it {
                    edits.compositions.insert(object.name());
                }
            } else {
                // Any pipeline may read any other object, and only running it tells.
                edits.affects_all |= definitions.role_of(&r#type).is_none();
            }
        }
        edits.affects_all |= edits.is_redefined;
        edits
    }

    fn is_any(&self) -> bool {
        self.affects_all || !self.compositions.is_empty()
    }

    async fn impact_on(&self, object: Document, xrd: &Xrd, context: &Context<'_>) -> Impact {
        if self.affects_all {
            return Impact::Runs;
        }
        let Ok((selection, _)) = simulation::select(context, &object, xrd).await else {
            // One that has been running must have lost its revision to the files.
            let has_run = current_revision(&Composite::new(object, &Rules::from(xrd))).is_some();
            return if has_run { Impact::Runs } else { Impact::None };
        };
        let Some(edited) = selection.composition.filter(|name| self.compositions.contains(name.as_str())) else {
            return Impact::None;
        };
        match simulation::newest(context, &edited, xrd).await {
            Some(newest) if newest == selection.revision => Impact::Runs,
            Some(_) => Impact::Stays,
            None => Impact::None,
        }
    }
}

/// The stored composites that a new schema would refuse, or drop fields of.
async fn schema_violations(r#type: &TypeRef, selector: &Selector, context: &Context<'_>) -> Result<Vec<Effect>> {
    let mut warnings = Vec::new();
    for mut object in context.view.live.list(r#type, selector).await? {
        if !is_in_scope(&object, selector) {
            continue;
        }
        plumb_object::json::remove(object.make_mut(), &["status"]);
        if let Err(why) = context.view.redefined.check(object.make_mut(), None) {
            let warning = Effect::new(Action::Warn, &ObjectRef::to(&object));
            warnings.push(warning.noting(format!("it does not fit the new XRD: {why}")));
        }
    }
    Ok(warnings)
}

/// The highest ancestor that can be read.
async fn root_of(seed: &ObjectRef, context: &Context<'_>) -> ObjectRef {
    let mut root = seed.clone();
    for _ in 0..MAX_DEPTH {
        let object = context.view.get(&root).await.ok().flatten();
        let Some(parent) = object.and_then(|object| context.definitions.parent_of(&object)) else { break };
        root = parent;
    }
    root.unversioned()
}
