//! Tests of Compositions: YAML files of steps, carried out by the planner on objects in memory.

mod act;
mod expect;
mod format;
mod junit;
mod matching;
mod snapshot;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use plumb_api::manifest::{self, Manifest};
use plumb_schema::Schemas;

use self::act::Run;
use self::format::Test;
pub use self::format::schema;
pub use self::junit::junit;
use crate::{Declared, Diagnostic, Functions, Library};

/// Tests in a folder of this name are about the folder above it.
const TESTS_FOLDER: &str = "tests";

/// Which tests to run, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Test files, and folders to search for them.
    pub paths: Vec<PathBuf>,
    /// What the name of a test must contain.
    pub filter: Option<String>,
    /// Whether snapshots are written in place of being compared.
    pub update: bool,
}

/// Tests that have been read, and are well formed.
pub struct Suite(Vec<Case>);

/// One test, with what its files hold.
pub struct Case {
    test: Declared<Test>,
    library: Arc<Library>,
    update: bool,
}

/// What came of one test.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its file.
    pub file: String,
    /// Its name.
    pub name: String,
    /// What was wrong in the first step that failed.
    pub failures: Vec<Diagnostic>,
    /// The snapshots that were written.
    pub updated: Vec<PathBuf>,
    /// How long it took.
    pub duration: Duration,
}

impl Outcome {
    /// Whether every step passed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}

impl Suite {
    /// Reads the tests and their files. `installed` has the schemas that need no file.
    pub fn load(options: &Options, installed: &Schemas) -> Result<Self, Diagnostic> {
        let mut cases = Vec::new();
        for path in &options.paths {
            for file in manifest::test_files(path)? {
                cases.extend(cases_in(&file, options, installed)?);
            }
        }
        match (&options.filter, cases.is_empty()) {
            (Some(filter), true) => Err(Diagnostic::error(format!("no test has {filter:?} in its name"))),
            _ => Ok(Self(cases)),
        }
    }

    /// The tests, in the order of their files.
    pub fn cases(&self) -> &[Case] {
        &self.0
    }
}

/// A file's other documents count for all of its tests, after the files that they name.
fn cases_in(file: &Path, options: &Options, installed: &Schemas) -> Result<Vec<Case>, Diagnostic> {
    let (tests, others): (Vec<_>, Vec<_>) = manifest::read(&[file.to_owned()])?.into_iter().partition(format::is_test);
    if tests.is_empty() {
        let help = format!("a test starts with `apiVersion: {}` and `kind: Test`", format::API_VERSION);
        return Err(Diagnostic::error(format!("{} holds no test", file.display())).help(help));
    }
    let tests: Vec<Declared<Test>> = tests.into_iter().map(format::read).collect::<Result<_, _>>()?;
    refuse_shared_snapshots(&tests)?;
    let mut cases = Vec::new();
    let mut libraries = BTreeMap::new();
    for test in tests {
        if options.filter.as_ref().is_some_and(|filter| !test.name.contains(filter)) {
            continue;
        }
        if !libraries.contains_key(&test.files) {
            let mut library = Library { schemas: installed.clone(), ..Library::default() };
            library.extend(files_of(&test, file)?)?;
            library.extend(others.clone())?;
            libraries.insert(test.files.clone(), Arc::new(library));
        }
        cases.push(Case { library: Arc::clone(&libraries[&test.files]), test, update: options.update });
    }
    Ok(cases)
}

fn files_of(test: &Declared<Test>, file: &Path) -> Result<Vec<Manifest>, Diagnostic> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let paths = match &test.files {
        Some(files) => files.iter().map(|name| folder.join(name)).collect(),
        None if folder.ends_with(TESTS_FOLDER) && folder != Path::new(TESTS_FOLDER) => {
            Vec::from_iter(folder.parent().map(Path::to_owned))
        }
        None if folder.canonicalize().is_ok_and(|absolute| absolute.ends_with(TESTS_FOLDER)) => vec![folder.join("..")],
        None => vec![folder.to_owned()],
    };
    manifest::read(&paths).map_err(|error| match error.origin.line {
        0 => Diagnostic::error(error.to_string())
            .at(&test.manifest, "files")
            .help("`files` lists what the test needs, relative to its own folder; it may be []"),
        _ => error.into(),
    })
}

/// `--update` would write such a snapshot twice, and one of its steps could never pass.
fn refuse_shared_snapshots(tests: &[Declared<Test>]) -> Result<(), Diagnostic> {
    let mut seen = HashSet::new();
    for test in tests {
        for (index, step) in test.steps.iter().enumerate() {
            let Some(name) = &step.expect.snapshot else { continue };
            if !seen.insert(name.to_lowercase()) {
                let error = Diagnostic::error(format!("an earlier step in this file has the snapshot {name:?}"));
                return Err(error.at(&test.manifest, &format!("steps[{index}].expect.snapshot")).help("rename one"));
            }
        }
    }
    Ok(())
}

impl Case {
    /// Carries out the steps, up to the first that fails.
    pub async fn run(&self, functions: &Functions) -> Outcome {
        let started = Instant::now();
        let mut failures = Vec::new();
        let mut run = Run::new(self, functions);
        for (index, step) in self.test.steps.iter().enumerate() {
            failures = run.step(index, step).await;
            if !failures.is_empty() {
                break;
            }
        }
        Outcome {
            file: self.test.manifest.origin.file.clone(),
            name: self.test.name.clone(),
            failures,
            updated: run.updated,
            duration: started.elapsed(),
        }
    }
}
