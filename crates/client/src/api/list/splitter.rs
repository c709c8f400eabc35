//! Cuts the body of a list into its items as it arrives.
//!
//! A page is asked for by its number of items, and nothing tells their size beforehand: 500 Secrets may be 500 MiB.

use crate::ApiError;

/// The nesting inside the array of items, where the list's own braces are the first level.
const AMONG_ITEMS: usize = 2;

/// It follows only strings and nesting. Whoever parses the parts finds out whether they are JSON.
#[derive(Default)]
pub(super) struct Splitter {
    /// The list without its items.
    envelope: Vec<u8>,
    /// The item that is arriving.
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Splitter {
    /// Takes in the next part of the body, and passes on each item that it completes.
    pub(super) fn feed(
        &mut self,
        mut chunk: &[u8],
        mut on_item: impl FnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        while let Some(&byte) = chunk.first() {
            let mut taken = 1;
            if !self.is_in_items {
                self.in_envelope(byte);
            } else if self.depth == AMONG_ITEMS {
                self.between_items(byte)?;
            } else {
                taken = self.length_within_item(chunk);
                self.item.extend_from_slice(&chunk[..taken]);
                if self.depth == AMONG_ITEMS {
                    on_item(&self.item)?;
                    self.item.clear();
                }
            }
            chunk = &chunk[taken..];
        }
        Ok(())
    }

    /// The list with an empty `items`. It is no JSON if the body was cut short.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn in_envelope(&mut self, byte: u8) {
        self.follow(byte);
        if byte == b'[' && !self.is_in_string && self.depth == AMONG_ITEMS {
            let key = self.envelope.trim_ascii_end().strip_suffix(b":").unwrap_or_default();
            self.is_in_items = key.trim_ascii_end().ends_with(br#""items""#);
        }
        self.envelope.push(byte);
    }

    fn between_items(&mut self, byte: u8) -> Result<(), ApiError> {
        match byte {
            b'{' => self.item.push(byte),
            b']' => {
                self.is_in_items = false;
                self.envelope.push(byte);
            }
            b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => return Err(ApiError::Malformed("the server has listed something that is no object".into())),
        }
        self.follow(byte);
        Ok(())
    }

    /// Follows the chunk to the end of the item, or to its own.
    fn length_within_item(&mut self, chunk: &[u8]) -> usize {
        let mut length = 0;
        while length < chunk.len() && self.depth > AMONG_ITEMS {
            if self.is_in_string && !self.is_escaped {
                let Some(plain) = memchr::memchr2(b'"', b'\\', &chunk[length..]) else { return chunk.len() };
                length += plain;
            }
            self.follow(chunk[length]);
            length += 1;
        }
        length
    }

    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn split(body: &str, chunk_length: usize) -> Result<(Vec<Value>, Value), ApiError> {
        let (mut splitter, mut items) = (Splitter::default(), Vec::new());
        for chunk in body.as_bytes().chunks(chunk_length) {
            splitter.feed(chunk, |item| {
                items.push(serde_json::from_slice(item)?);
                Ok(())
            })?;
        }
        Ok((items, serde_json::from_slice(splitter.envelope())?))
    }

    #[test]
    fn the_items_are_the_same_wherever_the_body_is_cut() {
        let items = vec![json!({"a": "}]\"\\", "items": [{"é": "\\\"{"}]}), json!({}), json!({"b": [[], {}]})];
        let envelope = json!({"a": "\"items\":[", "b": [{}], "items": [], "metadata": {"items": [{}]}});
        let mut list = envelope.clone();
        list["items"] = items.clone().into();
        for body in [list.to_string(), format!("{list:#}")] {
            for chunk_length in 1..=body.len() {
                assert_eq!(split(&body, chunk_length).unwrap(), (items.clone(), envelope.clone()));
            }
        }
    }

    #[test]
    fn a_body_that_is_cut_short_or_lists_something_else_is_no_shorter_list() {
        let body = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        assert!((0..body.len()).all(|length| split(&body[..length], 7).is_err()));
        assert!(split(r#"{"items":[{},null]}"#, 7).is_err());
    }

    #[test]
    fn only_one_item_is_held() {
        let item = format!("{},", json!({"data": "x".repeat(10_000)}));
        let mut splitter = Splitter::default();
        splitter.feed(format!(r#"{{"items":[{}"#, item.repeat(100)).as_bytes(), |_| Ok(())).unwrap();
        assert!(splitter.item.capacity() + splitter.envelope.capacity() < 3 * item.len());
    }
}
