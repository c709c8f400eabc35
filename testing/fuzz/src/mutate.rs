//! Damage that leaves an input readable enough to get deep: to a node of JSON, or to a token of text.

use fastrand::Rng;
use serde_json::{Value, json};

const NUMBERS: &str = "0 1 -1 2 63 64 255 1025 4294967296 9007199254740993 9223372036854775807 -9223372036854775808 \
                       18446744073709551615 0.5 -0.0 1e308 1e-320";
const ODD_TEXTS: [&str; 20] = [
    "", " ", "\n", "\r", "\t", "\0", "\\", "\"", "'", "*", ".", "/", "-", "%", "é", "İ", "😀", "\u{85}", "\u{2028}",
    "\u{feff}",
];
/// Just above the limits on depth, and enough to show work that doubles with each repetition.
const REPETITIONS: [usize; 6] = [2, 3, 8, 50, 130, 410];

/// Mutates the inputs of one target with parts of its seeds.
pub struct Mutator {
    tokens: Vec<Vec<u8>>,
    nodes: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Number,
    Word,
    Quoted,
    Other,
}

impl Mutator {
    /// Learns the words and the shapes of some seeds.
    pub fn new(seeds: &[Vec<u8>]) -> Self {
        let trees = Vec::from_iter(seeds.iter().filter_map(|seed| tree(seed)));
        let nodes = Vec::from_iter(trees.iter().flat_map(nodes).cloned());
        let texts = nodes.iter().filter_map(Value::as_str).map(str::as_bytes);
        let texts = texts.chain(seeds.iter().map(Vec::as_slice));
        let mut tokens = Vec::from_iter(texts.flat_map(tokens).map(<[u8]>::to_vec));
        tokens.extend(NUMBERS.split(' ').map(Into::into));
        tokens.sort();
        tokens.dedup();
        Self { tokens, nodes }
    }

    /// The input with one to three changes. Equal arguments give equal results.
    pub fn mutate(&self, input: &[u8], seed: u64) -> Vec<u8> {
        let rng = &mut Rng::with_seed(seed);
        let changes = 0..rng.usize(1..=3);
        let Some(mut root) = tree(input) else {
            return changes.fold(input.to_vec(), |text, _| self.change_text(&text, rng));
        };
        for _ in changes {
            let mut place = rng.usize(..nodes(&root).len());
            if let Some(node) = nth_node(&mut root, &mut place) {
                self.change_node(node, rng);
            }
        }
        root.to_string().into_bytes()
    }

    fn change_node(&self, node: &mut Value, rng: &mut Rng) {
        let other = rng.choice(&self.nodes).cloned().unwrap_or_default();
        match (rng.u8(..8), &mut *node) {
            (0, _) => *node = other,
            (1, _) => *node = extreme(rng),
            (_, Value::String(text)) => *text = String::from_utf8_lossy(&self.change_text(text.as_bytes(), rng)).into(),
            (2, Value::Array(items)) => *items = vec![items.clone(); rng.usize(..4)].concat(),
            (_, Value::Array(items)) => items.insert(rng.usize(..=items.len()), other),
            (choice @ 2..=4, Value::Object(fields)) => {
                let Some((key, value)) = rng.choice(fields.keys()).cloned().and_then(|key| fields.remove_entry(&key))
                else {
                    return;
                };
                if choice > 2 {
                    fields.insert(String::from_utf8_lossy(&self.change_text(key.as_bytes(), rng)).into(), value);
                }
            }
            (_, Value::Object(fields)) => {
                let objects = Vec::from_iter(self.nodes.iter().filter_map(Value::as_object));
                fields.extend(rng.choice(objects).cloned().unwrap_or_default());
            }
            _ => *node = extreme(rng),
        }
    }

    fn change_text(&self, text: &[u8], rng: &mut Rng) -> Vec<u8> {
        let tokens = tokens(text);
        let start = rng.usize(..tokens.len().max(1));
        let (before, rest) = tokens.split_at(start);
        let choice = rng.u8(..12);
        let length = if choice < 3 { rng.usize(1..6) } else { 1 };
        let (chosen, after) = rest.split_at(length.min(rest.len()));
        let chosen = chosen.concat();
        let odd = rng.choice(ODD_TEXTS).unwrap_or_default().as_bytes();
        let replacement = match choice {
            0 => Vec::new(),
            // A repetition of what was repeated would only exceed the limit on an input's size.
            1 => chosen.repeat(rng.choice(REPETITIONS).filter(|_| chosen.len() < 100).unwrap_or(2)),
            2 | 3 => [rng.choice(&self.tokens).map_or(&[][..], Vec::as_slice), &chosen].concat(),
            4 => rng.choice(&self.tokens).cloned().unwrap_or_default(),
            5 | 6 => {
                let (head, tail) = chosen.split_at(rng.usize(..=chosen.len()));
                [head, odd, tail].concat()
            }
            _ => match chosen.as_slice() {
                [b'"', inner @ .., b'"'] if rng.bool() => [b"\"", &self.change_text(inner, rng)[..], b"\""].concat(),
                _ => {
                    let alike = Vec::from_iter(self.tokens.iter().filter(|token| class(token) == class(&chosen)));
                    rng.choice(alike).cloned().unwrap_or_default()
                }
            },
        };
        [before.concat(), replacement, after.concat()].concat()
    }
}

fn tree(input: &[u8]) -> Option<Value> {
    serde_json::from_slice(input).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

fn extreme(rng: &mut Rng) -> Value {
    match rng.u8(..5) {
        0 | 1 => {
            rng.choice(Vec::from_iter(NUMBERS.split(' '))).and_then(|number| number.parse().ok()).unwrap_or_default()
        }
        2 => rng.choice(ODD_TEXTS).into(),
        3 => rng.choice([json!(null), json!(true), json!([]), json!({}), json!([null])]).unwrap_or_default(),
        _ => (0..rng.usize(..110)).fold(json!(1), |inner, _| json!({"a": inner})),
    }
}

fn nodes(root: &Value) -> Vec<&Value> {
    let inner = match root {
        Value::Array(items) => items.iter().flat_map(nodes).collect(),
        Value::Object(fields) => fields.values().flat_map(nodes).collect(),
        _ => Vec::new(),
    };
    [vec![root], inner].concat()
}

fn nth_node<'a>(node: &'a mut Value, place: &mut usize) -> Option<&'a mut Value> {
    let Some(further) = place.checked_sub(1) else { return Some(node) };
    *place = further;
    match node {
        Value::Array(items) => items.iter_mut().find_map(|item| nth_node(item, place)),
        Value::Object(fields) => fields.values_mut().find_map(|field| nth_node(field, place)),
        _ => None,
    }
}

/// Words, numbers, quoted strings, the padding of archives, and single bytes.
fn tokens(mut text: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    while let [first, rest @ ..] = text {
        let more = match first {
            b'"' => rest.iter().position(|byte| *byte == b'"').map_or(0, |end| end + 1),
            b'\0' => rest.iter().take_while(|byte| **byte == 0).count(),
            _ if first.is_ascii_alphanumeric() => rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count(),
            _ => 0,
        };
        let (token, after) = text.split_at(1 + more);
        tokens.push(token);
        text = after;
    }
    tokens
}

fn class(token: &[u8]) -> Class {
    match token {
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => Class::Number,
        [b'"', _, ..] => Class::Quoted,
        [first, ..] if first.is_ascii_alphabetic() => Class::Word,
        _ => Class::Other,
    }
}
