//! The tree as a table, with the columns of `crossplane beta trace`.

use anstyle::Style;
use plumb_api::wording::printable;
use plumb_object::json::text;
use plumb_status::ConditionStatus;
use plumb_terminal::{Look, abridged, age, display_name};
use unicode_width::UnicodeWidthStr;

use super::{BOLD, DIM, ODD, marks, style_of};
use crate::tree::is_package;
use crate::{Health, Node, Tree};

const GAP: usize = 3;
/// How long a status may be where the width is unknown, and how short it may be made to fit.
const STATUS_WIDTH: usize = 96;
const MIN_STATUS_WIDTH: usize = 48;

struct Row<'a> {
    /// The branches that lead to the name.
    indent: String,
    cells: Vec<(Style, String)>,
    node: Option<&'a Node>,
}

/// One table for all the trees, and a line below it for each contradiction.
pub fn table(trees: &[Tree], look: Look) -> String {
    let of_packages = trees.first().is_some_and(|tree| is_package(&tree.root().reference.r#type));
    let titles: &[&str] = if of_packages {
        &["NAME", "PACKAGE", "VERSION", "INSTALLED", "HEALTHY", "STATE"]
    } else {
        &["NAME", "RESOURCE", "SYNCED", "READY"]
    };
    let mut rows = vec![Row {
        indent: String::new(),
        cells: titles.iter().map(|title| (BOLD, (*title).to_owned())).collect(),
        node: None,
    }];
    for (indent, node) in trees.iter().flat_map(outline) {
        rows.push(Row { indent, cells: if of_packages { package_cells(node) } else { cells(node) }, node: Some(node) });
    }
    if !look.wide {
        // The second column, RESOURCE or PACKAGE, is shown only with `-o wide`.
        for row in &mut rows {
            row.cells.remove(1);
        }
    }
    let columns = titles.len() - usize::from(!look.wide);
    let widths: Vec<usize> =
        (0..columns).map(|column| rows.iter().map(|row| row.width(column)).max().unwrap_or(0) + GAP).collect();
    let lines = rows.iter().map(|row| row.line(&widths, look));
    lines.chain(contradictions(trees, look)).map(|line| line + "\n").collect()
}

impl Row<'_> {
    fn width(&self, column: usize) -> usize {
        printable(&self.cells[column].1).width() + if column == 0 { self.indent.width() } else { 0 }
    }

    fn line(&self, widths: &[usize], look: Look) -> String {
        let mut line = look.paint(DIM, &self.indent);
        for (column, ((style, cell), width)) in self.cells.iter().zip(widths).enumerate() {
            line += &look.paint(*style, cell);
            line += &" ".repeat(width - self.width(column));
        }
        let room = look.width.map_or(STATUS_WIDTH, |width| width.saturating_sub(widths.iter().sum()));
        line + &self.node.map_or_else(|| look.paint(BOLD, "STATUS"), |node| status(node, room, look))
    }
}

/// Depth first, each node with the branches that lead to it.
fn outline(tree: &Tree) -> Vec<(String, &Node)> {
    let mut rows = Vec::new();
    let mut stack = vec![(String::new(), "", "", tree.root())];
    while let Some((trunk, branch, continuation, node)) = stack.pop() {
        for (from_end, child) in node.children.iter().rev().enumerate() {
            let (branch, below) = if from_end == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            stack.push((format!("{trunk}{continuation}"), branch, below, &tree.nodes()[*child]));
        }
        rows.push((trunk + branch, node));
    }
    rows
}

fn cells(node: &Node) -> Vec<(Style, String)> {
    let plain = |text: String| (Style::new(), text);
    let key = node.key().unwrap_or_default().to_owned();
    vec![plain(display_name(&node.reference)), plain(key), truth(node.state.synced), truth(node.state.ready)]
}

fn package_cells(node: &Node) -> Vec<(Style, String)> {
    let field = |name: &str| node.object().map_or("", |object| text(&object["spec"][name]));
    let image = if field("package").is_empty() { field("image") } else { field("package") };
    let split = image.split_once('@').or_else(|| image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')));
    let wanted = node
        .requirement
        .as_ref()
        .map(|requirement| (&*requirement.package, &*requirement.constraints))
        .filter(|_| image.is_empty());
    let (repository, version) = split.or(wanted).unwrap_or((image, ""));
    let plain = |text: &str| (Style::new(), if text.is_empty() { "-" } else { text }.to_owned());
    let installed = truth(node.state.synced);
    let healthy = truth(node.state.ready);
    vec![
        plain(&display_name(&node.reference)),
        plain(repository),
        plain(version),
        installed,
        healthy,
        plain(field("desiredState")),
    ]
}

fn truth(truth: Option<ConditionStatus>) -> (Style, String) {
    let health = match truth {
        Some(ConditionStatus::True) => Health::Ready,
        Some(ConditionStatus::False) => Health::Failing,
        Some(ConditionStatus::Unknown) => Health::Pending,
        None => return (DIM, "-".to_owned()),
    };
    (style_of(health), format!("{:?}", truth.unwrap_or_default()))
}

fn status(node: &Node, room: usize, look: Look) -> String {
    let marks: String = marks(node).iter().map(|mark| format!(" [{mark}]")).collect();
    let room = if look.wide { usize::MAX } else { room.saturating_sub(marks.width()).max(MIN_STATUS_WIDTH) };
    let mut state = node.state.clone();
    state.message =
        abridged(&printable(&state.message), room.saturating_sub(state.reason.len() + 2).max(MIN_STATUS_WIDTH / 2));
    let style = if state.health == Health::Ready { Style::new() } else { style_of(state.health) };
    look.paint(style, &state.summary()) + &look.paint(ODD, &marks)
}

fn contradictions(trees: &[Tree], look: Look) -> Vec<String> {
    let line = |node: &Node| {
        let contradiction = node.contradiction.as_ref()?;
        let since = contradiction.since.map(|since| format!(", for {} (since {since})", age(since, look.now)));
        let sentence =
            format!("{} {}{}.", display_name(&node.reference), contradiction.message, since.unwrap_or_default());
        Some(format!("{} {}", look.paint(ODD, "Contradiction:"), printable(&sentence)))
    };
    let mut lines: Vec<String> = trees.iter().flat_map(Tree::nodes).filter_map(line).collect();
    if !lines.is_empty() {
        lines.insert(0, String::new());
    }
    lines
}
