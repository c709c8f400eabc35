//! A plan for a terminal, a pull request or a program. Whatever came from the cluster stays text in each.

use std::collections::HashSet;

use anstyle::{AnsiColor, Style};
use plumb_api::wording::{count, printable};
use plumb_object::ObjectRef;
use plumb_object::diff::Change;
use plumb_terminal::{Look, Syntax, display_name};
use serde_json::{Value, json};

use crate::effect::{Action, Effect};
use crate::group::{Group, Preview};

/// How many members and fields of a group are shown before the rest is counted. All that is deleted is always named.
const MEMBERS: usize = 3;
const FIELDS: usize = 30;
const ACTIONS: [Action; 10] = {
    use Action::{Create, Delete, Fail, Hold, Move, Refuse, Release, Skip, Update, Warn};
    [Create, Update, Move, Delete, Hold, Release, Refuse, Fail, Warn, Skip]
};

/// For a terminal. What matters most comes last, where it stays on the screen.
pub fn text(preview: &Preview, look: Look) -> String {
    let paint =
        |style: Style, line: &str| if look.colour { format!("{style}{line}{style:#}\n") } else { format!("{line}\n") };
    let mut groups: Vec<&Group> = preview.groups.iter().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.first.action));
    let mut text = String::new();
    for group in groups {
        let (_, _, style) = wording(group.first.action);
        text += &paint(style, &heading(group));
        text.extend(body(group, look.wide).iter().map(|line| format!("    {line}\n")));
        text.push('\n');
    }
    text + &paint(Style::new().bold(), &summary(preview))
}

/// For a pull request. What matters most comes first, and all of the cluster's text is inside one fence.
pub fn markdown(preview: &Preview) -> String {
    let mut text = format!("**{}**\n", summary(preview));
    let (deleted, held) = (preview.count(Action::Delete), preview.count(Action::Hold));
    if deleted > 0 {
        text += &format!("\n> [!CAUTION]\n> This deletes {}.\n", count(deleted, "resource"));
    }
    if held > 0 {
        text += &format!("\n> [!WARNING]\n> This leaves {} held until someone decides.\n", count(held, "resource"));
    }
    let block = |group: &Group| {
        let lines = body(group, false).into_iter().map(|line| format!("    {line}\n"));
        format!("{}\n{}", heading(group), String::from_iter(lines))
    };
    let blocks = preview.groups.iter().map(block).collect::<Vec<_>>().join("\n");
    if !blocks.is_empty() {
        let longest = blocks.split(|character| character != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest.max(2) + 1);
        text += &format!("\n{fence}diff\n{blocks}{fence}\n");
    }
    text
}

/// For a program. Nothing is left out.
pub fn json(preview: &Preview) -> String {
    let name = |action| json!(action).as_str().unwrap_or_default().to_owned();
    let summary = Value::from_iter(ACTIONS.map(|action| (name(action), preview.count(action))));
    let groups = Value::from_iter(preview.groups.iter().map(group_json));
    Syntax::Json.write(&json!({"planned": preview.planned, "summary": summary, "groups": groups}))
}

/// The group has the changes and the key that all its members share, and each member has the rest of its own.
fn group_json(group: &Group) -> Value {
    let common = group.common_changes();
    let key = group.key();
    let mut members = Vec::new();
    for effect in group.members() {
        let mut member = json!({"resource": effect.resource});
        if let Some(composite) = &effect.composite {
            member["composite"] = json!(composite);
        }
        if key.is_none() && effect.key.is_some() {
            member["key"] = json!(effect.key);
        }
        if common.contains(&false) {
            member["changes"] = own_changes(effect, &common).map(change_json).collect();
        }
        members.push(member);
    }
    let Effect { action, changes, notes, moved_from, .. } = &group.first;
    let shared = changes.iter().zip(&common).filter(|(_, is_common)| **is_common);
    let changes: Value = shared.map(|(change, _)| change_json(change)).collect();
    let mut json = json!({"action": action, "key": key, "changes": changes, "notes": notes, "members": members});
    if let Some(old_key) = moved_from {
        json["movedFrom"] = json!(old_key);
    }
    json
}

