//! The schemas of kinds, and what the API server does with them.

mod defaults;

use std::collections::BTreeMap;
use std::path::Path;

use plumb_api::xrd::{CrdError, CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_api::{TypeRef, manifest};
use plumb_compose::KindFacts;
use plumb_function::Document;
use serde_json::Value;

pub use self::defaults::apply_defaults;
use crate::text::{items, text};
use crate::{Declared, Diagnostic, Library};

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
}

impl Schemas {
    /// The schemas of a library's XRDs and CRDs.
    pub fn of(library: &Library) -> Result<Self, Diagnostic> {
        let mut schemas = Self::default();
        library.objects.iter().for_each(|manifest| schemas.add_crd(&manifest.object));
        library.xrds.values().try_for_each(|xrd| schemas.add_xrd(xrd))?;
        Ok(schemas)
    }

    /// Adds the composites and claims of an XRD.
    pub fn add_xrd(&mut self, xrd: &Declared<Xrd>) -> Result<(), Diagnostic> {
        let locate = |error: CrdError| Diagnostic::error(error.to_string()).at(&xrd.manifest, &error.field);
        let mut written = xrd.value.clone();
        // As in Crossplane's rendering, a policy that the file does not state is not written into composites.
        written.spec.default_composition_update_policy.take_if(|_| xrd.manifest.object["spec"]["defaultCompositionUpdatePolicy"].is_null());
        self.add_crd(&composite_crd(&written, CrdStyle::Exact).map_err(locate)?);
        if xrd.spec.claim_names.is_some() {
            self.add_crd(&claim_crd(&written, CrdStyle::Exact).map_err(locate)?);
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
            };
            let schema = version["schema"]["openAPIV3Schema"].clone().into();
            self.defined.insert(TypeRef::new(api_version, text(&spec["names"]["kind"])), KindSchema { schema, facts });
        }
    }

    /// Adds the OpenAPI v3 documents in a file or folder, as `kubectl get --raw /openapi/v3/...` prints them.
    pub fn add_documents(&mut self, path: &Path) -> Result<(), Diagnostic> {
        for file in manifest::files(path)? {
            if !self.add_document(manifest::read_value(&file)?) {
                let help = "save one with `kubectl get --raw /openapi/v3/apis/GROUP/VERSION`".to_owned();
                return Err(Diagnostic::error(format!("{} is not an OpenAPI v3 document", file.display())).help(help));
            }
        }
        Ok(())
    }

    /// Adds an OpenAPI v3 document. Returns whether it is one.
    pub fn add_document(&mut self, document: Value) -> bool {
        let is_document = document["components"]["schemas"].is_object() || document["openapi"].is_string();
        self.documents.extend(is_document.then(|| document.into()));
        is_document
    }

    /// What is known of a type.
    pub fn get(&self, r#type: &TypeRef) -> Option<KindSchema> {
        self.defined.get(r#type).cloned().or_else(|| {
            let schema = self.documents.iter().find_map(|document| plumb_api::openapi::schema_of(document, r#type))?;
            let facts = KindFacts { namespaced: None, has_status: schema["properties"]["status"].is_object() };
            Some(KindSchema { schema: schema.into(), facts })
        })
    }

    /// What the planner needs to know. A kind without a CRD is taken to have a status, and any scope.
    pub fn facts(&self, r#type: &TypeRef) -> KindFacts {
        self.defined.get(r#type).map_or(KindFacts { namespaced: None, has_status: true }, |kind| kind.facts)
    }

    /// The types that CRDs and XRDs define.
    pub fn types(&self) -> impl Iterator<Item = &TypeRef> {
        self.defined.keys()
    }
}
