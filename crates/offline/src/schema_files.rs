//! Loads schemas from files, with errors that point into them.

use std::path::Path;

use plumb_api::manifest::{self, Manifest};
use plumb_api::xrd::Xrd;
use plumb_schema::Schemas;

use crate::Diagnostic;

/// Adds the composites and claims of an XRD, which was decoded from `manifest`.
pub(crate) fn add_xrd(schemas: &mut Schemas, xrd: &Xrd, manifest: &Manifest) -> Result<(), Diagnostic> {
    schemas
        .add_xrd(xrd, &manifest.object)
        .map_err(|error| Diagnostic::error(error.to_string()).at(manifest, &error.field))
}

/// Adds the OpenAPI v3 documents in a file or folder.
pub(crate) fn add_documents(schemas: &mut Schemas, path: &Path) -> Result<(), Diagnostic> {
    for file in manifest::files(path)? {
        if !schemas.add_document(manifest::read_value(&file)?) {
            let help = "save one with `kubectl get --raw /openapi/v3/apis/GROUP/VERSION`";
            return Err(Diagnostic::error(format!("{} is not an OpenAPI v3 document", file.display())).help(help));
        }
    }
    Ok(())
}