fn change_json(change: &Change) -> Value {
    let mut json = json!({"path": change.path.to_string()});
    if let Some(before) = &change.before {
        json["before"] = before.clone();
    }
    if let Some(after) = &change.after {
        json["after"] = after.clone();
    }
    json
}

/// The changes in which a member differs from others in its group. `common` is from [`Group::common_changes`].
fn own_changes<'a>(member: &'a Effect, common: &'a [bool]) -> impl Iterator<Item = &'a Change> {
    member.changes.iter().zip(common).filter(|(_, is_common)| !**is_common).map(|(change, _)| change)
}

/// How a heading begins, how the summary counts it, and its colour.
fn wording(action: Action) -> (&'static str, &'static str, Style) {
    let loud = AnsiColor::Red.on_default().bold();
    match action {
        Action::Delete => ("- DELETE", "to DELETE", loud),
        Action::Hold => ("! HOLD", "no longer wanted but HELD", loud),
        Action::Release => ("! release", "to release", AnsiColor::Cyan.on_default()),
        Action::Refuse => ("! REFUSED", "refused", loud),
        Action::Fail => ("! FAILED", "failed", loud),
        Action::Warn => ("! warning", "with a warning", AnsiColor::Magenta.on_default()),
        Action::Move => ("~ move", "to move", AnsiColor::Cyan.on_default()),
        Action::Create => ("+ create", "to create", AnsiColor::Green.on_default()),
        Action::Update => ("~ update", "to update", AnsiColor::Yellow.on_default()),
        Action::Skip => ("# skip", "skipped", Style::new().dimmed()),
    }
}

fn summary(preview: &Preview) -> String {
    let counts = ACTIONS.iter().map(|action| (preview.count(*action), wording(*action).1));
    let counts: Vec<String> = counts.filter(|(n, _)| *n > 0).map(|(n, words)| format!("{n} {words}")).collect();
    let scope = format!("{} planned, {} affected.", count(preview.planned, "composite"), preview.affected());
    if counts.is_empty() { format!("No changes. {scope}") } else { format!("Plan: {}. {scope}", counts.join(", ")) }
}

