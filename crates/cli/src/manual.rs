//! Holds the manual against the program: its commands, flags, reasons and links.

use std::fs;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};

use crate::Cli;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn pages() -> Vec<(PathBuf, String)> {
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let root = Path::new(ROOT);
    let folders = [root.to_owned(), root.join("docs")].into_iter().chain(inside(root.join("examples")));
    let pages = folders.flat_map(inside).filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn with_subcommands(command: &Command) -> Vec<&Command> {
    [command].into_iter().chain(command.get_subcommands().flat_map(with_subcommands)).collect()
}

/// What is wrong with each `plumb` in a line of shell. A value is not judged, since it may be a placeholder.
fn complaints(line: &str) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_default();
    let commands = words.split(|word| word == "|" || word == "&&" || word.starts_with('>'));
    let own = commands.filter(|command| command.first().is_some_and(|program| program == "plumb"));
    let errors = own.filter_map(|command| Cli::command().try_get_matches_from(command).err());
    let is_real = |error: &clap::Error| error.use_stderr() && error.kind() != ErrorKind::ValueValidation;
    errors.filter(is_real).map(|error| format!("{line}\n{error}")).collect()
}

#[test]
fn every_command_in_the_manual_and_in_the_help_parses() {
    let mut lines = Vec::new();
    for (_, text) in pages() {
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().replace("\\\n", ""));
        blocks.for_each(|block| lines.extend(block.lines().map(str::to_owned)));
    }
    for command in with_subcommands(&Cli::command()) {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        // A remark follows after two spaces.
        lines.extend(examples.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split("  ").next()?.to_owned())));
    }
    assert!(lines.iter().filter(|line| line.starts_with("plumb ")).count() > 60);
    let wrong = Vec::from_iter(lines.iter().flat_map(|line| complaints(line)));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(complaints("true | plumb why --no-such-flag").len(), 1);
}

#[test]
fn every_flag_in_the_help_is_in_the_manual() {
    let (manual, cli) = (pages().into_iter().map(|(_, text)| text).collect::<String>(), Cli::command());
    let words = Vec::from_iter(manual.split(|c: char| !c.is_alphanumeric() && c != '-'));
    let shown = with_subcommands(&cli).into_iter().flat_map(Command::get_arguments).filter(|it| !it.is_hide_set());
    let mut missing = Vec::from_iter(shown.filter_map(|flag| Some(format!("--{}", flag.get_long()?))));
    missing.retain(|flag| !words.contains(&flag.as_str()));
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_flag_in_the_reference_exists() {
    let (page, cli) = (fs::read_to_string(format!("{ROOT}/docs/reference.md")).unwrap(), Cli::command());
    let run = cli.find_subcommand("run").unwrap();
    let listed = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("| `--")?.split('`').next()));
    assert!(listed.len() > 20);
    for flag in listed {
        assert!(run.get_arguments().any(|it| it.get_long() == Some(flag)), "--{flag}");
    }
}

#[test]
fn every_reason_of_the_contract_is_listed() {
    let source = fs::read_to_string(format!("{ROOT}/crates/status/src/reasons.rs")).unwrap();
    let page = fs::read_to_string(format!("{ROOT}/docs/status.md")).unwrap();
    let mut reasons =
        Vec::from_iter(source.lines().filter_map(|line| line.split_once("&str = \"")?.1.strip_suffix("\";")));
    assert!(reasons.contains(&plumb_status::reasons::CATCHING_UP));
    reasons.retain(|reason| !page.contains(&format!("`{reason}`")));
    assert_eq!(reasons, [""; 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, wanted) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let page = fs::read_to_string(&file).unwrap_or_default();
            let mut headings =
                page.lines().filter(|line| line.starts_with('#')).map(|it| anchor(it.trim_start_matches('#')));
            if !file.exists() || !wanted.is_empty() && !headings.any(|heading| heading == wanted) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
