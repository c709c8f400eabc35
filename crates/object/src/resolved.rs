//! Keeps what a provider's reference resolver has written inside the lists of a managed resource.
//!
//! Beside `keySelector` the resolver writes `keyRef` and `key`. Outside a list those are fields of its own, which an
//! apply leaves alone. A list is replaced whole, so applying it as it was stated would erase them, the resolver would
//! write them again, and so on for ever. So the manifest restates them, for as long as it has the same reference.
//!
//! Leaving the list to the resolver would spare a write, and is not safe: the resolver applies only what it has just
//! resolved, so its next apply deletes a list that nobody else owns.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::ObjectExt;
use crate::json::{escape_pointer, fields, items};

/// The field manager under which crossplane-runtime applies resolved references.
pub const RESOLVER: &str = "managed.crossplane.io/api-simple-reference-resolver";
/// The field manager that shares what the resolver has written, so that the resolver's next apply does not remove it.
pub const RESOLVED_EARLIER: &str = "plumbline.dev/resolved-earlier";
/// The annotation with the lists whose resolved values are restated, as JSON pointers separated by commas. Once an edit
/// has taken a list from the resolver, nothing else tells that it has been at work there.
pub const RESOLVED_LISTS: &str = "plumbline.dev/resolved-lists";

const SETTINGS: [&str; 2] = ["forProvider", "initProvider"];
const SELECTOR: &str = "Selector";
const REFS: [&str; 2] = ["Ref", "Refs"];

/// Whether [`keep`] could have anything to do, which is cheaper to tell than to read `managedFields`.
pub fn has_references_in_lists(manifest: &Value) -> bool {
    !lists_with_references(manifest).is_empty()
}

/// Copies into a manifest what has been resolved for the references in its lists. `live` must have its `managedFields`.
pub fn keep(manifest: &mut Value, live: &Value) {
    let mut restated = Vec::new();
    for pointer in lists_with_references(manifest) {
        let is_resolved = recorded_lists(live).any(|recorded| recorded == pointer) || resolver_owns(live, &pointer);
        if is_resolved
            && let Some(live_list) = live.pointer(&pointer)
            && let Some(list) = manifest.pointer_mut(&pointer)
        {
            let mut resolutions = Resolutions::default();
            resolutions.collect(live_list, "");
            if resolutions.restate(list, live_list, "") {
                restated.push(pointer);
            }
        }
    }
    if restated.is_empty() {
        manifest.remove_annotation(RESOLVED_LISTS);
    } else {
        manifest.set_annotation(RESOLVED_LISTS, &restated.join(","));
    }
}

/// Removes from the answer to a dry run the lists that `manifest` drops, and that stay there only because the resolver
/// shares them. A real apply takes them from the resolver first.
pub fn remove_dropped(tried: &mut Value, live: &Value, manifest: &Value) {
    for pointer in recorded_lists(live).filter(|pointer| manifest.pointer(pointer).is_none()) {
        if let Some((parent, name)) = pointer.rsplit_once('/')
            && let Some(Value::Object(parent)) = tried.pointer_mut(parent)
        {
            parent.remove(name);
        }
    }
}

/// The pointers to what has been resolved outside lists for references that `manifest` no longer states.
pub fn abandoned(manifest: &Value, live: &Value) -> Vec<String> {
    fn search(stated: &Value, live: &Value, pointer: &str, found: &mut Vec<String>) {
        let stated_stems: Vec<&str> = fields(stated).filter_map(|(name, _)| stem(name)).collect();
        let still_resolved: Vec<&String> = fields(stated).flat_map(|(name, _)| value_names(live, name)).collect();
        for (name, field) in fields(live) {
            let child = |name: &str| format!("{pointer}/{}", escape_pointer(name));
            match stem(name) {
                None => search(&stated[name], field, &child(name), found),
                Some(own_stem) if stated_stems.contains(&own_stem) => {}
                Some(_) => {
                    let values = value_names(live, name).into_iter().filter(|value| !still_resolved.contains(value));
                    found.extend(values.chain([name]).map(|name| child(name)));
                }
            }
        }
    }
    let mut found = Vec::new();
    for settings in SETTINGS {
        search(&manifest["spec"][settings], &live["spec"][settings], &format!("/spec/{settings}"), &mut found);
    }
    found
}

