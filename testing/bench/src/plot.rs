//! Draws how cost grows with the fleet, as SVG.

use crate::scenarios::COMPOSITES;
use crate::table::{CPU, MEDIAN, PEAK, SECONDS, Table, rounded};

const PANELS: [(&str, &str); 4] = [
    (SECONDS, "Time to create, s"),
    (CPU, "CPU of plumb, s"),
    (PEAK, "Peak memory, MiB"),
    (MEDIAN, "Median reaction, ms"),
];
const PANEL_WIDTH: f64 = 220.0;
const PANEL_HEIGHT: f64 = 210.0;
/// The width and height of the area inside a panel that holds the data.
const AREA: (f64, f64) = (155.0, 130.0);
const MARGIN_LEFT: f64 = 45.0;
const MARGIN_TOP: f64 = 35.0;
const STYLE: &str = "text{font:11px sans-serif;fill:#444}.title{font-weight:bold;font-size:12px}\
    line{stroke:#ddd}polyline{fill:none;stroke:#2563eb;stroke-width:2}circle{fill:#2563eb}";

pub(crate) fn growth(table: &Table) -> String {
    let sizes = table.column(COMPOSITES);
    let mut panels = String::new();
    for (index, (column, title)) in PANELS.iter().enumerate() {
        let left = PANEL_WIDTH * index as f64 + MARGIN_LEFT;
        let content = panel(title, &sizes, &table.column(column));
        panels += &format!("<g transform='translate({left} {MARGIN_TOP})'>\n{content}</g>\n");
    }
    let width = PANEL_WIDTH * PANELS.len() as f64;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {PANEL_HEIGHT}' width='{width}'>\n\
         <style>{STYLE}</style>\n<rect width='100%' height='100%' fill='#fff'/>\n{panels}</svg>\n"
    )
}

/// Both axes start at zero, so that linear growth looks linear.
fn panel(title: &str, sizes: &[f64], figures: &[f64]) -> String {
    let (width, height) = AREA;
    let points = || sizes.iter().zip(figures);
    let right = ceiling(points().map(|(size, _)| *size));
    let top = ceiling(points().map(|(_, figure)| *figure));
    let mut svg = format!("<text class='title' y='-14'>{title}</text>\n");
    for share in [0.0, 0.5, 1.0] {
        let x = width * share;
        let y = height * (1.0 - share);
        svg += &format!("<line x2='{width}' y1='{y}' y2='{y}'/>\n");
        svg += &format!("<text x='-6' y='{}' text-anchor='end'>{}</text>\n", y + 4.0, rounded(top * share));
        svg += &format!("<text x='{x}' y='{}' text-anchor='middle'>{}</text>\n", height + 16.0, rounded(right * share));
    }
    svg += &format!("<text x='{}' y='{}' text-anchor='middle'>composites</text>\n", width / 2.0, height + 32.0);
    let mut line = Vec::new();
    for (size, figure) in points() {
        let x = width * size / right;
        let y = height * (1.0 - figure / top);
        svg += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='2.5'/>\n");
        line.push(format!("{x:.1},{y:.1}"));
    }
    svg + &format!("<polyline points='{}'/>\n", line.join(" "))
}

/// The end of an axis: a round number that no figure exceeds.
fn ceiling(figures: impl Iterator<Item = f64>) -> f64 {
    let most = figures.fold(0.1, f64::max);
    let unit = 10_f64.powf(most.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].map(|digit| digit * unit).into_iter().find(|end| *end >= most).unwrap_or(10.0 * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_lie_in_proportion_on_axes_that_end_at_round_numbers() {
        let svg = panel("Time", &[1000.0, 2000.0], &[40.0, 75.0]);
        assert!(svg.contains("<polyline points='77.5,65.0 155.0,8.1'/>"), "{svg}");
        assert!(svg.contains(">80<") && svg.contains(">2,000<"), "{svg}");
    }
}
