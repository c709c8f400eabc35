//! Times `plumb render` and `plumb test` from start to exit. docs/render.md says how to run it.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use plumb_testkit::Scratch;
use serde_json::{Value, json};

const PLUMB: &str = env!("CARGO_BIN_EXE_plumb");
const QUICKSTART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/quickstart");
const RUNS: usize = 11;

fn main() {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    show("render the quickstart", time(PLUMB, Path::new(QUICKSTART), &["render", "."]));
    show("100 test cases", test_cases(100));
    for resources in [1, 50, 100, 250, 500] {
        let scratch = platform_of(resources);
        for command in ["render", "validate", "test"] {
            show(&format!("{command} {resources} resources"), time(PLUMB, &scratch.join(""), &[command, "."]));
        }
    }
    let cases: Vec<PathBuf> = env::args().skip(1).map(PathBuf::from).filter(|it| it.join("args").is_file()).collect();
    if !cases.is_empty() {
        show(&format!("plumb render, median of {} cases", cases.len()), render_cases(PLUMB, &cases, ""));
        if let Ok(crossplane) = env::var("CROSSPLANE_CLI") {
            let flags = env::var("CROSSPLANE_CLI_ARGS").unwrap_or_default();
            show("crossplane render, the same", render_cases(&crossplane, &cases, &flags));
        }
    }
}

fn show(what: &str, duration: Duration) {
    println!("{what:<40} {:>9.1} ms", duration.as_secs_f64() * 1000.0);
}

fn median(durations: impl Iterator<Item = Duration>) -> Duration {
    let mut durations = Vec::from_iter(durations);
    durations.sort();
    durations[durations.len() / 2]
}

fn time(program: &str, folder: &Path, arguments: &[&str]) -> Duration {
    median((0..RUNS).map(|_| {
        let started = Instant::now();
        let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{program} {arguments:?} in {folder:?}: {output:?}");
        started.elapsed()
    }))
}

fn render_cases(program: &str, cases: &[PathBuf], flags: &str) -> Duration {
    median(cases.iter().map(|case| {
        let own = fs::read_to_string(case.join("args")).unwrap();
        time(program, case, &Vec::from_iter(["render"].into_iter().chain(own.lines()).chain(flags.split_whitespace())))
    }))
}

fn test(files: &str, steps: Value) -> Value {
    json!({"apiVersion": "plumbline.dev/v1", "kind": "Test", "name": "case", "files": [files], "steps": steps})
}

/// Each creates a composite of five children, makes it ready and edits it.
fn test_cases(number: usize) -> Duration {
    let steps = json!([
        {"apply": "Team/payments"},
        {"status": {"namespace": {"phase": "Active"}, "quota": {"hard": {"pods": "1"}}}, "expect": {"conditions": {"Ready": true}}},
        {"edit": {"spec": {"size": "large"}}, "expect": {"children": {"quota": {"spec": {"hard": {"requests.cpu": "64"}}}}}},
    ]);
    let scratch = Scratch::default();
    scratch.write("many.test.yaml", format!("{}\n", test(QUICKSTART, steps)).repeat(number));
    time(PLUMB, &scratch.join(""), &["test"])
}

/// The quickstart, with a Composition of so many resources.
fn platform_of(resources: usize) -> Scratch {
    let resource = |index| {
        let patch = json!({"fromFieldPath": "spec.size", "toFieldPath": "data.size"});
        let base = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default"}});
        json!({"name": format!("map-{index}"), "base": base, "patches": [patch]})
    };
    let resources: Value = (0..resources).map(resource).collect();
    let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": resources});
    let composition = json!({
        "apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition", "metadata": {"name": "team"},
        "spec": {
            "compositeTypeRef": {"apiVersion": "platform.example.org/v1", "kind": "Team"},
            "pipeline": [{"step": "compose", "functionRef": {"name": "function-patch-and-transform"}, "input": input}],
        },
    });
    let scratch = Scratch::default();
    scratch.write("composition.yaml", plumb_api::yaml::to_string(&composition));
    scratch.write("one.test.yaml", test(".", json!([{"apply": "Team/search"}])).to_string());
    for file in ["definition.yaml", "functions.yaml", "teams.yaml"] {
        fs::copy(Path::new(QUICKSTART).join(file), scratch.join(file)).unwrap();
    }
    scratch
}
