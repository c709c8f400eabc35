//! Comparing, choosing, and asking for a type.

use std::cmp::Ordering;
use std::rc::Rc;

use crate::call::{Library, Rest};
use crate::run::Run;
use crate::value::{Object, Value};
use crate::{CallResult, unsupported};

pub(super) fn add(library: &mut Library) {
    library.add("eq", |a: Value, b: Value, Rest(more): Rest<Value>| -> CallResult<bool> {
        for other in [b].into_iter().chain(more) {
            if equal(&a, &other)? {
                return Ok(true);
            }
        }
        Ok(false)
    });
    library.add("ne", |a: Value, b: Value| equal(&a, &b).map(|equal| !equal));
    library.add("lt", |a: Value, b: Value| order(&a, &b).map(Ordering::is_lt));
    library.add("le", |a: Value, b: Value| order(&a, &b).map(Ordering::is_le));
    library.add("gt", |a: Value, b: Value| order(&a, &b).map(Ordering::is_gt));
    library.add("ge", |a: Value, b: Value| order(&a, &b).map(Ordering::is_ge));
    library.add("deepEqual", |run: Rc<Run>, a: Value, b: Value| run.deep_equal(&a, &b, 0));

    library.add("not empty", |value: Value| !value.is_true());
    library.add("all", |Rest(values): Rest<Value>| values.iter().all(Value::is_true));
    library.add("any", |Rest(values): Rest<Value>| values.iter().any(Value::is_true));
    library.add("coalesce", |Rest(values): Rest<Value>| values.into_iter().find(Value::is_true));
    library.add("default", |fallback: Value, Rest(given): Rest<Value>| {
        given.into_iter().next().filter(Value::is_true).unwrap_or(fallback)
    });
    library.add("ternary", |yes: Value, no: Value, condition: bool| if condition { yes } else { no });
    library.add("fail", |message: String| CallResult::<Value>::Err(message.into()));

    library.add("typeOf", |value: Value| value.go_type());
    library.add("kindOf", |value: Value| value.go_kind());
    library.add("typeIs", |name: String, value: Value| name == value.go_type());
    library.add("kindIs", |name: String, value: Value| name == value.go_kind());
    library.add("typeIsLike", |name: String, value: Value| {
        name == value.go_type() || value.go_type().strip_prefix('*') == Some(&name)
    });
}

fn equal(a: &Value, b: &Value) -> CallResult<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil,
        Value::Map(map) => map.is_nil,
        other => other.is_absent(),
    };
    match (a, b) {
        _ if a.is_absent() || b.is_absent() => Ok(is_nil(a) && is_nil(b)),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::List(_), Value::List(_)) | (Value::Map(_), Value::Map(_)) if is_nil(a) || is_nil(b) => {
            Ok(is_nil(a) && is_nil(b))
        }
        (Value::Object(a), Value::Object(b)) => match (&**a, &**b) {
            (Object::Struct(a), Object::Struct(b)) => Ok(a == b),
            _ => Err(unsupported(format!("`eq` on {}, which compares addresses in Go", a.go_type()))),
        },
        _ => order(a, b).map(Ordering::is_eq),
    }
}

/// Orders two numbers or strings. NaN counts as greater, as it does in Go.
fn order(a: &Value, b: &Value) -> CallResult<Ordering> {
    match (a, b) {
        (Value::Int(a, _), Value::Int(b, _)) => Ok(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b).unwrap_or(Ordering::Greater)),
        _ if let (Some(a), Some(b)) = (a.as_text(), b.as_text()) => Ok(a.cmp(b)),
        _ => Err(format!("cannot compare {} with {}", a.describe_type(), b.describe_type()).into()),
    }
}
