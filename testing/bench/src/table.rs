//! The figures of one scenario.

use std::fmt;
use std::time::Duration;

use serde_json::{Map, Value};

pub(crate) const SECONDS: &str = "Seconds";
pub(crate) const WRITES: &str = "Writes";
pub(crate) const CPU: &str = "CPU seconds";
pub(crate) const PEAK: &str = "Peak MiB";
pub(crate) const MEDIAN: &str = "Median ms";
pub(crate) const P95: &str = "95th percentile ms";

const LONGEST: &str = "Longest ms";

/// Figures, each under the name of its column.
pub(crate) type Cells = Vec<(&'static str, f64)>;

/// Labelled rows, which need not fill every column. It is displayed as Markdown.
#[derive(Default)]
pub(crate) struct Table {
    rows: Vec<(String, Cells)>,
}

impl Table {
    pub(crate) fn add(&mut self, label: impl Into<String>, cells: impl Into<Cells>) {
        let (label, cells) = (label.into(), cells.into());
        eprintln!("{label}: {}", Vec::from_iter(cells.iter().map(|(name, it)| format!("{name} {it:.2}"))).join(", "));
        self.rows.push((label, cells));
    }

    pub(crate) fn column(&self, name: &str) -> Vec<f64> {
        self.rows.iter().filter_map(|(_, cells)| cell(cells, name)).collect()
    }

    pub(crate) fn to_json(&self) -> Value {
        let row = |(label, cells): &(String, Cells)| {
            let figures = cells.iter().map(|(name, figure)| ((*name).to_owned(), Value::from(*figure)));
            Value::Object(figures.chain([("Case".to_owned(), label.as_str().into())]).collect::<Map<_, _>>())
        };
        self.rows.iter().map(row).collect()
    }

    fn columns(&self) -> Vec<&'static str> {
        let mut columns = Vec::new();
        for (name, _) in self.rows.iter().flat_map(|(_, cells)| cells) {
            if !columns.contains(name) {
                columns.push(*name);
            }
        }
        columns
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.columns();
        writeln!(f, "| | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()))?;
        for (label, cells) in &self.rows {
            let figures = columns.iter().map(|name| cell(cells, name).map(rounded).unwrap_or_default());
            writeln!(f, "| {label} | {} |", Vec::from_iter(figures).join(" | "))?;
        }
        Ok(())
    }
}

fn cell(cells: &Cells, name: &str) -> Option<f64> {
    cells.iter().find(|(column, _)| *column == name).map(|(_, figure)| *figure)
}

/// No more digits than two runs could agree on.
pub(crate) fn rounded(figure: f64) -> String {
    match figure {
        _ if figure >= 1000.0 => grouped(figure.round() as usize),
        _ if figure >= 100.0 || figure.fract() == 0.0 => format!("{figure:.0}"),
        _ if figure >= 10.0 => format!("{figure:.1}"),
        _ => format!("{figure:.2}"),
    }
}

pub(crate) fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// The median, the 95th percentile and the longest of some waits.
pub(crate) fn spread(waits: impl IntoIterator<Item = Duration>) -> Cells {
    let mut waits = Vec::from_iter(waits);
    waits.sort();
    let percentile = |rank: usize| waits[(waits.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    vec![(MEDIAN, percentile(50)), (P95, percentile(95)), (LONGEST, percentile(100))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_share_columns_and_leave_gaps() {
        let mut table = Table::default();
        table.add("a", [(SECONDS, 1.234), (WRITES, 12_045.0)]);
        table.add("b", [(WRITES, 0.0)]);
        assert_eq!(table.to_string(), "| | Seconds | Writes |\n|---|--:|--:|\n| a | 1.23 | 12,045 |\n| b |  | 0 |\n");
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        assert_eq!(
            spread((1..=20).rev().map(Duration::from_secs)),
            [(MEDIAN, 10_000.0), (P95, 19_000.0), (LONGEST, 20_000.0)]
        );
        assert_eq!(spread([Duration::from_secs(1)]), [(MEDIAN, 1000.0), (P95, 1000.0), (LONGEST, 1000.0)]);
    }
}
