//! The XRDs, Compositions and Functions that some files hold.

use std::collections::BTreeMap;

use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_api::package::Function;
use plumb_api::xrd::{Scope, Xrd};
use plumb_engine::Rules;
use plumb_engine::selection::Choice;
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_schema::Schemas;
use serde_json::Value;

use crate::history::History;
use crate::text::suggest;
use crate::{Declared, Diagnostic};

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
    /// The kinds that the XRDs and CRDs define.
    pub schemas: Schemas,
    /// The Compositions as a cluster would store them, with their revisions.
    pub(crate) history: History,
}

/// Whether a manifest is an XRD, a Composition or a Function.
pub(crate) fn is_definition(manifest: &Manifest) -> bool {
    manifest.object.is::<Xrd>() || manifest.object.is::<Composition>() || manifest.object.is::<Function>()
}

impl Library {
    /// Adds manifests, and stops at the first that cannot be used.
    pub fn extend(&mut self, manifests: Vec<Manifest>) -> Result<(), Diagnostic> {
        for manifest in manifests {
            self.add(manifest)?;
        }
        Ok(())
    }

    /// Adds one manifest.
    pub fn add(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        let name = manifest.object.name().to_owned();
        if manifest.object.is::<Xrd>() {
            let xrd = Declared::new(manifest)?;
            crate::schema_files::add_xrd(&mut self.schemas, &xrd, &xrd.manifest)?;
            self.xrds.insert(name, xrd);
        } else if manifest.object.is::<Composition>() {
            self.history.remove(&name);
            self.revise(manifest)?;
        } else if manifest.object.is::<Function>() {
            self.functions.insert(name, Declared::new(manifest)?);
        } else {
            refuse_misspelt_type(&manifest)?;
            self.schemas.add_crd(&manifest.object);
            self.objects.push(manifest);
        }
        Ok(())
    }

    /// Adds a Composition as a new revision of any that has its name.
    pub(crate) fn revise(&mut self, manifest: Manifest) -> Result<(), Diagnostic> {
        refuse_legacy(&manifest)?;
        let composition: Declared<Composition> = Declared::new(manifest)?;
        self.history.push(composition.clone());
        self.compositions.insert(composition.metadata.name.clone(), composition);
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

    /// Whether objects of this type are composites that can be composed here.
    pub fn composes(&self, r#type: &TypeRef) -> bool {
        self.compositions.values().any(|composition| composition.spec.composite_type_ref == *r#type)
    }

    /// Whether objects of this type are composites or claims that can be reconciled here.
    pub fn reconciles(&self, r#type: &TypeRef) -> bool {
        self.composes(r#type) || self.xrd_offering(r#type).is_some()
    }

    /// The rules of a composite's XRD. Without one it counts as a v2 composite, in the scope that it appears to have.
    pub fn rules(&self, composite: &Value) -> Rules {
        let ObjectRef { r#type, namespace, .. } = ObjectRef::to(composite);
        let apparent = || Rules::new(if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster });
        self.xrd_for(&r#type).map_or_else(apparent, |xrd| Rules::from(&xrd.value))
    }

    /// Whether an object is a namespaced composite whose file leaves the namespace to kubectl.
    pub(crate) fn lacks_namespace(&self, object: &Value) -> bool {
        let ObjectRef { r#type, namespace, .. } = ObjectRef::to(object);
        namespace.is_none() && self.xrd_for(&r#type).is_some_and(|xrd| xrd.scope() == Scope::Namespaced)
    }

    /// Explains why a composite's choice leads to no Composition.
    pub(crate) fn explain_no_composition(&self, r#type: &TypeRef, choice: &Choice) -> Diagnostic {
        let candidates = self.compositions_for(r#type);
        if candidates.is_empty() {
            return self.no_composition_for(r#type);
        }
        match choice {
            Choice::Named(name) => {
                let names = candidates.iter().map(|candidate| candidate.metadata.name.as_str());
                Diagnostic::error(format!("there is no Composition {name:?} for {type}"))
                    .maybe_help(suggest(name, names))
            }
            Choice::Labelled(labels) => {
                let pairs: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
                Diagnostic::error(format!("no Composition for {type} has the labels {}", pairs.join(",")))
                    .help("label the Composition, or change the composite's compositionSelector")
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
                .help("add the file or folder that holds it");
        };
        let made_for = &closest.spec.composite_type_ref;
        let origin = closest.manifest.locate("spec.compositeTypeRef");
        let composite_kind = match self.xrd_offering(r#type) {
            Some(xrd) => Some(&xrd.spec.names.kind),
            // By convention, the composite of a claim of kind K is of kind XK.
            None if made_for.kind == format!("X{}", r#type.kind) => Some(&made_for.kind),
            None => None,
        };
        let help = match composite_kind {
            Some(kind) => format!("a claim is not composed itself: give its composite, of kind {kind}"),
            None => format!("make this apiVersion and kind agree with compositeTypeRef at {origin}"),
        };
        Diagnostic::error(format!("Composition {:?} is for {made_for}, not {type}", closest.metadata.name)).help(help)
    }
}

/// Refuses a definition with a typo in its type, which would be taken for any other object and be reported as missing.
fn refuse_misspelt_type(manifest: &Manifest) -> Result<(), Diagnostic> {
    const MAX_TYPOS: usize = 2;
    let written = manifest.type_ref();
    let is_close = |a: &str, b: &str| {
        a.len().abs_diff(b.len()) <= MAX_TYPOS
            && strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= MAX_TYPOS
    };
    let definitions = [TypeRef::of::<Xrd>(), TypeRef::of::<Composition>(), TypeRef::of::<Function>()];
    let meant = definitions
        .iter()
        .find(|known| is_close(&written.kind, &known.kind) && is_close(written.group(), known.group()));
    let help = match meant {
        Some(meant) => format!("did you mean {meant}?"),
        None if written.kind.is_ascii() => return Ok(()),
        None => "write it in ASCII letters".into(),
    };
    Err(Diagnostic::error(format!("there is no kind {written}")).at(manifest, "kind").help(help))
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
    Err(error.at(composition, field).help(help))
}