fn heading(group: &Group) -> String {
    let Effect { action, resource, composite, moved_from, .. } = &group.first;
    let (verb, ..) = wording(*action);
    let kind = &resource.r#type.kind;
    let key = match (moved_from, group.key()) {
        (Some(old), Some(new)) => Some(format!("{old} -> {new}")),
        (_, key) => key.map(str::to_owned),
    };
    let composites: HashSet<_> = group.members().map(|member| &member.composite).collect();
    let object = match (composite, key, group.len()) {
        (Some(composite), Some(key), 1) => format!("{key}: {kind} {}, of {}", name(resource), display_name(composite)),
        (Some(composite), Some(key), n) => format!("{key}: {kind}, of {n} × {}", composite.r#type.kind),
        (_, _, 1) => format!("{kind} {}", name(resource)),
        (Some(composite), None, n) if composites.len() == 1 => format!("{n} × {kind}, of {}", display_name(composite)),
        (Some(composite), None, n) => format!("{n} × {kind}, of {} × {}", composites.len(), composite.r#type.kind),
        (None, _, n) => format!("{n} × {kind}"),
    };
    printable(&format!("{verb} {object}"))
}

fn body(group: &Group, wide: bool) -> Vec<String> {
    let common = group.common_changes();
    let mut lines = Vec::new();
    if group.len() > 1 {
        let shows_keys = group.key().is_none();
        for member in group.members() {
            lines.push(member_line(member, shows_keys));
            if wide {
                lines.extend(own_changes(member, &common).map(|change| format!("    {change}")));
            }
        }
        if !wide && group.first.action > Action::Release {
            abridge(&mut lines, MEMBERS);
        }
    }
    lines.extend(group.first.notes.iter().cloned());
    lines.extend(change_lines(group, &common, wide));
    lines.iter().map(|line| printable(line)).collect()
}

fn member_line(member: &Effect, shows_key: bool) -> String {
    let mut line = name(&member.resource);
    if shows_key && let Some(key) = &member.key {
        line = format!("{key}: {line}");
    }
    if let Some(composite) = &member.composite {
        line += &format!(", of {}", display_name(composite));
    }
    line
}

fn change_lines(group: &Group, common: &[bool], wide: bool) -> Vec<String> {
    let changes = &group.first.changes;
    // The reader has the file itself, and one item put into a list shifts all the others.
    if changes.len() > FIELDS && group.first.key.is_none() && !wide {
        return vec![count(changes.len(), "field")];
    }
    let mut lines = Vec::new();
    for (index, (change, is_common)) in changes.iter().zip(common).enumerate() {
        // Other effects than creations share a group only if their changes read alike, as an edit of one line does.
        let reads_alike = !wide && group.first.action != Action::Create;
        if *is_common || reads_alike {
            lines.extend(change.to_string().split('\n').map(str::to_owned));
        } else if !wide {
            lines.push(format!("+ {}: varies: {}", change.path, distinct_values(group, index).join(", ")));
        }
    }
    if !wide {
        abridge(&mut lines, FIELDS);
    }
    lines
}

/// The first few of the values that a group of creations has in one field.
fn distinct_values(group: &Group, index: usize) -> Vec<String> {
    let all = group.members().filter_map(|member| member.changes.get(index)?.after.as_ref());
    let mut seen = HashSet::new();
    let mut values = Vec::new();
    for value in all.map(Value::to_string) {
        if seen.insert(value.clone()) {
            values.push(value);
        }
    }
    abridge(&mut values, MEMBERS);
    values
}

/// Replaces the lines past a limit by their count.
fn abridge(lines: &mut Vec<String>, limit: usize) {
    // Counting one line would take as much room as showing it.
    if lines.len() > limit + 1 {
        let rest = lines.len() - limit;
        lines.truncate(limit);
        lines.push(format!("and {rest} more"));
    }
}

fn name(reference: &ObjectRef) -> String {
    match &reference.namespace {
        Some(namespace) => format!("{namespace}/{}", reference.name),
        None => reference.name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use plumb_object::redact::Redactor;

    fn reference(kind: &str, name: &str) -> ObjectRef {
        ObjectRef::to(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "n"}}))
    }

    fn fleet(action: Action, note: &str) -> Preview {
        let effect = |n| {
            let mut effect = Effect::new(action, &reference("Disk", &format!("disk-{n}"))).noting(note);
            effect.composite = Some(reference("App", &format!("app-{n}")));
            Effect { key: Some("data".into()), ..effect }
        };
        Preview::of((0..6).map(effect).collect(), 7, &Redactor::for_plan())
    }

    fn plain(preview: &Preview) -> String {
        text(preview, Look { colour: false, width: None, wide: false, now: jiff::Timestamp::UNIX_EPOCH })
    }

    #[test]
    fn like_effects_are_one_group_and_only_deletions_are_all_named() {
        let updates = plain(&fleet(Action::Update, "why"));
        assert!(updates.starts_with("~ update data: Disk, of 6 × App\n    n/disk-0, of App/app-0 (n)\n"), "{updates}");
        assert!(updates.ends_with("    and 3 more\n    why\n\nPlan: 6 to update. 7 composites planned, 6 affected.\n"));
        assert!(plain(&fleet(Action::Delete, "why")).contains("n/disk-5, of App/app-5 (n)"));
    }

    #[test]
    fn different_texts_that_lose_the_same_line_show_that_line() {
        let update = |name: &str| {
            let (before, after) = (json!({"text": format!("{name}\nlost\n")}), json!({"text": format!("{name}\n")}));
            let changes = plumb_object::diff::between(Some(&before), Some(&after));
            Effect { changes, ..Effect::new(Action::Update, &reference("Disk", name)) }
        };
        let shown = plain(&Preview::of(vec![update("a"), update("b")], 2, &Redactor::for_plan()));
        assert!(shown.contains("2 × Disk") && shown.contains("-   2 | lost") && !shown.contains("varies"), "{shown}");
    }

    #[test]
    fn hostile_text_stays_text() {
        let preview = fleet(Action::Refuse, "\x1b[2J\n````\n<script>");
        assert!([plain(&preview), markdown(&preview), json(&preview)].iter().all(|shown| !shown.contains('\x1b')));
        let page = markdown(&preview);
        let fences: Vec<&str> = page.lines().filter(|line| line.trim_start().starts_with("```")).collect();
        assert_eq!(fences, ["`````diff", "`````"]);
    }
}