/// The fields of a struct that may hold the value for the field `reference`. None if that is no reference.
pub fn value_names<'a>(holder: &'a Value, reference: &str) -> Vec<&'a String> {
    let values = stem(reference).map(|own_stem| value_fields(holder, own_stem)).unwrap_or_default();
    values.into_iter().map(|(name, _)| name).collect()
}

fn recorded_lists(live: &Value) -> impl Iterator<Item = &str> {
    live.annotation(RESOLVED_LISTS).unwrap_or_default().split(',').filter(|pointer| pointer.starts_with("/spec/"))
}

fn resolver_owns(live: &Value, pointer: &str) -> bool {
    let member = pointer.replace('/', "/f:");
    let owns = |entry: &Value| entry["manager"] == RESOLVER && entry["fieldsV1"].pointer(&member).is_some();
    live.managed_fields().iter().any(owns)
}

/// The pointers to the outermost lists that have a reference somewhere in them.
pub fn lists_with_references(manifest: &Value) -> Vec<String> {
    fn search(value: &Value, pointer: &str, found: &mut Vec<String>) {
        for (name, field) in fields(value).filter(|(_, field)| has_reference(field)) {
            let pointer = format!("{pointer}/{}", escape_pointer(name));
            if field.is_array() {
                found.push(pointer);
            } else {
                search(field, &pointer, found);
            }
        }
    }
    let mut found = Vec::new();
    for settings in SETTINGS.into_iter().filter(|settings| has_reference(&manifest["spec"][settings])) {
        search(&manifest["spec"][settings], &format!("/spec/{settings}"), &mut found);
    }
    found
}

fn has_reference(value: &Value) -> bool {
    items(value).iter().any(has_reference)
        || fields(value).any(|(name, field)| stem(name).is_some() || has_reference(field))
}

/// What a reference is called without its ending: `key` for `keyRef`, `keyRefs` and `keySelector`.
fn stem(name: &str) -> Option<&str> {
    REFS.into_iter().chain([SELECTOR]).find_map(|ending| name.strip_suffix(ending)).filter(|stem| !stem.is_empty())
}

/// What has been resolved in one live list, by what was asked for. Items may be added, removed and moved, so their
/// index does not tell which is which.
#[derive(Default)]
struct Resolutions<'a>(HashMap<Question, Answer<'a>>);

/// The path to a reference within its list, without indices, and what it refers to.
type Question = (String, String);
/// The fields that the resolver writes for one reference.
type Answer<'a> = Vec<(&'a String, &'a Value)>;

impl<'a> Resolutions<'a> {
    fn collect(&mut self, live: &'a Value, path: &str) {
        for item in items(live) {
            self.collect(item, path);
        }
        for (name, field) in fields(live) {
            let path = format!("{path}.{name}");
            if stem(name).is_none() {
                self.collect(field, &path);
            } else if let Some(answer) = answer(live, name) {
                self.0.entry((path, target(field))).or_insert(answer);
            }
        }
    }

    /// `counterpart` is what the live list has in the same place. Returns whether anything was added.
    fn restate(&self, stated: &mut Value, counterpart: &Value, path: &str) -> bool {
        let mut has_added = false;
        match stated {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    has_added |= self.restate(item, live_item(counterpart, index, item), path);
                }
            }
            Value::Object(holder) => {
                for (name, field) in holder.iter_mut().filter(|(name, _)| stem(name).is_none()) {
                    has_added |= self.restate(field, &counterpart[name], &format!("{path}.{name}"));
                }
                for (name, value) in self.answers_for(holder, counterpart, path) {
                    if holder.get(&name).is_none_or(Value::is_null) {
                        holder.insert(name, value);
                        has_added = true;
                    }
                }
            }
            _ => {}
        }
        has_added
    }

    /// All that has been resolved for the references that one struct states.
    fn answers_for(&self, holder: &Map<String, Value>, counterpart: &Value, path: &str) -> Vec<(String, Value)> {
        let mut answers = Vec::new();
        for (name, reference) in holder.iter().filter(|(name, _)| is_decisive(holder, name)) {
            let question = (format!("{path}.{name}"), target(reference));
            // Two items with one selector may have been given different answers.
            let in_place = answer(counterpart, name).filter(|_| target(&counterpart[name]) == question.1);
            for (name, value) in in_place.as_ref().or_else(|| self.0.get(&question)).into_iter().flatten() {
                answers.push((String::clone(name), Value::clone(value)));
            }
        }
        answers
    }
}

