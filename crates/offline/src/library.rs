//! The XRDs, Compositions and Functions that some files hold.

use std::collections::BTreeMap;
use std::ops::Deref;

use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_api::package::Function;
use plumb_api::xrd::Xrd;
use plumb_api::{Kind, TypeRef};
use plumb_compose::Composite;
use plumb_compose::selection::{self, Choice};
use serde::de::DeserializeOwned;

use crate::Diagnostic;
use crate::text::{items, suggest};

/// A resource, with the manifest that it was read from.
#[derive(Clone, Debug)]
pub struct Declared<T> {
    /// Where each of its fields is written.
    pub manifest: Manifest,
    /// The resource.
    pub value: T,
}

impl<T: DeserializeOwned> Declared<T> {
    /// Reads a manifest as a `T`.
    pub fn new(manifest: Manifest) -> Result<Self, Diagnostic> {
        match plumb_api::decode(&manifest.object) {
            Ok(value) => Ok(Self { manifest, value }),
            Err(error) => Err(Diagnostic::error(error.to_string()).at_path(&manifest, &error.field)),
        }
    }
}

impl<T> Deref for Declared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Manifests, sorted by the part that they play. Of two with one name the later counts, as with `kubectl apply`.
#[derive(Clone, Debug, Default)]
pub struct Library {
    /// The XRDs, by name.
    pub xrds: BTreeMap<String, Declared<Xrd>>,
    /// The Compositions, by name.
    pub compositions: BTreeMap<String, Declared<Composition>>,
    /// The Functions, by name.
    pub functions: BTreeMap<String, Declared<Function>>,
    /// Everything else, in order.
    pub objects: Vec<Manifest>,
}

/// Whether a manifest is of this kind, in any version.
pub(crate) fn is<K: Kind>(manifest: &Manifest) -> bool {
    manifest.object["kind"] == K::KIND && manifest.type_ref().group() == TypeRef::of::<K>().group()
}

impl Library {
    /// Adds manifests, and stops at the first that cannot be used.
    pub fn extend(&mut self, manifests: Vec<Manifest>) -> Result<(), Diagnostic> {
        manifests.into_iter().try_for_each(|manifest| self.add(manifest))
    }

    /// Adds one manifest.
    pub fn add(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        let name = crate::text::text(&manifest.object["metadata"]["name"]).to_owned();
        if is::<Xrd>(&manifest) {
            self.xrds.insert(name, Declared::new(manifest)?);
        } else if is::<Composition>(&manifest) {
            refuse_legacy(&manifest)?;
            self.compositions.insert(name, Declared::new(manifest)?);
        } else if is::<Function>(&manifest) {
            self.functions.insert(name, Declared::new(manifest)?);
        } else {
            self.objects.push(manifest);
        }
        Ok(())
    }

    /// The XRD whose composites are of this group and kind.
    pub fn xrd_for(&self, r#type: &TypeRef) -> Option<&Declared<Xrd>> {
        self.xrds.values().find(|xrd| xrd.spec.group == r#type.group() && xrd.spec.names.kind == r#type.kind)
    }

    /// The XRD whose claims are of this group and kind.
    pub fn xrd_offering(&self, r#type: &TypeRef) -> Option<&Declared<Xrd>> {
        let offers = |xrd: &Xrd| xrd.spec.claim_names.as_ref().is_some_and(|names| names.kind == r#type.kind);
        self.xrds.values().find(|xrd| xrd.spec.group == r#type.group() && offers(xrd))
    }

    /// The Compositions for composites of this type, by name.
    pub fn compositions_for(&self, r#type: &TypeRef) -> Vec<&Declared<Composition>> {
        self.compositions.values().filter(|composition| composition.spec.composite_type_ref == *r#type).collect()
    }

    /// The Composition that a cluster with these would choose.
    pub fn select(&self, composite: &Composite<'_>) -> Result<&Declared<Composition>, Diagnostic> {
        let r#type = plumb_compose::Reference::to(&composite.object).r#type;
        let candidates = self.compositions_for(&r#type);
        if candidates.is_empty() {
            return Err(self.no_composition_for(&r#type));
        }
        let undefined = Default::default();
        match selection::composition(composite, self.xrd_for(&r#type).map_or(&undefined, |xrd| &xrd.spec)) {
            Choice::Named(name) => {
                let names = candidates.iter().map(|candidate| candidate.metadata.name.as_str());
                let missing = || Diagnostic::error(format!("there is no Composition {name:?} for {type}"));
                let found = candidates.iter().find(|candidate| candidate.metadata.name == name);
                found.copied().ok_or_else(|| missing().help(suggest(&name, names)))
            }
            Choice::Labelled(labels) => {
                let fits = |candidate: &&Declared<Composition>| {
                    labels.iter().all(|(name, value)| candidate.metadata.labels.get(name) == Some(value))
                };
                candidates.into_iter().find(fits).ok_or_else(|| {
                    let pairs: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
                    Diagnostic::error(format!("no Composition for {type} has the labels {}", pairs.join(",")))
                        .help("label the Composition, or change the composite's compositionSelector".to_owned())
                })
            }
        }
    }

    /// Explains why objects of a type cannot be composed.
    pub fn no_composition_for(&self, r#type: &TypeRef) -> Diagnostic {
        let closeness = |composition: &&Declared<Composition>| {
            let made_for = &composition.spec.composite_type_ref;
            (made_for.kind == r#type.kind, made_for.group() == r#type.group())
        };
        let Some(closest) = self.compositions.values().rev().max_by_key(closeness) else {
            return Diagnostic::error(format!("there is no Composition for {type}"))
                .help("add the file or folder that holds it".to_owned());
        };
        let (made_for, origin) = (&closest.spec.composite_type_ref, closest.manifest.locate("spec.compositeTypeRef"));
        let claimed = self.xrd_offering(r#type).map(|xrd| &xrd.spec.names.kind);
        let help = match claimed.or(Some(&made_for.kind).filter(|kind| **kind == format!("X{}", r#type.kind))) {
            Some(kind) => format!("a claim is not composed itself: give its composite, of kind {kind}"),
            None => format!("make this apiVersion and kind agree with compositeTypeRef at {origin}"),
        };
        Diagnostic::error(format!("Composition {:?} is for {made_for}, not {type}", closest.metadata.name)).help(help)
    }
}

fn refuse_legacy(composition: &Manifest) -> Result<(), Diagnostic> {
    let spec = &composition.object["spec"];
    let field = match spec["mode"].as_str() {
        Some("Resources") => "spec.mode",
        None if items(&spec["pipeline"]).is_empty() && spec["resources"].is_array() => "spec.resources",
        _ => return Ok(()),
    };
    let help = "set `mode: Pipeline`, and move `resources` and `patchSets` into the input of a step that calls \
                function-patch-and-transform; `crossplane beta convert pipeline-composition` of Crossplane 1.20 does that";
    let error = Diagnostic::error("this Composition uses `mode: Resources`, which Crossplane 2 and Plumbline lack");
    Err(error.at(composition, field).help(help.to_owned()))
}
