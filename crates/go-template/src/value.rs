//! The values of a template. They keep their Go types, which decide what functions accept and how things print.

mod entries;
mod object;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

pub use self::entries::Entries;
pub use self::object::{Object, Struct};

/// A Go string: bytes, which need not be UTF-8.
pub type Text = Arc<[u8]>;

/// A value in a template. Clones share their lists and maps, as in Go.
#[derive(Clone)]
pub enum Value {
    /// What an absent key gives. Unlike `Nil`, it has fields, all missing.
    Missing,
    /// A `null` inside a map or a list.
    Nil,
    /// A `bool`.
    Bool(bool),
    /// An integer, and its Go type.
    Int(i64, IntType),
    /// A `float64`.
    Float(f64),
    /// A `string`.
    Text(Text),
    /// A string of a type of its own, which compares like any other but is no argument for `upper`.
    Named(Rc<NamedText>),
    /// A slice.
    List(Rc<List>),
    /// A map with strings for keys.
    Map(Rc<Map>),
    /// A struct.
    Object(Rc<Object>),
}

/// The Go type of an integer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntType {
    /// `int`
    Int,
    /// `int64`
    Int64,
    /// `uint8`
    Byte,
    /// `uint64`
    Uint64,
    /// `time.Duration`
    Duration,
    /// `time.Month`
    Month,
    /// `time.Weekday`
    Weekday,
}

/// A string whose Go type is not `string` itself.
pub struct NamedText {
    /// The string.
    pub text: Text,
    /// What `typeOf` says.
    pub go_type: &'static str,
}

/// The declared type of a container's elements.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Element {
    /// `any`
    #[default]
    Any,
    /// `string`
    Text,
    /// `int`
    Int,
    /// `byte`
    Byte,
    /// `[]byte`
    Bytes,
    /// `[]any`
    List,
}

/// A Go slice.
#[derive(Default)]
pub struct List {
    /// The items, which only `sortAlpha` changes.
    pub items: RefCell<Vec<Value>>,
    /// The declared type of its elements.
    pub element: Element,
    /// A nil list is an empty one, except that its JSON is `null`.
    pub is_nil: bool,
}

/// A Go map with strings for keys.
#[derive(Default)]
pub struct Map {
    /// The entries. Templates change them through the run, which breaks cycles when it ends.
    pub entries: Entries,
    /// The declared type of its elements.
    pub element: Element,
    /// A nil map is an empty one that cannot be written to, and whose JSON is `null`.
    pub is_nil: bool,
    /// Whether the run knows that it was written to.
    pub(super) changed: Cell<bool>,
}

impl Value {
    /// A slice with elements of this type.
    pub fn list(element: Element, items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let items = RefCell::new(items.into_iter().map(Into::into).collect());
        Self::List(Rc::new(List { items, element, is_nil: false }))
    }

    /// A nil slice with elements of this type.
    pub fn nil_list(element: Element) -> Self {
        Self::List(Rc::new(List { items: RefCell::default(), element, is_nil: true }))
    }