/// The live item that a stated one stands for: one that has all that it states, or else the one in its place.
fn live_item<'a>(live_list: &'a Value, index: usize, stated: &Value) -> &'a Value {
    let in_place = &live_list[index];
    if has_all_of(in_place, stated) {
        return in_place;
    }
    items(live_list).iter().find(|item| has_all_of(item, stated)).unwrap_or(in_place)
}

fn has_all_of(live: &Value, stated: &Value) -> bool {
    match stated {
        Value::Object(stated) => stated.iter().all(|(name, field)| has_all_of(&live[name], field)),
        Value::Array(stated) => stated.iter().enumerate().all(|(index, item)| has_all_of(&live[index], item)),
        _ => live == stated,
    }
}

/// Whether a field is a reference that the resolver goes by. It ignores a selector beside a `Ref`.
fn is_decisive(holder: &Map<String, Value>, name: &str) -> bool {
    match name.strip_suffix(SELECTOR) {
        Some(stem) => REFS.iter().all(|ending| holder.get(&format!("{stem}{ending}")).is_none_or(Value::is_null)),
        None => stem(name).is_some(),
    }
}

/// What a reference or selector points at, as text. The server adds defaults to its policy, and the provider drops what
/// is empty, so neither counts.
fn target(reference: &Value) -> String {
    let identifying = |one: &Value| -> Value {
        let is_empty = |field: &Value| field.is_null() || field.as_object().is_some_and(Map::is_empty);
        let kept = fields(one).filter(|(name, field)| *name != "policy" && !is_empty(field));
        kept.map(|(name, field)| (name.clone(), field.clone())).collect()
    };
    match reference {
        Value::Array(all) => all.iter().map(identifying).collect::<Value>().to_string(),
        one => identifying(one).to_string(),
    }
}

/// The fields of a live struct that the resolver has written for its reference `name`, if it has resolved that.
fn answer<'a>(holder: &'a Value, name: &str) -> Option<Answer<'a>> {
    let own_stem = stem(name).filter(|_| !holder[name].is_null())?;
    let mut answer = value_fields(holder, own_stem);
    if answer.is_empty() {
        return None;
    }
    if name.ends_with(SELECTOR) {
        // Without a `Ref` nothing was selected, and the value beside the selector is one that a manifest stated.
        answer.push(fields(holder).find(|(other, _)| *other != name && stem(other) == Some(own_stem))?);
    }
    Some(answer)
}

/// The fields that may hold a reference's value. No schema says which. Nearly all are named as the stem or its plural,
/// or as its identifier: `roleArn` for `roleRef`. The rest have a name that contains it, or is contained in it.
fn value_fields<'a>(holder: &'a Value, own_stem: &str) -> Answer<'a> {
    let is_plain =
        |field: &Value| !field.is_object() && !field.is_boolean() && !items(field).iter().any(Value::is_object);
    let candidates = || fields(holder).filter(|(name, field)| stem(name).is_none() && is_plain(field));
    let own_stem = own_stem.to_lowercase();
    let singular = |name: &str| match name.strip_suffix("ies") {
        Some(start) => format!("{start}y"),
        None => name.strip_suffix('s').unwrap_or(name).to_owned(),
    };
    let spellings = |name: &String| [name.to_lowercase(), singular(&name.to_lowercase())];
    if let Some(regular) = candidates().find(|(name, _)| spellings(name).contains(&own_stem)) {
        return vec![regular];
    }
    // The provider reads such a Secret itself, and never writes its value into the spec.
    if own_stem.ends_with("secret") {
        return Vec::new();
    }
    let is_identifier = |name: &String| matches!(name.strip_prefix(&own_stem), Some("arn" | "id" | "name"));
    let identifiers: Answer<'a> = candidates().filter(|(name, _)| spellings(name).iter().any(is_identifier)).collect();
    if !identifiers.is_empty() {
        return identifiers;
    }
    let resembles = |name: &String| name.contains(&own_stem) || own_stem.contains(name);
    candidates().filter(|(name, _)| spellings(name).iter().any(resembles)).collect()
}
