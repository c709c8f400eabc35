//! `plumb test`.

use std::io::{stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use plumb_api::wording::{count, printable_lines};
use plumb_offline::test::{Options, Outcome, Suite, junit, schema};
use plumb_offline::text::indented;
use plumb_offline::{Diagnostic, Functions};

use super::{FunctionArgs, exit_code, format_diagnostics, installed_schemas, interruptible, print, print_stderr};

/// The tests could not be run, as with a wrong flag.
const UNUSABLE: u8 = 2;

const EXAMPLES: &str = "Examples:
  plumb test            Every *.test.yaml beneath this folder
  plumb test --update   Write the snapshots";

/// The arguments of `plumb test`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Test files, or folders to search for *.test.yaml
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,

    /// Run only the tests whose name contains this
    #[arg(short, long, value_name = "TEXT")]
    filter: Option<String>,

    /// Write the snapshots that are missing or differ
    #[arg(short, long)]
    update: bool,

    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Print the JSON Schema of test files, and run nothing
    #[arg(long)]
    print_schema: bool,

    #[command(flatten)]
    function_args: FunctionArgs,
}

pub(crate) async fn run(args: Args) -> ExitCode {
    if args.print_schema {
        return exit_code(print(&format!("{:#}\n", schema())));
    }
    let functions = args.function_args.functions().frozen();
    interruptible(async {
        run_all(args, &functions).await.unwrap_or_else(|error| {
            print_stderr(&format_diagnostics([&error], &stderr()));
            UNUSABLE.into()
        })
    })
    .await
}

async fn run_all(args: Args, functions: &Functions) -> Result<ExitCode, Diagnostic> {
    let options = Options { paths: args.paths, filter: args.filter, update: args.update };
    let suite = Suite::load(&options, &installed_schemas())?;
    let mut outcomes = Vec::new();
    for case in suite.cases() {
        let outcome = case.run(functions).await;
        print(&describe(&outcome));
        outcomes.push(outcome);
    }
    if let Some(file) = &args.junit {
        let unwritable = |error| Diagnostic::error(format!("cannot write {}: {error}", file.display()));
        std::fs::write(file, junit(&outcomes)).map_err(unwritable)?;
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.passed()).count();
    let summary = format!("\n{}: {} passed, {failed} failed\n", count(outcomes.len(), "test"), outcomes.len() - failed);
    Ok(exit_code(print(&summary) && failed == 0))
}

fn describe(outcome: &Outcome) -> String {
    let verdict = if outcome.passed() { "ok  " } else { "FAIL" };
    let mut text = printable_lines(&format!("{verdict}  {}: {}\n", outcome.file, outcome.name));
    text.extend(outcome.updated.iter().map(|file| printable_lines(&format!("      wrote {}\n", file.display()))));
    if !outcome.passed() {
        text += &format!("\n{}\n", indented(&format_diagnostics(&outcome.failures, &stdout()), 6));
    }
    text
}
