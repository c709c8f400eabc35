//! Lists. No function changes one, except that `sortAlpha` sorts a `[]string` in place.

use std::rc::Rc;

use super::numbers::integer;
use crate::CallResult;
use crate::call::{Library, Rest};
use crate::encode::{joined, stringified};
use crate::run::{Run, shallow_cost};
use crate::value::{Element, List, Text, Value};

pub(super) fn add(library: &mut Library) {
    library.add("list tuple", |Rest(items): Rest<Value>| items);
    library.add("len", |value: Value| {
        value.length().map(|length| length as isize).ok_or_else(|| format!("{} has no length", value.describe_type()))
    });
    library.add("index", |value: Value, Rest(keys): Rest<Value>| match value {
        Value::Nil => Err("there is no value to index".into()),
        _ => keys.iter().try_fold(value, index),
    });
    library.add("first mustFirst", |list: Rc<List>| list.items.borrow().first().cloned());
    library.add("last mustLast", |list: Rc<List>| list.items.borrow().last().cloned());
    library.add("rest mustRest", |items: Vec<Value>| or_nil(items.split_first().map(|(_, rest)| rest)));
    library.add("initial mustInitial", |items: Vec<Value>| or_nil(items.split_last().map(|(_, rest)| rest)));
    library.add("slice mustSlice", slice);
    library.add("chunk mustChunk", chunk);

    library.add("append push mustAppend mustPush", |mut items: Vec<Value>, item: Value| {
        items.push(item);
        items
    });
    library.add("prepend mustPrepend", |items: Vec<Value>, item: Value| {
        Value::list(Element::Any, [item].into_iter().chain(items))
    });
    library.add("concat", concat);
    library.add("reverse mustReverse", |items: Vec<Value>| Value::list(Element::Any, items.into_iter().rev()));
    library.add("compact mustCompact", |items: Vec<Value>| {
        Value::list(Element::Any, items.into_iter().filter(Value::is_true))
    });
    library
        .add("uniq mustUniq", |run: Rc<Run>, items: Vec<Value>| keep(items, |kept, item| contains(&run, kept, item)));
    library.add("without mustWithout", |run: Rc<Run>, items: Vec<Value>, Rest(unwanted): Rest<Value>| {
        keep(items, |_, item| contains(&run, &unwanted, item))
    });
    library.add("has mustHas", |run: Rc<Run>, wanted: Value, list: Value| match list {
        Value::Nil => Ok(false),
        Value::List(list) => contains(&run, &list.items.borrow(), &wanted),
        other => Err(format!("argument 2 must be a list, and is {}", other.describe_type()).into()),
    });

    library.add("toStrings", |run: Rc<Run>, value: Value| as_strings(&run, value, |_| {}));
    library.add("sortAlpha", |run: Rc<Run>, value: Value| {
        as_strings(&run, if value.is_absent() { "<nil>".into() } else { value }, <[Text]>::sort)
    });
    library.add("join", |run: Rc<Run>, separator: Text, value: Value| {
        joined(texts(&run, &value)?.into_iter().map(Ok), &separator)
    });
}

fn index(of: Value, key: &Value) -> CallResult<Value> {
    let found = match (&of, key) {
        (Value::Map(map), Value::Text(key)) => {
            Some(str::from_utf8(key).ok().and_then(|key| map.get(key)).unwrap_or_else(|| map.zero()))
        }
        (Value::List(list), Value::Int(at, _)) => {
            usize::try_from(*at).ok().and_then(|at| list.items.borrow().get(at).cloned())
        }
        (_, Value::Int(at, _)) if let Some(text) = of.as_text() => {
            usize::try_from(*at).ok().and_then(|at| text.get(at)).map(|byte| Value::from(*byte))
        }
        _ => return Err(format!("cannot index {} with {}", of.describe_type(), key.describe_type()).into()),
    };
    found.ok_or_else(|| format!("the index is out of range, since the length is {}", of.length().unwrap_or(0)).into())
}

fn or_nil(items: Option<&[Value]>) -> Value {
    items.map_or_else(|| Value::nil_list(Element::Any), |items| items.to_vec().into())
}

/// Sprig's `slice`, which hides Go's and so takes no string.
fn slice(list: Rc<List>, Rest(bounds): Rest<Value>) -> CallResult<Value> {
    let items = list.items.borrow();
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |position: usize, default| {
        bounds
            .get(position)
            .map_or(Ok(default), |given| integer(given).map(|at| usize::try_from(at).unwrap_or(usize::MAX)))
    };
    let part = items.get(bound(0, 0)?..bound(1, items.len())?).ok_or("the range is outside the list")?;
    Ok(Value::list(list.element, part.iter().cloned()))
}

fn chunk(size: isize, items: Vec<Value>) -> CallResult<Value> {
    let size = usize::try_from(size).ok().filter(|size| *size > 0).ok_or("the size must be positive")?;
    Ok(Value::list(Element::List, items.chunks(size).map(<[Value]>::to_vec)))
}

fn concat(run: Rc<Run>, Rest(lists): Rest<Rc<List>>) -> CallResult<Value> {
    run.spend(lists.iter().map(|list| list.items.borrow().len()).sum())?;
    let items: Vec<_> = lists.iter().flat_map(|list| list.items.borrow().clone()).collect();
    Ok(if items.is_empty() { or_nil(None) } else { items.into() })
}

fn contains(run: &Run, items: &[Value], wanted: &Value) -> CallResult<bool> {
    for item in items {
        if run.deep_equal(wanted, item, 0)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Filters a list. `is_dropped` sees what has been kept so far.
fn keep(items: Vec<Value>, is_dropped: impl Fn(&[Value], &Value) -> CallResult<bool>) -> CallResult<Vec<Value>> {
    let mut kept = Vec::new();
    for item in items {
        if !is_dropped(&kept, &item)? {
            kept.push(item);
        }
    }
    Ok(kept)
}

/// The items as strings, without the nulls. What is no list counts as a list of one.
fn texts(run: &Run, value: &Value) -> CallResult<Vec<Text>> {
    let items = if let Value::List(list) = value { list.items.borrow().clone() } else { vec![value.clone()] };
    run.spend(items.len())?;
    let mut texts = Vec::new();
    for item in items.iter().filter(|item| !item.is_absent()) {
        let text = stringified(item)?;
        run.spend(shallow_cost(&Text::clone(&text).into()))?;
        texts.push(text);
    }
    Ok(texts)
}

/// A `[]string`, which is the same list if it already is one.
fn as_strings(run: &Run, value: Value, arrange: fn(&mut [Text])) -> CallResult<Value> {
    let mut texts = texts(run, &value)?;
    arrange(&mut texts);
    match &value {
        Value::List(list) if list.element == Element::Text => {
            list.items.replace(texts.into_iter().map(Value::Text).collect());
            Ok(value)
        }
        _ => Ok(Value::list(Element::Text, texts)),
    }
}
