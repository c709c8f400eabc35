//! Finds the composites and claims that the files bear on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plumb_api::composition::Composition;
use plumb_api::xrd::Xrd;
use plumb_client::Selector;
use plumb_engine::selection::current_revision;
use plumb_engine::{Composite, Rules};
use plumb_function::Document;
use plumb_object::ObjectExt;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use serde_json::Value;

use crate::effect::Effect;
use crate::platform::{Platform, Role};
use crate::proposal::Proposal;
use crate::{Action, Context, simulation};

/// No real tree is this deep, and owner references can form a cycle.
const MAX_DEPTH: usize = 64;

/// What to run first in each tree, by its root. A tree is forecast as a whole, since its members change each other.
pub(crate) type Trees = BTreeMap<ObjectRef, Vec<ObjectRef>>;

pub(crate) struct Affected {
    pub(crate) seeds: Vec<ObjectRef>,
    /// What can be said without running anything.
    pub(crate) effects: Vec<Effect>,
}

/// How much of one XRD's fleet the files reach.
#[derive(Default)]
struct Reach<'a> {
    is_redefined: bool,
    is_whole: bool,
    compositions: BTreeSet<&'a str>,
}

impl Affected {
    pub(crate) async fn by(proposal: &Proposal, selector: &Selector, context: &Context<'_>) -> Result<Self> {
        let Context { world, platform, .. } = context;
        let named = proposal.named.iter().filter(|it| platform.role_of(&it.r#type).is_some());
        let mut seeds: BTreeMap<ObjectRef, ObjectRef> = named.map(|it| (it.unversioned(), it.clone())).collect();
        let mut effects = Vec::new();
        for xrd in &platform.xrds {
            let reach = Reach::of(&proposal.edited, xrd, platform);
            let Some(r#type) = xrd.composite_type().filter(|_| reach.is_any()) else { continue };
            if reach.is_redefined {
                effects.extend(misfits(&r#type, selector, context).await?);
            }
            for object in world.list(&r#type, selector).await?.into_iter().filter(|it| counts(it, selector)) {
                let reference = ObjectRef::to(&object);
                match reach.bearing_on(object, xrd, context).await {
                    Bearing::Runs => drop(seeds.insert(reference.unversioned(), reference)),
                    Bearing::Stays => effects.push(Effect::new(Action::Skip, &reference).noting(STAYS)),
                    Bearing::None => {}
                }
            }
        }
        Ok(Self { seeds: seeds.into_values().collect(), effects })
    }
}

pub(crate) async fn everything(selector: &Selector, context: &Context<'_>) -> Result<Vec<ObjectRef>> {
    let mut all = Vec::new();
    for r#type in context.platform.xrds.iter().filter_map(Xrd::composite_type) {
        let composites = context.world.list(&r#type, selector).await?;
        all.extend(composites.iter().filter(|it| counts(it, selector)).map(|it| ObjectRef::to(it)));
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
fn counts(composite: &Value, selector: &Selector) -> bool {
    let homes = [&composite["metadata"]["namespace"], &composite["spec"]["claimRef"]["namespace"]];
    selector.namespace.as_deref().is_none_or(|wanted| homes.iter().any(|home| *home == wanted))
}

enum Bearing {
    Runs,
    Stays,
    None,
}

impl<'a> Reach<'a> {
    fn of(edited: &'a [Document], xrd: &Xrd, platform: &Platform) -> Self {
        let mut reach = Self::default();
        for object in edited {
            let ObjectRef { r#type, name, .. } = ObjectRef::to(object);
            if object.is::<Xrd>() {
                reach.is_redefined |= name == xrd.metadata.name;
            } else if object.is::<Composition>() {
                let made_for = ObjectRef::to(&object["spec"]["compositeTypeRef"]).r#type;
                let is_for_it = made_for.group() == xrd.spec.group && made_for.kind == xrd.spec.names.kind;
                reach.compositions.extend(object["metadata"]["name"].as_str().filter(|_| is_for_it));
            } else {
                // Any pipeline may read any other object, and only running it tells.
                reach.is_whole |= platform.role_of(&r#type).is_none();
            }
        }
        reach.is_whole |= reach.is_redefined;
        reach
    }

    fn is_any(&self) -> bool {
        self.is_whole || !self.compositions.is_empty()
    }

    async fn bearing_on(&self, object: Document, xrd: &Xrd, context: &Context<'_>) -> Bearing {
        if self.is_whole {
            return Bearing::Runs;
        }
        let Ok((selection, _)) = simulation::select(context, &object, xrd).await else {
            // One that has been running must have lost its revision to the files.
            let has_run = current_revision(&Composite::new(object, &Rules::from(xrd))).is_some();
            return if has_run { Bearing::Runs } else { Bearing::None };
        };
        let Some(edited) = selection.composition.filter(|name| self.compositions.contains(name.as_str())) else {
            return Bearing::None;
        };
        match simulation::newest(context, &edited, xrd).await {
            Some(newest) if newest == selection.revision => Bearing::Runs,
            Some(_) => Bearing::Stays,
            None => Bearing::None,
        }
    }
}

/// The stored composites that a new schema would refuse, or drop fields of.
async fn misfits(r#type: &TypeRef, selector: &Selector, context: &Context<'_>) -> Result<Vec<Effect>> {
    let stored = context.world.live.list(r#type, selector).await?;
    let misfit = |mut object: Document| {
        object.make_mut().as_object_mut()?.remove("status");
        let why = context.world.redefined.check(object.make_mut(), None).err()?;
        Some(Effect::new(Action::Warn, &ObjectRef::to(&object)).noting(format!("it does not fit the new XRD: {why}")))
    };
    Ok(stored.into_iter().filter(|it| counts(it, selector)).filter_map(misfit).collect())
}

/// The composite or claim that made an object.
pub(crate) fn parent_of(object: &Value, platform: &Platform) -> Option<ObjectRef> {
    let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let claim = &object["spec"]["claimRef"];
    let entry = owners.clone().find(|owner| owner["controller"] == true).unwrap_or(claim);
    let r#type = TypeRef::new(entry["apiVersion"].as_str()?, entry["kind"].as_str()?);
    let namespace = match platform.role_of(&r#type)? {
        Role::Composite(xrd) if xrd.scope() != plumb_api::xrd::Scope::Namespaced => None,
        Role::Composite(_) => object["metadata"]["namespace"].as_str(),
        Role::Claim(_) => claim["namespace"].as_str(),
    };
    Some(ObjectRef { r#type, namespace: namespace.map(str::to_owned), name: entry["name"].as_str()?.to_owned() })
}

/// The highest ancestor that can be read.
async fn root_of(seed: &ObjectRef, context: &Context<'_>) -> ObjectRef {
    let mut root = seed.clone();
    for _ in 0..MAX_DEPTH {
        let object = context.world.get(&root).await.ok().flatten();
        let Some(parent) = object.and_then(|object| parent_of(&object, &context.platform)) else { break };
        root = parent;
    }
    root.unversioned()
}