    /// A `map[string]any`.
    pub fn dict(entries: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        Self::Map(Map::new(Element::Any, entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    /// The bytes of a string of any type.
    pub(super) fn as_text(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text),
            Self::Named(named) => Some(&named.text),
            _ => None,
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Missing | Self::Nil)
    }

    /// Whether `if` takes it for true, which is also whether Sprig takes it for not empty.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Missing | Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number, _) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Object(_) => true,
            sized => sized.length() != Some(0),
        }
    }

    pub(super) fn length(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.len()),
            Self::Named(named) => Some(named.text.len()),
            Self::List(list) => Some(list.items.borrow().len()),
            Self::Map(map) => Some(map.entries.borrow().len()),
            _ => None,
        }
    }

    /// What `typeOf` says.
    pub(super) fn go_type(&self) -> &'static str {
        match self {
            Self::Missing | Self::Nil => "<nil>",
            Self::Int(_, IntType::Duration) => "time.Duration",
            Self::Int(_, IntType::Month) => "time.Month",
            Self::Int(_, IntType::Weekday) => "time.Weekday",
            Self::Named(named) => named.go_type,
            Self::List(list) => match list.element {
                Element::Any => "[]interface {}",
                Element::Text => "[]string",
                Element::Int => "[]int",
                Element::Byte => "[]uint8",
                Element::Bytes => "[][]uint8",
                Element::List => "[][]interface {}",
            },
            Self::Map(map) => match map.element {
                Element::Text => "map[string]string",
                Element::Bytes => "map[string][]uint8",
                _ => "map[string]interface {}",
            },
            Self::Object(object) => object.go_type(),
            basic => basic.go_kind(),
        }
    }

    /// What `kindOf` says.
    pub(super) fn go_kind(&self) -> &'static str {
        match self {
            Self::Missing | Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_, IntType::Int | IntType::Month | IntType::Weekday) => "int",
            Self::Int(_, IntType::Int64 | IntType::Duration) => "int64",
            Self::Int(_, IntType::Byte) => "uint8",
            Self::Int(_, IntType::Uint64) => "uint64",
            Self::Float(_) => "float64",
            Self::Text(_) | Self::Named(..) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) if object.go_type().starts_with('*') => "ptr",
            Self::Object(_) => "struct",
        }
    }

    /// Its type, for a message.
    pub(super) fn describe_type(&self) -> &'static str {
        match self {
            Self::Missing => "no value",
            Self::Nil => "null",
            present => present.go_type(),
        }
    }
}

impl List {
    /// The content of a `[]byte`.
    pub(super) fn bytes(&self) -> Option<Vec<u8>> {
        let byte = |item: &Value| if let Value::Int(byte, _) = item { *byte as u8 } else { 0 };
        (self.element == Element::Byte).then(|| self.items.borrow().iter().map(byte).collect())
    }
}

impl Map {
    /// A map with elements of this type.
    pub fn new(element: Element, entries: BTreeMap<String, Value>) -> Rc<Self> {
        Rc::new(Self { entries: entries.into(), element, is_nil: false, changed: Cell::default() })
    }

    /// A nil map with elements of this type.
    pub fn nil(element: Element) -> Rc<Self> {
        Rc::new(Self { entries: Entries::default(), element, is_nil: true, changed: Cell::default() })
    }

    /// The value under a key.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.entries.borrow().get(key).cloned()
    }

    /// The zero value of its elements.
    pub(super) fn zero(&self) -> Value {
        match self.element {
            Element::Text => "".into(),
            Element::Bytes => Value::nil_list(Element::Byte),
            _ => Value::Nil,
        }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        drop_iteratively(self.items.take());
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        drop_iteratively(
            self.entries.take().into_values().filter(|v| matches!(v, Value::List(_) | Value::Map(_))).collect(),
        );
    }
}

/// Drops without recursion, since a loop can nest a value deeper than any stack.
fn drop_iteratively(mut pending: Vec<Value>) {
    while let Some(value) = pending.pop() {
        match value {
            Value::List(list) if Rc::strong_count(&list) == 1 => pending.append(&mut list.items.take()),
            Value::Map(map) if Rc::strong_count(&map) == 1 => pending.extend(map.entries.take().into_values()),
            _ => {}
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $convert:expr;)*) => {$(
        impl From<$type> for Value {
            fn from(from: $type) -> Self {
                ($convert)(from)
            }
        }
    )*};
}

// `isize` stands for Go's `int` throughout.
conversions! {
    bool => Value::Bool;
    isize => |number| Value::Int(number as i64, IntType::Int);
    i64 => |number| Value::Int(number, IntType::Int64);
    u8 => |byte| Value::Int(i64::from(byte), IntType::Byte);
    f64 => Value::Float;
    Text => Value::Text;
    &[u8] => |text: &[u8]| Value::Text(text.into());
    Vec<u8> => |text: Vec<u8>| Value::Text(text.into());
    &str => |text: &str| Value::from(text.as_bytes());
    String => |text: String| Value::from(text.as_bytes());
    Vec<Value> => |items| Value::list(Element::Any, items);
    Rc<Map> => Value::Map;
    Object => |object| Value::Object(Rc::new(object));
    Option<Value> => |value: Option<Value>| value.unwrap_or(Value::Nil);
}
