//! A JSON object that is its own `google.protobuf.Struct`, so that no second tree is built for the wire.

use std::ops::Deref;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use prost::DecodeError;
use prost::encoding::{
    DecodeContext, WireType, check_wire_type, decode_key, decode_varint, encode_key, encode_varint, encoded_len_varint,
    skip_field,
};
use serde_json::{Map, Number, Value};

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

/// A JSON object that is cheap to clone and copied when first changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Document(Arc<Value>);

impl Document {
    /// The object, to change it.
    pub fn make_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.0)
    }

    /// The object, copied only if it is shared.
    pub fn into_value(self) -> Value {
        Arc::unwrap_or_clone(self.0)
    }

    /// The shared allocation. A step's input keeps its own for as long as its revision is in use.
    pub fn shared(&self) -> &Arc<Value> {
        &self.0
    }
}

impl Default for Document {
    fn default() -> Self {
        Value::Object(Map::new()).into()
    }
}

impl Deref for Document {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl From<Arc<Value>> for Document {
    fn from(value: Arc<Value>) -> Self {
        Self(value)
    }
}

impl prost::Message for Document {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        if let Some(object) = self.as_object() {
            encode_struct(object, buf);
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
        self.as_object().map_or(0, struct_len)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The size of a length-delimited field with a one-byte key.
fn field_len(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn struct_len(object: &Map<String, Value>) -> usize {
    object.iter().map(|(key, value)| field_len(field_len(key.len()) + field_len(value_len(value)))).sum()
}

fn list_len(items: &[Value]) -> usize {
    items.iter().map(|item| field_len(value_len(item))).sum()
}

fn value_len(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) => 2,
        Value::Number(_) => 9,
        Value::String(text) => field_len(text.len()),
        Value::Array(items) => field_len(list_len(items)),
        Value::Object(object) => field_len(struct_len(object)),
    }
}

fn open_field(tag: u32, length: usize, buf: &mut impl BufMut) {
    encode_key(tag, WireType::LengthDelimited, buf);
    encode_varint(length as u64, buf);
}

fn encode_struct(object: &Map<String, Value>, buf: &mut impl BufMut) {
    for (key, value) in object {
        let length = value_len(value);
        open_field(ELEMENT, field_len(key.len()) + field_len(length), buf);
        prost::encoding::string::encode(ENTRY_KEY, key, buf);
        open_field(ENTRY_VALUE, length, buf);
        encode_value(value, buf);
    }
}

fn encode_value(value: &Value, buf: &mut impl BufMut) {
    match value {
        Value::Null => prost::encoding::int32::encode(NULL, &0, buf),
        Value::Bool(flag) => prost::encoding::bool::encode(BOOL, flag, buf),
        Value::Number(number) => prost::encoding::double::encode(NUMBER, &number.as_f64().unwrap_or_default(), buf),
        Value::String(text) => prost::encoding::string::encode(STRING, text, buf),
        Value::Array(items) => {
            open_field(LIST, list_len(items), buf);
            for item in items {
                open_field(ELEMENT, value_len(item), buf);
                encode_value(item, buf);
            }
        }
        Value::Object(object) => {
            open_field(STRUCT, struct_len(object), buf);
            encode_struct(object, buf);
        }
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
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;
    use serde_json::json;

    use super::*;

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
