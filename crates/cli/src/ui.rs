//! `plumb ui`: serves the page until it is interrupted.

use anyhow::{Context, Result};
use plumb_client::Connection;
use plumb_inspect::{Session, Target, Ui};
use plumb_object::ObjectRef;

use crate::output::print_line;

const EXAMPLES: &str = "Examples:
  plumb ui                        The whole cluster
  plumb ui -n prod                One namespace, which needs no rights beyond it
  plumb ui app/shop --port 8400   Starting at one composite, on a fixed port";

/// The arguments of `plumb ui`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The kind of a resource to start at
    #[arg(value_name = "KIND[/NAME]")]
    kind: Option<String>,

    /// Its name
    name: Option<String>,

    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(short, long)]
    port: Option<u16>,

    /// Show the cluster even if the context names a namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    connection: Connection,
}

/// Prints the page's address, and serves it.
pub(crate) async fn run(args: Args) -> Result<()> {
    let target = args.kind.map(|kind| Target::parse(&kind, args.name.as_deref())).transpose()?;
    let session = Session::open(&args.connection).await?;
    let start = match target {
        Some(target) => {
            target.name.as_ref().context("to start at one resource, write KIND NAME or KIND/NAME")?;
            target.find(&session, false).await?.first().map(ObjectRef::to)
        }
        None => None,
    };
    let namespace = session.chosen_namespace().filter(|_| !args.all_namespaces).map(str::to_owned);
    let ui = Ui::start(session.clone(), namespace, args.port.unwrap_or(0)).await?;
    print_line(format!("{} is on view, read-only, until Ctrl-C. This address is its key:", session.title()));
    print_line("");
    print_line(format!("  {}", ui.url(start.as_ref())));
    std::future::pending().await
}
