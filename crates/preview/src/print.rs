//! A plan for a terminal, a pull request or a program. Whatever came from the cluster stays text in each.

use anstyle::{AnsiColor, Style};
use plumb_api::wording::{count, printable};
use plumb_object::ObjectRef;
use plumb_object::diff::Change;
use plumb_terminal::{Look, Syntax, display_name};
use serde_json::{Value, json};

use crate::effect::{Effect, Member};
use crate::{Action, Group, Preview};

/// How many members and fields of a group are shown before the rest is counted. All that is deleted is always named.
const MEMBERS: usize = 3;
const FIELDS: usize = 30;
const ACTIONS: [Action; 9] = {
    use Action::{Create, Delete, Fail, Hold, Refuse, Release, Skip, Update, Warn};
    [Create, Update, Delete, Hold, Release, Refuse, Fail, Warn, Skip]
};

/// For a terminal. What matters most comes last, where it stays on the screen.
pub fn text(preview: &Preview, look: Look) -> String {
    let paint =
        |style: Style, line: &str| if look.colour { format!("{style}{line}{style:#}\n") } else { format!("{line}\n") };
    let mut groups: Vec<&Group> = preview.groups.iter().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.effect.action));
    let mut text = String::new();
    for group in groups {
        let (_, _, style) = wording(group.effect.action);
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
    let change = |Change { path, before, after }: &Change| {
        let sides =
            [("before", before), ("after", after)].into_iter().filter_map(|(name, it)| Some((name, it.clone()?)));
        Value::from_iter([("path", path.to_string().into())].into_iter().chain(sides))
    };
    let group = |Group { effect: Effect { action, key, changes, notes, .. }, members }: &Group| {
        let changes = Value::from_iter(changes.iter().map(change));
        json!({"action": action, "key": key, "changes": changes, "notes": notes, "members": members})
    };
    let name = |action| json!(action).as_str().unwrap_or_default().to_owned();
    let summary = Value::from_iter(ACTIONS.map(|action| (name(action), preview.count(action))));
    let groups = Value::from_iter(preview.groups.iter().map(group));
    Syntax::Json.write(&json!({"planned": preview.planned, "summary": summary, "groups": groups}))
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
        Action::Create => ("+ create", "to create", AnsiColor::Green.on_default()),
        Action::Update => ("~ update", "to update", AnsiColor::Yellow.on_default()),
        Action::Skip => ("# skip", "skipped", Style::new().dimmed()),
    }
}

fn summary(preview: &Preview) -> String {
    let counts = ACTIONS.iter().map(|action| (preview.count(*action), wording(*action).1));
    let counts: Vec<String> = counts.filter(|(n, _)| *n > 0).map(|(n, words)| format!("{n} {words}")).collect();
    let scope = format!("{} planned, {} affected.", count(preview.planned, "composite"), preview.touched());
    if counts.is_empty() { format!("No changes. {scope}") } else { format!("Plan: {}. {scope}", counts.join(", ")) }
}

fn heading(Group { effect, members }: &Group) -> String {
    let (verb, ..) = wording(effect.action);
    let Member { resource, composite } = &effect.member;
    let kind = &resource.r#type.kind;
    let object = match (composite, &effect.key, members.len()) {
        (Some(composite), Some(key), 1) => format!("{key}: {kind} {}, of {}", name(resource), display_name(composite)),
        (Some(composite), Some(key), n) => format!("{key}: {kind}, of {n} × {}", composite.r#type.kind),
        (_, _, 1) => format!("{kind} {}", name(resource)),
        (_, _, n) => format!("{n} × {kind}"),
    };
    printable(&format!("{verb} {object}"))
}

fn body(Group { effect, members }: &Group, wide: bool) -> Vec<String> {
    let names_all = wide || effect.action <= Action::Release;
    let member = |Member { resource, composite }: &Member| match composite {
        Some(composite) => format!("{}, of {}", name(resource), display_name(composite)),
        None => name(resource),
    };
    let listed = members.iter().filter(|_| members.len() > 1).map(member).collect();
    let changes: Vec<String> = effect.changes.iter().map(Change::to_string).collect();
    let changes = match changes.len() {
        // The reader has the file itself, and one item put into a list shifts all the others.
        many if many > FIELDS && effect.key.is_none() && !wide => vec![count(many, "field")],
        _ => changes.iter().flat_map(|change| change.split('\n').map(str::to_owned)).collect(),
    };
    let lines = abridged(listed, (!names_all).then_some(MEMBERS)).chain(effect.notes.iter().cloned());
    lines.chain(abridged(changes, (!wide).then_some(FIELDS))).map(|line| printable(&line)).collect()
}

fn abridged(lines: Vec<String>, limit: Option<usize>) -> impl Iterator<Item = String> {
    // Counting one line would take as much room as showing it.
    let shown = limit.filter(|limit| lines.len() > limit + 1).unwrap_or(lines.len());
    let rest = (shown < lines.len()).then(|| format!("and {} more", lines.len() - shown));
    lines.into_iter().take(shown).chain(rest)
}

fn name(address: &ObjectRef) -> String {
    address.namespace.iter().map(|namespace| format!("{namespace}/")).chain([address.name.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::effect::address;
    use plumb_object::redact::Redactor;

    fn reference(kind: &str, name: &str) -> ObjectRef {
        ObjectRef::to(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "n"}}))
    }

    fn fleet(action: Action, note: &str) -> Preview {
        let effect = |n| {
            let mut effect = Effect::new(action, &reference("Disk", &format!("disk-{n}"))).noting(note);
            effect.member.composite = Some(address(&reference("App", &format!("app-{n}"))));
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
    fn hostile_text_stays_text() {
        let preview = fleet(Action::Refuse, "\x1b[2J\n````\n<script>");
        assert!([plain(&preview), markdown(&preview), json(&preview)].iter().all(|shown| !shown.contains('\x1b')));
        let page = markdown(&preview);
        let fences: Vec<&str> = page.lines().filter(|line| line.trim_start().starts_with("```")).collect();
        assert_eq!(fences, ["`````diff", "`````"]);
    }
}
