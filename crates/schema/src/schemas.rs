//! The schemas of kinds, and the admission of objects under them.

use std::collections::BTreeMap;

use plumb_api::KindFacts;
use plumb_api::xrd::{CrdError, CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_function::Document;
use plumb_object::fieldpath::Segment;
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, TypeRef};
use serde_json::Value;

use crate::check::check_object;
use crate::defaults::{MAX_DEFAULTED_BYTES, try_apply_defaults};
use crate::metadata::check_metadata;
use crate::suggest::suggest;
use crate::{Violation, scopes};

/// What is known of one version of a kind.
#[derive(Clone, Debug)]
pub struct KindSchema {
    /// Its OpenAPI schema, without references.
    pub schema: Document,
    /// Its scope and subresources.
    pub facts: KindFacts,
}

/// The schemas that some files declare.
#[derive(Clone, Debug, Default)]
pub struct Schemas {
    defined: BTreeMap<TypeRef, KindSchema>,
    /// OpenAPI documents are large and few of their kinds are asked for, so those are extracted on demand.
    documents: Vec<Document>,
    style: CrdStyle,
}

impl Schemas {
    /// No schemas yet. Those of XRDs will be as Crossplane's own rendering has them.
    pub fn for_rendering() -> Self {
        Self { style: CrdStyle::Exact, ..Self::default() }
    }

    /// The schemas of Plumbline's core kinds, and of these further CRDs.
    pub fn installed(crds: &[Value]) -> Self {
        let mut schemas = Self::default();
        for crd in plumb_api::crds().iter().chain(crds) {
            schemas.add_crd(crd);
        }
        schemas
    }

    /// Adds the composites and claims of an XRD. `manifest` is the XRD as it was written, without defaults.
    pub fn add_xrd(&mut self, xrd: &Xrd, manifest: &Value) -> Result<(), CrdError> {
        let mut xrd = xrd.clone();
        // Crossplane's rendering does not write into composites a policy that the file does not state.
        if self.style == CrdStyle::Exact && manifest["spec"]["defaultCompositionUpdatePolicy"].is_null() {
            xrd.spec.default_composition_update_policy = None;
        }
        self.add_crd(&composite_crd(&xrd, self.style)?);
        if xrd.spec.claim_names.is_some() {
            self.add_crd(&claim_crd(&xrd, self.style)?);
        }
        Ok(())
    }

    /// Adds the versions of a CRD or a ManagedResourceDefinition, and ignores any other object.
    pub fn add_crd(&mut self, crd: &Value) {
        if !matches!(crd.kind(), plumb_api::crd::KIND | "ManagedResourceDefinition") {
            return;
        }
        let spec = &crd["spec"];
        for version in
            items(&spec["versions"]).iter().filter(|version| version["schema"]["openAPIV3Schema"].is_object())
        {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let facts = KindFacts {
                namespaced: spec["scope"].as_str().map(|scope| scope == "Namespaced"),
                has_status: version["subresources"]["status"].is_object(),
                composes: items(&spec["names"]["categories"])
                    .iter()
                    .map(text)
                    .any(plumb_api::xrd::is_composing_category),
            };
            let schema = version["schema"]["openAPIV3Schema"].clone().into();
            self.defined.insert(TypeRef::new(api_version, text(&spec["names"]["kind"])), KindSchema { schema, facts });
        }
    }

    /// Adds what `kubectl get --raw /openapi/v3/...` prints. Returns whether it is an OpenAPI v3 document.
    pub fn add_document(&mut self, document: Value) -> bool {
        let is_document = document["components"]["schemas"].is_object() || document["openapi"].is_string();
        if is_document {
            self.documents.push(document.into());
        }
        is_document
    }

    /// What is known of a type.
    pub fn get(&self, r#type: &TypeRef) -> Option<KindSchema> {
        if let Some(kind) = self.defined.get(r#type) {
            return Some(kind.clone());
        }
        let schema = self.documents.iter().find_map(|document| plumb_api::openapi::schema_of(document, r#type))?;
        let facts = KindFacts { has_status: schema["properties"]["status"].is_object(), ..self.facts(r#type) };
        Some(KindSchema { schema: schema.into(), facts })
    }

    /// The scope and subresources of a type. A kind without a CRD is taken to have a status.
    pub fn facts(&self, r#type: &TypeRef) -> KindFacts {
        if let Some(kind) = self.defined.get(r#type) {
            return kind.facts;
        }
        // Crossplane's rendering knows no scopes.
        let namespaced = if self.style == CrdStyle::Exact { None } else { scopes::is_namespaced(r#type) };
        KindFacts { namespaced, has_status: true, composes: false }
    }

    /// The versions in which CRDs and XRDs define a type's kind.
    pub fn versions_of(&self, r#type: &TypeRef) -> Vec<&str> {
        let versions = self.defined.keys().filter(|known| known.is_same_kind(r#type));
        versions.map(|known| known.api_version.as_str()).collect()
    }

    /// Fills in an object's defaults, or fails with the API server's reasons to refuse it. `old` is what it replaces.
    pub fn check(&self, object: &mut Value, old: Option<&Value>) -> Result<(), String> {
        let mut errors = self.admit(object, old);
        errors.retain(Violation::is_error);
        if errors.is_empty() { Ok(()) } else { Err(Violation::joined(&errors)) }
    }

    /// Fills in an object's defaults, and says what the API server would object to. `old` is what it replaces.
    pub fn admit(&self, object: &mut Value, old: Option<&Value>) -> Vec<Violation> {
        let r#type = object.type_ref();
        let mut violations = check_metadata(object);
        match self.get(&r#type) {
            Some(KindSchema { schema, .. }) => {
                if try_apply_defaults(object, &schema) {
                    violations.extend(check_object(object, old, &schema));
                } else {
                    let problem = format!("its defaults add more than {} MiB", MAX_DEFAULTED_BYTES >> 20);
                    violations.push(Violation::error(&[], problem));
                }
            }
            None => violations.extend(self.unknown_version(&r#type)),
        }
        violations
    }

    /// The violation for a type whose kind is known, but not in this version.
    pub fn unknown_version(&self, r#type: &TypeRef) -> Option<Violation> {
        let help = suggest(&r#type.api_version, self.versions_of(r#type))?;
        let problem = format!("{} has no version {}", r#type.kind, r#type.version());
        Some(Violation::error(&[Segment::Field("apiVersion".into())], problem).help(Some(help)))
    }
}
