//! How much memory a response would take, told from its bytes. Decoded, it can be a hundred times as large.

use plumb_object::footprint::MAP_BYTES;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// The memory that a controller's pod has by default.
const MAX_FOOTPRINT: usize = 512 << 20;

/// Any other message or string, with the spare room of the list that holds it.
const PART_BYTES: usize = 64;
/// The length of the shortest field on the wire.
const FIELD_BYTES: usize = 2;
/// The deepest nesting of messages, of which a level of JSON takes three. Decoding refuses what is deeper.
const MAX_DEPTH: usize = 400;

/// The messages of the protocol, as far as their nesting differs.
#[derive(Clone, Copy)]
enum Message {
    Response,
    State,
    ResourceEntry,
    Resource,
    Requirements,
    SelectorEntry,
    Selector,
    Labels,
    Struct,
    StructEntry,
    Value,
    List,
    /// One with no other inside, or a string.
    Flat,
}

impl Message {
    /// What a length-delimited field holds, and what that takes by itself.
    fn field(self, tag: u32) -> (Self, usize) {
        match (self, tag) {
            (Self::Response, 4 | 7) | (Self::Resource, 1) | (Self::Value, 5) => (Self::Struct, MAP_BYTES),
            (Self::Response, 2) => (Self::State, 0),
            (Self::Response, 5) => (Self::Requirements, 0),
            (Self::Response, _) => (Self::Flat, 2 * PART_BYTES),
            (Self::State, 1) | (Self::ResourceEntry, 2) => (Self::Resource, MAP_BYTES),
            (Self::State, 2) => (Self::ResourceEntry, 4 * PART_BYTES),
            (Self::Requirements, _) => (Self::SelectorEntry, 4 * PART_BYTES),
            (Self::SelectorEntry, 2) => (Self::Selector, 0),
            (Self::Selector, 4) => (Self::Labels, MAP_BYTES),
            (Self::Struct, 1) => (Self::StructEntry, PART_BYTES),
            (Self::StructEntry, 2) => (Self::Value, 0),
            (Self::List, 1) => (Self::Value, PART_BYTES),
            (Self::Value, 6) => (Self::List, PART_BYTES),
            _ => (Self::Flat, PART_BYTES),
        }
    }

    /// The memory that the decoded message would take. `None` if it is malformed,
    /// which decoding may notice only after it has taken the memory.
    fn footprint(self, mut bytes: &[u8], depth: usize) -> Option<usize> {
        if matches!(self, Self::Flat) || depth > MAX_DEPTH {
            return Some(bytes.len());
        }
        let mut total = 0;
        while !bytes.is_empty() {
            let (tag, wire) = decode_key(&mut bytes).ok()?;
            if wire == WireType::LengthDelimited {
                let length = decode_varint(&mut bytes).ok()?.try_into().ok()?;
                let (inner, own) = self.field(tag);
                total += own + inner.footprint(bytes.split_off(..length)?, depth + 1)?;
            } else {
                skip_field(wire, tag, &mut bytes, DecodeContext::default()).ok()?;
            }
        }
        Some(total)
    }
}

/// Why a response must not be decoded, if it must not. Nearly all are too short to need a look.
pub(crate) fn reason_to_refuse(response: &[u8]) -> Option<String> {
    if response.len() <= MAX_FOOTPRINT / MAP_BYTES * FIELD_BYTES {
        return None;
    }
    match Message::Response.footprint(response, 0) {
        Some(..=MAX_FOOTPRINT) => None,
        Some(_) => Some(format!("the response would take more than {} MiB of memory", MAX_FOOTPRINT >> 20)),
        None => Some("the response is not valid protobuf".into()),
    }
}

#[cfg(test)]
mod tests {
    use prost::Message as _;
    use serde_json::json;

    use super::*;
    use crate::protocol::{Response, State};

    /// Protobuf merges messages that follow each other, so a repeated response is one too.
    #[test]
    fn a_response_is_refused_just_beyond_the_limit_wherever_its_objects_are() {
        let objects = || json!({"a": vec![json!({}); 100]});
        let resources = [("a".to_owned(), objects().into())].into();
        for response in [
            Response { context: Some(objects().into()), ..Response::default() },
            Response { desired: State { resources, ..State::default() }, ..Response::default() },
        ] {
            let once = response.encode_to_vec();
            let footprint = Message::Response.footprint(&once, 0).unwrap();
            assert!(footprint > 100 * MAP_BYTES);
            assert_eq!(reason_to_refuse(&once.repeat(MAX_FOOTPRINT / footprint)), None);
            let error = Response::from_wire(&once.repeat(MAX_FOOTPRINT / footprint + 1)).unwrap_err();
            assert!(error.to_string().ends_with("more than 512 MiB of memory"), "{error}");
        }
    }

    #[test]
    fn text_counts_only_by_its_length() {
        let response = Response { context: Some(json!({"a": "*\0".repeat(8 << 20)}).into()), ..Response::default() };
        assert!(Response::from_wire(&response.encode_to_vec()) == Ok(response));
    }

    #[test]
    fn a_field_that_overruns_its_message_is_not_left_to_decoding() {
        assert!(reason_to_refuse(&[0x12, 2, 0x12, 4].repeat(1 << 20)).unwrap().contains("not valid"));
    }
}
