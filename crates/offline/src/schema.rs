//! The schemas of kinds, and what the API server does with them.

mod check;
mod defaults;
mod formats;
mod metadata;
mod path;
mod rules;
mod scopes;
mod violation;

use std::collections::BTreeMap;
use std::path::Path;

use plumb_api::fieldpath::Segment;
use plumb_api::manifest;
use plumb_api::xrd::{CrdError, CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_compose::KindFacts;
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_object::json::{items, text};
use serde_json::Value;

pub(crate) use self::check::{check_fragment, check_object, check_value};
pub use self::defaults::apply_defaults;
use self::defaults::{MAX_DEFAULTED_BYTES, defaults_fit};
pub(crate) use self::formats::pattern;
pub(crate) use self::metadata::{check_metadata, check_name};
pub(crate) use self::path::resolve;
pub(crate) use self::rules::RULES;
pub(crate) use self::violation::Violation;
use crate::text::suggest;
use crate::{Declared, Diagnostic};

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
        plumb_api::crds().iter().chain(crds).for_each(|crd| schemas.add_crd(crd));
        schemas
    }

    /// Adds the composites and claims of an XRD.
    pub fn add_xrd(&mut self, xrd: &Declared<Xrd>) -> Result<(), Diagnostic> {
        let locate = |error: CrdError| Diagnostic::error(error.to_string()).at(&xrd.manifest, &error.field);
        let mut written = xrd.value.clone();
        // Crossplane's rendering does not write into composites a policy that the file does not state.
        if self.style == CrdStyle::Exact && xrd.manifest.object["spec"]["defaultCompositionUpdatePolicy"].is_null() {
            written.spec.default_composition_update_policy = None;
        }
        self.add_crd(&composite_crd(&written, self.style).map_err(locate)?);
        if xrd.spec.claim_names.is_some() {
            self.add_crd(&claim_crd(&written, self.style).map_err(locate)?);
        }
        Ok(())
    }

    /// Adds the versions of a CRD or a ManagedResourceDefinition, and ignores any other object.
    pub fn add_crd(&mut self, crd: &Value) {
        if !matches!(text(&crd["kind"]), plumb_api::crd::KIND | "ManagedResourceDefinition") {
            return;
        }
        let spec = &crd["spec"];
        for version in items(&spec["versions"]).iter().filter(|it| it["schema"]["openAPIV3Schema"].is_object()) {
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

    /// Adds the OpenAPI v3 documents in a file or folder, as `kubectl get --raw /openapi/v3/...` prints them.
    pub fn add_documents(&mut self, path: &Path) -> Result<(), Diagnostic> {
        for file in manifest::files(path)? {
            if !self.add_document(manifest::read_value(&file)?) {
                let help = "save one with `kubectl get --raw /openapi/v3/apis/GROUP/VERSION`";
                return Err(Diagnostic::error(format!("{} is not an OpenAPI v3 document", file.display())).help(help));
            }
        }
        Ok(())
    }

    /// Returns whether it is an OpenAPI v3 document.
    fn add_document(&mut self, document: Value) -> bool {
        let is_document = document["components"]["schemas"].is_object() || document["openapi"].is_string();
        self.documents.extend(is_document.then(|| document.into()));
        is_document
    }

    /// What is known of a type.
    pub fn get(&self, r#type: &TypeRef) -> Option<KindSchema> {
        self.defined.get(r#type).cloned().or_else(|| {
            let schema = self.documents.iter().find_map(|document| plumb_api::openapi::schema_of(document, r#type))?;
            let facts = KindFacts { has_status: schema["properties"]["status"].is_object(), ..self.facts(r#type) };
            Some(KindSchema { schema: schema.into(), facts })
        })
    }

    /// What the planner needs to know. A kind without a CRD is taken to have a status.
    pub fn facts(&self, r#type: &TypeRef) -> KindFacts {
        // Crossplane's rendering knows no scopes.
        let own_scope = || scopes::is_namespaced(r#type).filter(|_| self.style != CrdStyle::Exact);
        let assumed = || KindFacts { namespaced: own_scope(), has_status: true, composes: false };
        self.defined.get(r#type).map_or_else(assumed, |kind| kind.facts)
    }

    /// The versions in which CRDs and XRDs define a type's kind.
    pub fn versions_of(&self, r#type: &TypeRef) -> Vec<&str> {
        let namesakes =
            self.defined.keys().filter(|known| (known.group(), &known.kind) == (r#type.group(), &r#type.kind));
        namesakes.map(|known| known.api_version.as_str()).collect()
    }

    /// Like a write to the API server: it fills in defaults, or fails with the reasons. `old` is what it replaces.
    pub fn check(&self, object: &mut Value, old: Option<&Value>) -> Result<(), String> {
        let errors = Vec::from_iter(self.admit(object, old).into_iter().filter(Violation::is_error));
        if errors.is_empty() { Ok(()) } else { Err(Violation::joined(&errors)) }
    }

    /// Fills in an object's defaults, and says what the API server would object to. `old` is what it replaces.
    pub(crate) fn admit(&self, object: &mut Value, old: Option<&Value>) -> Vec<Violation> {
        let r#type = ObjectRef::to(object).r#type;
        let mut violations = check_metadata(object);
        match self.get(&r#type) {
            Some(KindSchema { schema, .. }) => {
                if defaults_fit(object, &schema) {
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

    /// Objects to a version that a known kind lacks.
    pub(crate) fn unknown_version(&self, r#type: &TypeRef) -> Option<Violation> {
        let help = suggest(&r#type.api_version, self.versions_of(r#type))?;
        let problem = format!("{} has no version {}", r#type.kind, r#type.version());
        Some(Violation::error(&[Segment::Field("apiVersion".into())], problem).help(Some(help)))
    }
}
