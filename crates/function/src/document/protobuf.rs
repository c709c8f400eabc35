//! A document as its own `google.protobuf.Struct`, so that no second tree is built for the wire.

use bytes::{Buf, BufMut};
use prost::DecodeError;
use prost::encoding::{
    DecodeContext, WireType, check_wire_type, decode_key, decode_varint, encode_key, encode_varint, encoded_len_varint,
    skip_field,
};
use serde_json::{Number, Value};

use super::{Document, Parts};

/// How deeply a function's objects and lists may nest.
const MAX_DEPTH: usize = 120;

/// The field of a `Struct` that holds an entry, and of a `ListValue` that holds an item.
const ELEMENT: u32 = 1;
const ENTRY_KEY: u32 = 1;
const ENTRY_VALUE: u32 = 2;
const NULL: u32 = 1;
const NUMBER: u32 = 2;
const STRING: u32 = 3;
const BOOL: u32 = 4;
const STRUCT: u32 = 5;
const LIST: u32 = 6;

impl prost::Message for Document {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        match self.parts() {
            Some(Parts::Fields(fields)) => encode_struct(fields, buf),
            Some(Parts::Items(_)) => {}
            None => encode_struct(self.as_object().into_iter().flatten(), buf),
        }
    }

    fn merge_field(&mut self, tag: u32, wire: WireType, buf: &mut impl Buf, ctx: DecodeContext) -> Decoded<()> {
        if tag != ELEMENT {
            return skip_field(wire, tag, buf, ctx);
        }
        let length = delimited_len(wire, buf)?;
        let (key, value) = decode_entry(&buf.copy_to_bytes(length), 1)?;
        if let Some(object) = self.make_mut().as_object_mut() {
            object.insert(key, value);
        }
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        match self.parts() {
            Some(Parts::Fields(fields)) => struct_len(fields),
            Some(Parts::Items(_)) => 0,
            None => self.as_object().map_or(0, struct_len),
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The size of a length-delimited field with a one-byte key.
fn field_len(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

/// What can be sent as a `google.protobuf.Value`.
trait WireValue {
    fn wire_len(&self) -> usize;
    fn put(&self, buf: &mut impl BufMut);
}

impl WireValue for Value {
    fn wire_len(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 2,
            Self::Number(_) => 9,
            Self::String(text) => field_len(text.len()),
            Self::Array(items) => field_len(list_len(items)),
            Self::Object(object) => field_len(struct_len(object)),
        }
    }

    fn put(&self, buf: &mut impl BufMut) {
        match self {
            Self::Null => prost::encoding::int32::encode(NULL, &0, buf),
            Self::Bool(flag) => prost::encoding::bool::encode(BOOL, flag, buf),
            Self::Number(number) => prost::encoding::double::encode(NUMBER, &number.as_f64().unwrap_or_default(), buf),
            Self::String(text) => prost::encoding::string::encode(STRING, text, buf),
            Self::Array(items) => put_list(items, buf),
            Self::Object(object) => {
                open_field(STRUCT, struct_len(object), buf);
                encode_struct(object, buf);
            }
        }
    }
}

impl WireValue for Document {
    fn wire_len(&self) -> usize {
        match self.parts() {
            Some(Parts::Fields(fields)) => field_len(struct_len(fields)),
            Some(Parts::Items(items)) => field_len(list_len(items)),
            None => Value::wire_len(self),
        }
    }

    fn put(&self, buf: &mut impl BufMut) {
        match self.parts() {
            Some(Parts::Fields(fields)) => {
                open_field(STRUCT, struct_len(fields), buf);
                encode_struct(fields, buf);
            }
            Some(Parts::Items(items)) => put_list(items, buf),
            None => Value::put(self, buf),
        }
    }
}

fn struct_len<'a, V: WireValue + 'a>(fields: impl IntoIterator<Item = (&'a String, &'a V)>) -> usize {
    fields.into_iter().map(|(key, value)| field_len(field_len(key.len()) + field_len(value.wire_len()))).sum()
}

fn list_len(items: &[impl WireValue]) -> usize {
    items.iter().map(|item| field_len(item.wire_len())).sum()
}

fn open_field(tag: u32, length: usize, buf: &mut impl BufMut) {
    encode_key(tag, WireType::LengthDelimited, buf);
    encode_varint(length as u64, buf);
}

fn encode_struct<'a, V: WireValue + 'a>(fields: impl IntoIterator<Item = (&'a String, &'a V)>, buf: &mut impl BufMut) {
    for (key, value) in fields {
        let length = value.wire_len();
        open_field(ELEMENT, field_len(key.len()) + field_len(length), buf);
        prost::encoding::string::encode(ENTRY_KEY, key, buf);
        open_field(ENTRY_VALUE, length, buf);
        value.put(buf);
    }
}

fn put_list(items: &[impl WireValue], buf: &mut impl BufMut) {
    open_field(LIST, list_len(items), buf);
    for item in items {
        open_field(ELEMENT, item.wire_len(), buf);
        item.put(buf);
    }
}

type Decoded<T> = Result<T, DecodeError>;

#[expect(deprecated, reason = "prost has no other way for a message to refuse its input")]
fn malformed(why: impl Into<String>) -> DecodeError {
    DecodeError::new(why.into())
}

fn delimited_len(wire: WireType, buf: &mut impl Buf) -> Decoded<usize> {
    check_wire_type(WireType::LengthDelimited, wire)?;
    let length = usize::try_from(decode_varint(buf)?).ok().filter(|length| *length <= buf.remaining());
    length.ok_or_else(|| malformed("a field is longer than its message"))
}

fn delimited<'a>(wire: WireType, bytes: &mut &'a [u8]) -> Decoded<&'a [u8]> {
    let length = delimited_len(wire, bytes)?;
    let (content, rest) = bytes.split_at(length);
    *bytes = rest;
    Ok(content)
}

