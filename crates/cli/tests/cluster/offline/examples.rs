//! The repository's examples, and the schema that it publishes.

use std::fs;
use std::process::Command;

use crate::prelude::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[track_caller]
fn plumb(arguments: &[&str]) -> String {
    let output = Command::new(PLUMB).args(arguments).current_dir(ROOT).env("PATH", "").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "plumb {}:\n{said}", arguments.join(" "));
    said
}

#[test]
fn every_example_is_valid_and_has_tests_that_pass() {
    let entries = fs::read_dir(format!("{ROOT}/examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = entries.filter(|path| path.is_dir() && plumb_api::manifest::files(path).is_ok()).collect();
    assert!(!examples.is_empty());
    for example in examples.iter().map(|path| path.to_str().unwrap()) {
        assert!(plumb(&["validate", "--offline", example]).contains("0 errors, 0 warnings"), "{example} has warnings");
        plumb(&["test", example]);
    }
}

#[test]
fn the_published_schema_is_the_one_in_use() {
    let published = fs::read_to_string(format!("{ROOT}/docs/test.schema.json")).unwrap();
    assert!(published == plumb(&["test", "--print-schema"]), "run `plumb test --print-schema >docs/test.schema.json`");
}
