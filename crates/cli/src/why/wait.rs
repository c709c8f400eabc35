//! `plumb why --wait`. Progress goes to standard error, so that the explanation can be a document.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use plumb_inspect::{Diagnosis, Found, Loader, Tree, TreeWatcher, is_stalled, print};
use plumb_object::ObjectRef;
use plumb_terminal::display_name;
use tokio::time::timeout;

/// The last that was seen of the root's tree, and whether it became Ready. It looks once however short the limit.
pub(super) async fn until_ready(loader: Loader, roots: Vec<ObjectRef>, limit: Duration) -> (Vec<Tree>, Result<()>) {
    let session = loader.session().clone();
    let mut progress = Progress::start();
    let mut watcher = TreeWatcher::new(loader, roots);
    let mut trees = watcher.next().await;
    loop {
        if let Some(tree) = trees.first() {
            if let Some(verdict) = verdict(tree) {
                return (trees, verdict);
            }
            progress.show(print::progress(tree, &Diagnosis::of(&trees, &session)));
        }
        match timeout(limit.saturating_sub(progress.started.elapsed()), watcher.next()).await {
            Ok(newer) => trees = newer,
            Err(_) => return (trees, Err(anyhow!("not Ready within {limit:?}"))),
        }
    }
}

/// How the wait ends, or `None` while waiting may still help. A read that fails is tried again.
fn verdict(tree: &Tree) -> Option<Result<()>> {
    let root = tree.root();
    match root.found {
        _ if root.state.is_settled => Some(Ok(())),
        Found::Missing => Some(Err(anyhow!("{} was deleted", display_name(&root.reference)))),
        _ => is_stalled(tree)
            .then(|| Err(anyhow!("{} is stalled, so waiting would not help", display_name(&root.reference)))),
    }
}

/// A line that a terminal updates in place. Elsewhere each change is a new line.
struct Progress {
    started: Instant,
    spinner: ProgressBar,
    shown: String,
}

impl Progress {
    fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(120));
        Self { started: Instant::now(), spinner: spinner.with_finish(ProgressFinish::AndClear), shown: String::new() }
    }

    fn show(&mut self, line: String) {
        if self.spinner.is_hidden() && line != self.shown {
            // The verdict matters even if nobody reads.
            drop(writeln!(std::io::stderr(), "{:>4}s  {line}", self.started.elapsed().as_secs()));
        }
        self.spinner.set_message(line.clone());
        self.shown = line;
    }
}
