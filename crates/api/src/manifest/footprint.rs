//! How much memory a YAML document would take once it is read, told without reading it into a tree.

use std::collections::HashMap;

use granit_parser::Event;
use plumb_object::footprint::{MAP_BYTES, PART_BYTES};

use crate::yaml::events;

/// Whether some documents would together take more than so many bytes as trees. Few are long enough to need parsing
/// for that. Of a malformed one, only what comes before the mistake counts.
pub fn would_exceed(documents: &[&str], limit: usize) -> bool {
    let total = |measure: fn(&str) -> usize| documents.iter().copied().map(measure).fold(0, usize::saturating_add);
    total(upper_bound) > limit && total(measured) > limit
}

/// Every map and every part of a collection needs some punctuation. Only an alias can stand for more.
fn upper_bound(text: &str) -> usize {
    let bytes = text.as_bytes();
    let starts_a_name = |at: usize| bytes.get(at + 1).is_some_and(|next| next.is_ascii_graphic());
    let has = |sign| memchr::memchr_iter(sign, bytes).any(starts_a_name);
    if has(b'&') && has(b'*') {
        return usize::MAX;
    }
    let maps = memchr::memchr3_iter(b':', b'{', b'?', bytes).count();
    let parts = memchr::memchr3_iter(b'-', b'[', b',', bytes).count();
    // An escape of two bytes can stand for three.
    maps * MAP_BYTES + (1 + maps + parts) * PART_BYTES + 2 * text.len()
}

/// A collection whose end has yet to come.
struct Open {
    anchor: Option<usize>,
    is_map: bool,
    nodes: usize,
    bytes: usize,
}

impl Open {
    fn add(&mut self, bytes: usize) {
        let own = match (self.is_map, self.nodes) {
            (true, 0) => MAP_BYTES + PART_BYTES,
            // The value of an entry, whose key has paid for both.
            (true, nodes) if nodes % 2 == 1 => 0,
            _ => PART_BYTES,
        };
        self.nodes += 1;
        self.bytes = self.bytes.saturating_add(own).saturating_add(bytes);
    }
}

fn measured(text: &str) -> usize {
    let mut open: Vec<Open> = Vec::new();
    let mut anchors = HashMap::new();
    for (event, _) in events::parser(text).map_while(Result::ok) {
        let anchor = event.anchor_id();
        let (anchor, bytes) = match event {
            Event::Scalar { value, .. } => (anchor, value.len()),
            Event::Alias { anchor_id, .. } => (None, anchors.get(&anchor_id).copied().unwrap_or(0)),
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                open.push(Open { anchor, is_map: matches!(event, Event::MappingStart { .. }), nodes: 0, bytes: 0 });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop().map_or((None, 0), |ended| (ended.anchor, ended.bytes))
            }
            _ => continue,
        };
        if let Some(anchor) = anchor {
            anchors.insert(anchor, bytes);
        }
        match open.last_mut() {
            Some(parent) => parent.add(bytes),
            None => return bytes,
        }
    }
    open.iter().map(|unfinished| unfinished.bytes).fold(0, usize::saturating_add)
}

#[cfg(test)]
mod tests {
    use plumb_object::footprint::of_tree;

    use super::*;
    use crate::manifest::parse_value;

    #[test]
    fn a_document_is_measured_as_its_tree_would_be() {
        for text in [
            "a: [{b: c}, {}, [d, e], f: g]\nh:\n- i: j\n  k: l\n- ? m\n  : o\n",
            "a: &x {b: [{c: d}, {e: f}]}\ng: &y [*x, *x]\nh: [*y, *y]\n",
            "text",
        ] {
            let bytes = of_tree(&parse_value(text).unwrap());
            assert!(would_exceed(&[text, text], 2 * bytes - 1) && !would_exceed(&[text, text], 2 * bytes), "{text}");
        }
    }

    #[test]
    fn what_comes_before_a_mistake_counts() {
        assert!(would_exceed(&[&format!("[{}\"", "{a: b},\n".repeat(1000))], 500 * MAP_BYTES));
    }
}
