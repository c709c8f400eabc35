//! `plumb why`: the root causes under one resource, or under many.

mod wait;

use std::time::Duration;

use anyhow::{Result, bail};
use plumb_client::Connection;
use plumb_inspect::print;
use plumb_inspect::{Diagnosis, Fleet, Loader, Session, Target, Tree, TreeOptions};
use plumb_terminal::Syntax;

use crate::output;

const EXAMPLES: &str = "Examples:
  plumb why app shop -n prod                Why this one is not Ready
  plumb why -n prod                         What is wrong in a namespace
  plumb why -A                              What is wrong in the cluster
  plumb why app/shop --wait --timeout 20m   In CI: wait, or fail with the cause";

/// The arguments of `plumb why`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A kind, plural, short name or category [default: claims, composites, Objects and ACK resources]
    #[arg(value_name = "KIND[/NAME]")]
    kind: Option<String>,

    /// The resource's name [default: a summary of all]
    name: Option<String>,

    /// The format; wide leaves nothing out
    #[arg(short, long, value_enum, default_value = "default", value_name = "FORMAT")]
    output: Format,

    /// Without a name, summarise the cluster even if the context names a namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Follow the resource until it is Ready for its current spec; fail if it stalls, is deleted or takes too long
    #[arg(long, requires = "kind")]
    wait: bool,

    /// How long --wait waits
    #[arg(long, default_value = "10m", value_parser = plumb_api::parse_duration, requires = "wait")]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Default,
    Wide,
    Json,
    Yaml,
}

/// Explains. Only with `--wait` is a resource that is not Ready a failure.
pub(crate) async fn run(args: Args) -> Result<()> {
    let target = args.kind.as_ref().map(|kind| Target::parse(kind, args.name.as_deref())).transpose()?;
    let named = target.as_ref().filter(|target| target.name.is_some());
    if args.wait && named.is_none() {
        bail!("--wait follows one resource: write KIND NAME or KIND/NAME");
    }
    let session = Session::open(&args.connection).await?;
    let Some(named) = named else { return summarise(&session, target, &args).await };

    let mut loader = Loader::new(session.clone(), TreeOptions::default());
    let roots = loader.insert(named.find(&session, args.all_namespaces).await?);
    let (trees, verdict) = if args.wait {
        wait::until_ready(loader, roots, args.timeout).await
    } else {
        (loader.load(&roots).await, Ok(()))
    };
    explain(&session, &trees, args.output).await?;
    verdict
}

async fn explain(session: &Session, trees: &[Tree], format: Format) -> Result<()> {
    let Some(tree) = trees.first() else { return Ok(()) };
    let diagnosis = Diagnosis::investigate(trees, session).await;
    output::show(&match format.syntax() {
        Some(syntax) => syntax.write(&print::diagnosis_document(&diagnosis, Some(tree.root()), None)),
        None => print::explanation(tree, &diagnosis, output::look(format == Format::Wide)),
    })
}

async fn summarise(session: &Session, target: Option<Target>, args: &Args) -> Result<()> {
    let namespace = session.chosen_namespace().filter(|_| !args.all_namespaces);
    let fleet = match target {
        Some(target) => Fleet::of(session, target.find(session, namespace.is_none()).await?).await,
        None => Fleet::survey(session, namespace).await?,
    };
    let diagnosis = Diagnosis::investigate(&fleet.trees, session).await;
    let place = namespace.map_or_else(|| "in the cluster".to_owned(), |name| format!("in the namespace {name}"));
    output::show(&match args.output.syntax() {
        Some(syntax) => syntax.write(&print::diagnosis_document(&diagnosis, None, Some(&fleet))),
        None => print::summary(&fleet, &diagnosis, &place, output::look(args.output == Format::Wide)),
    })
}

impl Format {
    fn syntax(self) -> Option<Syntax> {
        match self {
            Self::Default | Self::Wide => None,
            Self::Json => Some(Syntax::Json),
            Self::Yaml => Some(Syntax::Yaml),
        }
    }
}
