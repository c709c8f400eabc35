//! Outcomes in the XML format that CI systems show.

use plumb_api::wording::printable_lines;

use super::Outcome;

/// One suite for each file.
pub fn junit(outcomes: &[Outcome]) -> String {
    let suite = |outcomes: &[Outcome]| {
        let name = escaped(&outcomes[0].file);
        let cases: String = outcomes.iter().map(case).collect();
        format!("  <testsuite name=\"{name}\" {}>\n{cases}  </testsuite>\n", totals(outcomes))
    };
    let suites: String = outcomes.chunk_by(|a, b| a.file == b.file).map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n{suites}</testsuites>\n", totals(outcomes))
}

fn totals(outcomes: &[Outcome]) -> String {
    let failures = outcomes.iter().filter(|outcome| !outcome.passed()).count();
    let seconds: f64 = outcomes.iter().map(|outcome| outcome.duration.as_secs_f64()).sum();
    format!("tests=\"{}\" failures=\"{failures}\" time=\"{seconds:.3}\"", outcomes.len())
}

fn case(outcome: &Outcome) -> String {
    let name = escaped(&outcome.name);
    let file = escaped(&outcome.file);
    let seconds = outcome.duration.as_secs_f64();
    let start = format!("    <testcase name=\"{name}\" classname=\"{file}\" file=\"{file}\" time=\"{seconds:.3}\"");
    let Some(first) = outcome.failures.first() else { return start + "/>\n" };
    let text = Vec::from_iter(outcome.failures.iter().map(ToString::to_string)).join("\n\n");
    let message = escaped(&first.message);
    let text = escaped(&text);
    format!("{start}>\n      <failure message=\"{message}\">{text}</failure>\n    </testcase>\n")
}

/// XML has no way to write most control characters, nor the last two of the basic plane.
fn escaped(text: &str) -> String {
    let text = printable_lines(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
