//! `plumb render`.

use std::io::{IsTerminal, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use plumb_offline::render::{Include, Options, Rendering, render};
use plumb_offline::{Diagnostic, Functions};

use super::watch::Versions;
use super::{FunctionArgs, exit_code, format_diagnostics, input_path, interruptible, print, print_stderr};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

const EXAMPLES: &str = "Examples:
  plumb render examples/quickstart                 A folder that holds everything
  plumb render xr.yaml composition.yaml fns.yaml   As crossplane render";

/// The arguments of `plumb render`. Those that `crossplane render` has mean the same.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The composites or Operations to render: a file, a folder that may hold everything else too, or -
    #[arg(value_name = "COMPOSITE", value_parser = input_path)]
    subjects: PathBuf,

    /// The Composition, the Functions and any XRDs: files or folders
    #[arg(value_name = "COMPOSITION|FUNCTIONS")]
    definitions: Vec<PathBuf>,

    /// The composite's XRD, whose defaults and scope then apply
    #[arg(long, value_name = "PATH")]
    xrd: Option<PathBuf>,

    /// The children that exist
    #[arg(short, long, value_name = "PATH")]
    observed_resources: Vec<PathBuf>,

    /// Objects that functions may require, and the children's connection Secrets
    #[arg(short = 'e', long, visible_alias = "extra-resources", value_name = "PATH")]
    required_resources: Vec<PathBuf>,

    /// OpenAPI v3 documents, for functions that require schemas
    #[arg(short = 's', long, value_name = "PATH")]
    required_schemas: Vec<PathBuf>,

    /// The Secrets that steps name as credentials
    #[arg(long, value_name = "PATH")]
    function_credentials: Vec<PathBuf>,

    /// The object whose change starts an Operation
    #[arg(short, long, value_name = "FILE")]
    watched_resource: Option<PathBuf>,

    /// A key of the first step's context, and a JSON or YAML file with its value
    #[arg(long, value_name = "KEY=FILE", value_parser = pair)]
    context_files: Vec<(String, String)>,

    /// A key of the first step's context, and its value as JSON or YAML
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    context_values: Vec<(String, String)>,

    /// An annotation for every Function
    #[arg(short = 'a', long, value_name = "KEY=VALUE", value_parser = pair)]
    function_annotations: Vec<(String, String)>,

    /// Also show events, as objects of kind Result
    #[arg(short = 'r', long)]
    include_function_results: bool,

    /// Also show the spec and metadata of the composite or Operation
    #[arg(short = 'x', long, visible_alias = "include-full-operation")]
    include_full_xr: bool,

    /// Also show the last step's context, as an object of kind Context
    #[arg(short = 'c', long)]
    include_context: bool,

    /// Also show the children that wait for their plumbline.dev/depends-on
    #[arg(long)]
    include_withheld: bool,

    /// Render the composites among the children too
    #[arg(long)]
    recursive: bool,

    /// Say what each step added or changed, on standard error
    #[arg(long)]
    explain: bool,

    /// Render again whenever a file is saved
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    ignored: IgnoredArgs,

    #[command(flatten)]
    function_args: FunctionArgs,
}

/// The flags with which `crossplane render` sets up its engine and builds projects. Scripts that pass them keep
/// working.
#[derive(Debug, Default, PartialEq, clap::Args)]
struct IgnoredArgs {
    #[arg(long, hide = true)]
    crossplane_version: Option<String>,
    #[arg(long, hide = true)]
    crossplane_image: Option<String>,
    #[arg(long, hide = true)]
    crossplane_binary: Option<String>,
    #[arg(long, hide = true)]
    crossplane_docker_network: Option<String>,
    #[arg(long, hide = true)]
    cache_dir: Option<String>,
    #[arg(long, hide = true)]
    max_concurrency: Option<String>,
    #[arg(short = 'f', long, hide = true)]
    project_file: Option<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected a key, = and a value")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl From<Args> for Options {
    fn from(args: Args) -> Self {
        Self {
            objects: args.subjects,
            definitions: args.definitions,
            xrd: args.xrd,
            observed: args.observed_resources,
            required: [args.required_resources, args.function_credentials].concat(),
            schemas: args.required_schemas,
            watched: args.watched_resource,
            context_files: args.context_files,
            context_values: args.context_values,
            function_annotations: args.function_annotations,
            include: Include {
                whole_object: args.include_full_xr,
                results: args.include_function_results,
                context: args.include_context,
                withheld: args.include_withheld,
            },
            recursive: args.recursive,
            explain: args.explain,
        }
    }
}

pub(crate) async fn run(args: Args) -> ExitCode {
    if args.ignored != IgnoredArgs::default() {
        print_stderr("warning: --crossplane-*, --cache-dir, --max-concurrency and --project-file have no effect\n");
    }
    let functions = args.function_args.functions();
    let timeout = args.function_args.timeout;
    let watch = args.watch;
    let options = Options::from(args);
    interruptible(async {
        if watch {
            keep_rendering(&options, &functions, timeout).await
        } else {
            once(&options, &functions, timeout).await
        }
    })
    .await
}

async fn once(options: &Options, functions: &Functions, timeout: Duration) -> ExitCode {
    let rendering = tokio::time::timeout(timeout, render(options, functions)).await.unwrap_or_else(|_| {
        let error = Diagnostic::error(format!("the functions had not finished after {timeout:?}"));
        Rendering { diagnostics: vec![error.help("raise --timeout")], ..Rendering::default() }
    });
    let printed = print(&rendering.to_yaml());
    print_stderr(&rendering.explanation);
    print_stderr(&format_diagnostics(&rendering.diagnostics, &stderr()));
    exit_code(printed && !rendering.diagnostics.iter().any(Diagnostic::is_error))
}

async fn keep_rendering(options: &Options, functions: &Functions, timeout: Duration) -> ExitCode {
    let paths = options.paths();
    loop {
        let rendered = Versions::of(&paths);
        if stdout().is_terminal() {
            print(CLEAR_SCREEN);
        }
        once(options, functions, timeout).await;
        print_stderr("Waiting for a file to change. Ctrl-C stops.\n");
        rendered.until_saved(&paths).await;
    }
}
