//! `validate` and `test`, with only the built-in functions and without packages.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use plumb_api::manifest;
use plumb_object::json::items;
use plumb_offline::test::{self, Suite};
use plumb_offline::{Diagnostic, Functions, validate};
use plumb_schema::Schemas;
use serde_json::{Value, json};

use crate::{Outcome, block_on};

static INSTALLED: LazyLock<Schemas> = LazyLock::new(|| Schemas::installed(&[]));

pub(super) fn schema(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": input["schema"]}}]);
    let spec = json!({"group": "example.org", "names": {"kind": "A"}, "versions": versions});
    let mut schemas = Schemas::default();
    schemas.add_crd(&json!({"kind": plumb_api::crd::KIND, "spec": spec}));
    Ok(schemas.check(&mut input["object"].clone(), input.get("old"))?)
}

pub(super) fn validate(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    let folder = tempfile::tempdir()?;
    let options = validate::Options {
        paths: vec![write(folder.path(), "new.yaml", &input["files"])?],
        against: vec![write(folder.path(), "old.yaml", &input["against"])?],
        ..validate::Options::default()
    };
    let findings = block_on(async { validate::validate(&options, INSTALLED.clone(), &builtins()).await })?;
    first_error(&findings.diagnostics)
}

pub(super) fn test_file(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    let folder = tempfile::tempdir()?;
    write(folder.path(), "files.yaml", &input["files"])?;
    let tests = write(folder.path(), "a.test.yaml", &input["tests"])?;
    if manifest::read(std::slice::from_ref(&tests))?.iter().any(|test| test.object.get("files").is_some()) {
        return Err("`files` could name any file of this machine".into());
    }
    let suite = Suite::load(&test::Options { paths: vec![tests], ..test::Options::default() }, &INSTALLED)?;
    for case in suite.cases() {
        first_error(&block_on(async { case.run(&builtins()).await })?.failures)?;
    }
    Ok(())
}

fn builtins() -> Functions {
    Functions::new(Duration::from_secs(120), None).builtins_only().frozen()
}

fn write(folder: &Path, name: &str, objects: &Value) -> Outcome<PathBuf> {
    let file = folder.join(name);
    let documents: Vec<String> = items(objects).iter().map(plumb_api::yaml::to_string).collect();
    std::fs::write(&file, documents.join("---\n"))?;
    Ok(file)
}

/// Fails with the first error, after rendering every diagnostic as the commands would.
fn first_error(diagnostics: &[Diagnostic]) -> Outcome {
    let shown = Vec::from_iter(diagnostics.iter().map(|diagnostic| diagnostic.render(false)));
    assert!(!shown.concat().contains('\x1b'), "no file can steer the terminal");
    diagnostics.iter().find(|diagnostic| diagnostic.is_error()).map_or(Ok(()), |error| Err(error.clone().into()))
}
