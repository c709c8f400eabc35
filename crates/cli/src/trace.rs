//! `plumb trace`: a resource with everything below it.

use anyhow::Result;
use plumb_client::Connection;
use plumb_inspect::print;
use plumb_inspect::{Dependencies, Found, Loader, Revisions, Session, Target, Tree, TreeOptions, TreeWatcher};
use plumb_terminal::{Look, Syntax};

use crate::output;

const EXAMPLES: &str = "Examples:
  plumb trace app shop -n prod                 One composite, claim, Object or ACK resource
  plumb trace app/shop -o wide                 With pipeline keys and whole messages
  plumb trace app/shop --watch                 Until it is deleted
  plumb trace apps -A                          Every App in the cluster
  plumb trace app/shop -o dot | dot -Tsvg      As a picture";

/// The arguments of `plumb trace`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A kind, plural, short name or category, as kubectl takes it
    #[arg(value_name = "KIND[/NAME]")]
    kind: String,

    /// The resource's name [default: all of the kind]
    name: Option<String>,

    /// The format
    #[arg(short, long, value_enum, default_value = "default", value_name = "FORMAT")]
    output: Format,

    /// Print the tree again whenever it changes, until its root is deleted
    #[arg(short, long)]
    watch: bool,

    /// Without a name, look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Include connection Secrets, without their values
    #[arg(short, long)]
    show_connection_secrets: bool,

    /// Which of a package's dependencies to include
    #[arg(long, value_enum, default_value_t, value_name = "WHICH")]
    show_package_dependencies: Dependencies,

    /// Which of a package's revisions to include
    #[arg(long, value_enum, default_value_t, value_name = "WHICH")]
    show_package_revisions: Revisions,

    /// Include a package's runtime config
    #[arg(long)]
    show_package_runtime_configs: bool,

    /// How many requests may be in flight at once
    #[arg(long, default_value_t = Loader::CONCURRENCY, value_name = "NUMBER")]
    concurrency: usize,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Default,
    Wide,
    Json,
    Yaml,
    Dot,
}

/// Prints the trees once or, if so asked, after each change.
pub(crate) async fn run(args: Args) -> Result<()> {
    let target = Target::parse(&args.kind, args.name.as_deref())?;
    let session = Session::open(&args.connection).await?;
    let objects = target.find(&session, args.all_namespaces).await?;
    let printer = Printer { format: args.output, is_one: target.name.is_some() };
    if objects.is_empty() && printer.is_table() {
        let place = if args.all_namespaces { "" } else { "; -n and -A look in other namespaces" };
        eprintln!("Found no {}{place}.", target.kind);
        return Ok(());
    }
    let mut loader = Loader::new(session, args.tree_options()).with_concurrency(args.concurrency);
    let roots = loader.insert(objects);
    if args.watch {
        return watch(TreeWatcher::new(loader, roots), printer).await;
    }
    output::show(&printer.print(&loader.load(&roots).await, printer.look()))
}

async fn watch(mut watcher: TreeWatcher, printer: Printer) -> Result<()> {
    // Frames are compared as of one moment, so that growing older is no change.
    let fixed_look = printer.look();
    let mut shown = String::new();
    loop {
        let trees = watcher.next().await;
        let frame = printer.print(&trees, fixed_look);
        if frame != shown && output::try_print(&printer.frame(&trees))?.is_break() {
            return Ok(());
        }
        if trees.iter().all(|tree| matches!(tree.root().found, Found::Missing | Found::Unserved)) {
            return Ok(());
        }
        shown = frame;
    }
}

impl Args {
    fn tree_options(&self) -> TreeOptions {
        TreeOptions {
            connection_secrets: self.show_connection_secrets,
            dependencies: self.show_package_dependencies,
            revisions: self.show_package_revisions,
            runtime_configs: self.show_package_runtime_configs,
        }
    }
}

#[derive(Clone, Copy)]
struct Printer {
    format: Format,
    /// Whether a name was given. Without one, a document is a list however many it holds.
    is_one: bool,
}

impl Printer {
    fn is_table(self) -> bool {
        matches!(self.format, Format::Default | Format::Wide)
    }

    fn look(self) -> Look {
        output::look(self.format == Format::Wide)
    }

    fn print(self, trees: &[Tree], look: Look) -> String {
        let document = || match trees {
            [tree] if self.is_one => print::tree_document(tree),
            _ => print::trees_document(trees),
        };
        match self.format {
            Format::Default | Format::Wide => print::table(trees, look),
            Format::Json => Syntax::Json.write(&document()),
            Format::Yaml => Syntax::Yaml.write(&document()),
            Format::Dot => print::dot(trees),
        }
    }

    /// One of the frames that `--watch` prints.
    fn frame(self, trees: &[Tree]) -> String {
        let text = self.print(trees, self.look());
        match self.format {
            Format::Default | Format::Wide => output::in_place(&text),
            Format::Yaml => format!("---\n{text}"),
            Format::Json | Format::Dot => text,
        }
    }
}
