//! Saves the results after each scenario, so that a run that is cut short loses none.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::plot;
use crate::scenarios::GROWTH;
use crate::table::Table;

const PLOT: &str = "growth.svg";
const SECTION_END: &str = "<!-- /bench -->";

pub(crate) struct Report {
    folder: PathBuf,
    page: Option<PathBuf>,
    results: Value,
}

impl Report {
    pub(crate) fn new(folder: PathBuf, page: Option<PathBuf>, scale: f64) -> Self {
        fs::create_dir_all(&folder).unwrap_or_else(|error| panic!("cannot create {}: {error}", folder.display()));
        let report = Self { folder, page, results: json!({"machine": machine(), "scale": scale, "scenarios": {}}) };
        report.publish("machine", &format!("Measured on {}.\n", machine()));
        report
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn add(&mut self, scenario: &str, table: &Table) {
        self.results["scenarios"][scenario] = table.to_json();
        write(&self.folder.join("results.json"), &format!("{:#}\n", self.results));
        let mut section = table.to_string();
        if scenario == GROWTH {
            let picture = plot::growth(table);
            write(&self.folder.join(PLOT), &picture);
            if let Some(page) = &self.page {
                write(&page.with_file_name(PLOT), &picture);
            }
            section = format!("![Time, CPU, memory and reaction time as the fleet grows]({PLOT})\n\n{section}");
        }
        self.publish(scenario, &section);
    }

    fn publish(&self, section: &str, content: &str) {
        let Some(page) = &self.page else { return };
        let text = fs::read_to_string(page).unwrap_or_else(|error| panic!("cannot read {}: {error}", page.display()));
        let missing = || panic!("{} has no section between {} and {SECTION_END}", page.display(), start_of(section));
        write(page, &with_section(&text, section, content).unwrap_or_else(missing));
    }
}

fn write(file: &Path, content: &str) {
    fs::write(file, content).unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
}

fn start_of(section: &str) -> String {
    format!("<!-- bench: {section} -->")
}

fn with_section(page: &str, section: &str, content: &str) -> Option<String> {
    let start = start_of(section);
    let (before, rest) = page.split_once(&start)?;
    let (_, after) = rest.split_once(SECTION_END)?;
    Some(format!("{before}{start}\n\n{content}\n{SECTION_END}{after}"))
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").expect("the benchmark needs Linux's /proc");
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().unwrap();
    format!("{cores} cores ({})", model.map_or(std::env::consts::ARCH, |(_, model)| model))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenarios::SCENARIOS;

    #[test]
    fn publishing_replaces_one_section_and_nothing_else() {
        let page = "a\n<!-- bench: x -->\nold\n<!-- /bench -->\nb\n<!-- bench: y -->\nkept\n<!-- /bench -->\n";
        assert_eq!(with_section(page, "x", "new\n"), Some(page.replace("old", "\nnew\n")));
        assert_eq!(with_section(page, "z", "new\n"), None);
    }

    #[test]
    fn the_manual_has_a_section_for_every_scenario() {
        let page = include_str!("../../../docs/performance.md");
        for section in SCENARIOS.map(|(name, _)| name).into_iter().chain(["machine"]) {
            assert!(with_section(page, section, "").is_some(), "{section}");
        }
    }
}
