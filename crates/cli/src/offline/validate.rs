//! `plumb validate`.

use std::io::stdout;
use std::path::PathBuf;
use std::process::ExitCode;

use plumb_offline::validate::{Options, validate};

use super::{Calling, exit_code, input_path, installed_schemas, interruptible, print, shown};

const EXAMPLES: &str = "Examples:
  plumb validate apis/ crds/                  The XRDs and CRDs supply the schemas
  plumb validate apis/ --against installed/   Also find edits that break stored objects";

/// The arguments of `plumb validate`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Manifests, folders of them, or -. The XRDs and CRDs among them supply the schemas
    #[arg(value_name = "PATH", default_value = ".", value_parser = input_path)]
    paths: Vec<PathBuf>,

    /// The XRDs as they are installed, and any stored composites: finds the edits that break stored objects
    #[arg(long, value_name = "PATH", value_parser = input_path)]
    against: Vec<PathBuf>,

    /// OpenAPI v3 documents with further schemas, from `kubectl get --raw /openapi/v3/apis/GROUP/VERSION`
    #[arg(short, long, value_name = "PATH")]
    schemas: Vec<PathBuf>,

    /// Fail if the schema of some kind is not known
    #[arg(long)]
    error_on_missing_schemas: bool,

    /// Also call functions that are not built in, to check what they make
    #[arg(long)]
    run_functions: bool,

    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    calling: Calling,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) async fn run(args: Args) -> ExitCode {
    let Args { paths, against, schemas, error_on_missing_schemas, run_functions, output, calling } = args;
    let functions = calling.functions().frozen();
    let functions = if run_functions { functions } else { functions.builtins_only() };
    let options = Options { paths, against, schemas, require_schemas: error_on_missing_schemas };
    interruptible(async {
        let findings = validate(&options, installed_schemas(), &functions).await;
        let text = match output {
            Format::Text => format!("{}{}\n", shown(&findings.diagnostics, &stdout()), findings.summary()),
            Format::Json => format!("{:#}\n", findings.to_json()),
        };
        exit_code(print(&text) && findings.is_valid())
    })
    .await
}
