//! `plumb completions`: the script that lets a shell complete commands and flags.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

const EXAMPLES: &str = r#"Examples:
  source <(plumb completions bash)             In ~/.bashrc
  plumb completions zsh > "${fpath[1]}/_plumb"
  plumb completions fish > ~/.config/fish/completions/plumb.fish"#;

/// The arguments of `plumb completions`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

/// Prints the script.
pub(crate) fn run(args: &Args) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "plumb", &mut script);
    output::show(&String::from_utf8_lossy(&script))
}
