//! `plumb plan`: what applying or deleting some files would do.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use plumb_api::manifest;
use plumb_client::Connection;
use plumb_preview::{Options, preview, preview_deletion, print};

use crate::function_args::FunctionArgs;
use crate::output;

const EXAMPLES: &str = "Examples:
  plumb plan -f composition.yaml               What an edit does to every composite that follows it
  plumb plan -f app.yaml -n prod               One composite or claim
  plumb plan --delete -f app.yaml              All that goes if you delete it
  plumb plan -f platform/ -o markdown          A comment for a pull request
  plumb plan -f platform/ --endpoint function-mine=localhost:9443

Exit status: 0 if nothing would change, 2 if something would, and 1 on a refusal or any other error.";
const HAS_CHANGES: u8 = 2;

/// The arguments of `plumb plan`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Composites, claims, Compositions, XRDs or what their functions read; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR", required = true, num_args = 1..)]
    files: Vec<PathBuf>,

    /// Show what deleting the files' objects would do, as kubectl delete -f does it
    #[arg(long, conflicts_with = "field_manager")]
    delete: bool,

    /// The format
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,

    /// The manager that will apply the files on the server [default: whichever applied each last]
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,

    /// Plan all other composites too, in case their functions read something that changes
    #[arg(long)]
    follow_readers: bool,

    #[command(flatten)]
    functions: FunctionArgs,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// Text with every composite and field
    Wide,
    Json,
    Markdown,
}

/// Prints the plan. The exit status is that of `terraform plan -detailed-exitcode`.
pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let manifests = manifest::read(&args.files)?;
    if manifests.is_empty() {
        bail!("the files hold no object");
    }
    let session = args.connection.open().await?;
    let function_options = args.functions.function_options();
    let options = Options {
        field_manager: args.field_manager,
        follow_readers: args.follow_readers,
        namespace: args.connection.namespace,
        function_options,
    };

    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("Planning {bar:40} {pos}/{len}")?);
    let show_progress = |done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let plan = if args.delete {
        Box::pin(preview_deletion(&session, manifests, options, show_progress)).await
    } else {
        Box::pin(preview(&session, manifests, options, show_progress)).await
    };
    bar.finish_and_clear();
    let plan = plan?;

    output::show(&match args.output {
        Format::Text | Format::Wide => print::text(&plan, output::look(args.output == Format::Wide)),
        Format::Json => print::json(&plan),
        Format::Markdown => print::markdown(&plan),
    })?;
    Ok(match (plan.has_errors(), plan.has_changes()) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => HAS_CHANGES.into(),
        (false, false) => ExitCode::SUCCESS,
    })
}