fn text(wire: WireType, bytes: &mut &[u8]) -> Decoded<String> {
    str::from_utf8(delimited(wire, bytes)?).map(str::to_owned).map_err(|_| malformed("a string is not UTF-8"))
}

fn decode_elements<T, C: Default + Extend<T>>(
    mut bytes: &[u8],
    depth: usize,
    decode: fn(&[u8], usize) -> Decoded<T>,
) -> Decoded<C> {
    if depth >= MAX_DEPTH {
        return Err(malformed(format!("objects and lists nest more than {MAX_DEPTH} deep")));
    }
    let mut elements = C::default();
    while !bytes.is_empty() {
        match decode_key(&mut bytes)? {
            (ELEMENT, wire) => elements.extend([decode(delimited(wire, &mut bytes)?, depth + 1)?]),
            (tag, wire) => skip_field(wire, tag, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok(elements)
}

fn decode_entry(mut bytes: &[u8], depth: usize) -> Decoded<(String, Value)> {
    let mut key = String::new();
    let mut value = Value::Null;
    while !bytes.is_empty() {
        match decode_key(&mut bytes)? {
            (ENTRY_KEY, wire) => key = text(wire, &mut bytes)?,
            (ENTRY_VALUE, wire) => value = decode_value(delimited(wire, &mut bytes)?, depth)?,
            (tag, wire) => skip_field(wire, tag, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok((key, value))
}

fn decode_value(mut bytes: &[u8], depth: usize) -> Decoded<Value> {
    let mut value = Value::Null;
    while !bytes.is_empty() {
        match decode_key(&mut bytes)? {
            (NUMBER, WireType::SixtyFourBit) => {
                value = number(bytes.try_get_f64_le().map_err(|_| malformed("a number is cut short"))?)?;
            }
            (BOOL, WireType::Varint) => value = Value::Bool(decode_varint(&mut bytes)? != 0),
            (STRING, wire) => value = Value::String(text(wire, &mut bytes)?),
            (STRUCT, wire) => {
                value = Value::Object(decode_elements(delimited(wire, &mut bytes)?, depth, decode_entry)?)
            }
            (LIST, wire) => value = Value::Array(decode_elements(delimited(wire, &mut bytes)?, depth, decode_value)?),
            (tag, wire) => skip_field(wire, tag, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok(value)
}

/// The wire has only doubles, and Kubernetes schemas tell integers from floats.
fn number(double: f64) -> Decoded<Value> {
    if double.fract() == 0.0 && double.abs() <= i64::MAX as f64 && double != i64::MAX as f64 {
        return Ok(Value::from(double as i64));
    }
    Number::from_f64(double).map(Value::Number).ok_or_else(|| malformed(format!("{double} is not a JSON number")))
}

#[cfg(test)]
mod tests {
    use plumb_object::footprint;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;
    use serde_json::json;

    use super::*;
    use crate::document::Content;

    fn over_the_wire(value: Value) -> Decoded<Value> {
        Document::decode(Document::from(value).encode_to_vec().as_slice()).map(Document::into_value)
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-(1i64 << 53)..1 << 53).prop_map(Value::from),
            any::<i32>().prop_map(|whole| Value::from(f64::from(whole) + 0.5)),
            ".{0,200}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 40, 6, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                prop::collection::btree_map(".{0,8}", inner, 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    #[test]
    fn the_bytes_are_those_of_a_protobuf_struct() {
        let bytes = Document::from(json!({"a": [true, 1]})).encode_to_vec();
        assert_eq!(hex::encode(bytes), "0a160a01611211320f0a0220010a0911000000000000f03f");
    }

    #[test]
    fn a_document_of_parts_is_sent_and_read_without_copying_them() {
        let part = Document::from(json!({"a": [1, {"b": null}]}));
        let list = Document::from(Parts::Items(vec![part.clone(), json!("c").into()]));
        let fields = [("list".into(), list.clone()), ("one".into(), part.clone())];
        let mut whole = Document::from(Parts::Fields(fields.into()));
        let tree = Document::from(json!({"list": [*part, "c"], "one": *part}));
        assert_eq!((whole.encoded_len(), whole.encode_to_vec()), (tree.encoded_len(), tree.encode_to_vec()));
        assert!(std::ptr::eq(whole.field("one").unwrap(), &*part));
        for document in [&whole, &list] {
            assert!(matches!(&document.0, Content::Assembly(assembly) if assembly.tree.get().is_none()));
        }
        assert_eq!((whole.unshared_bytes(), tree.unshared_bytes()), (0, footprint::of_tree(&tree)));
        assert_eq!(whole, tree);
        assert_eq!(*whole.make_mut(), *tree);
    }

    #[test]
    fn whole_numbers_come_back_as_integers() {
        let back = over_the_wire(json!({"a": 3.0, "b": -0.5, "c": 1e30})).unwrap();
        assert_eq!(back.to_string(), json!({"a": 3, "b": -0.5, "c": 1e30}).to_string());
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(over_the_wire(nested(MAX_DEPTH)).is_ok());
        assert!(over_the_wire(nested(MAX_DEPTH + 1)).unwrap_err().to_string().contains("nest more than"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn json_survives_the_wire(value in any_json()) {
            let object = json!({"value": value});
            prop_assert_eq!(over_the_wire(object.clone()).unwrap(), object);
        }

        #[test]
        fn damaged_bytes_give_an_object_or_an_error(value in any_json(), at: prop::sample::Index, byte: u8) {
            let mut bytes = Document::from(json!({"value": value})).encode_to_vec();
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(Document::decode(bytes.as_slice()).map_or(true, |document| document.is_object()));
        }
    }
}
