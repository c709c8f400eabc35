//! Dicts. `set`, `unset` and the merges change theirs in place, wherever else it is held.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::call::{Library, Rest};
use crate::encode::stringified;
use crate::run::{Run, shallow_cost};
use crate::value::{Element, Map, Value};
use crate::{CallResult, unsupported};

type Dict = Rc<Map>;

pub(super) fn add(library: &mut Library) {
    library.add("dict", dict);
    library.add("get", |dict: Dict, key: String| dict.get(&key).unwrap_or_else(|| "".into()));
    library.add("hasKey", |dict: Dict, key: String| dict.get(&key).is_some());
    library.add("dig", dig);
    library.add("pluck", |key: String, Rest(dicts): Rest<Dict>| {
        Value::list(Element::Any, dicts.iter().filter_map(|dict| dict.get(&key)))
    });
    // Go gives these two in random order.
    library.add("keys", |run: Rc<Run>, Rest(dicts): Rest<Dict>| {
        let entries = dicts.iter().map(|dict| entries(&run, dict)).collect::<CallResult<Vec<_>>>();
        entries.map(|entries| Value::list(Element::Text, entries.into_iter().flat_map(BTreeMap::into_keys)))
    });
    library.add("values", |dict: Dict| Value::list(Element::Any, dict.entries.borrow().values().cloned()));
    library.add("pick", |dict: Dict, Rest(keys): Rest<String>| {
        Value::dict(keys.iter().filter_map(|key| Some((key, dict.get(key)?))))
    });
    library.add("omit", |run: Rc<Run>, dict: Dict, Rest(keys): Rest<String>| -> CallResult<_> {
        let mut entries = entries(&run, &dict)?;
        for key in &keys {
            entries.remove(key);
        }
        Ok(Map::new(Element::Any, entries))
    });
    library.add("deepCopy mustDeepCopy", |run: Rc<Run>, value: Value| match value {
        Value::Nil => Err("there is no value to copy".into()),
        _ => run.deep_copy(&value, 0),
    });

    library.add("set", |run: Rc<Run>, dict: Dict, key: String, value: Value| run.set(&dict, key, value).map(|()| dict));
    library.add("unset", |dict: Dict, key: String| {
        let _removed = dict.entries.borrow_mut().remove(&key);
        dict
    });
    library.add("merge mustMerge", |run: Rc<Run>, dict: Dict, Rest(more): Rest<Dict>| merge(&run, dict, &more, false));
    library.add("mergeOverwrite mustMergeOverwrite", |run: Rc<Run>, dict: Dict, Rest(more): Rest<Dict>| {
        merge(&run, dict, &more, true)
    });
}

/// From keys and values in turn. A last key without a value gets the empty string.
fn dict(run: Rc<Run>, Rest(parts): Rest<Value>) -> CallResult<Value> {
    let entry = |pair: &[Value]| {
        let key = stringified(&pair[0])?;
        let name = str::from_utf8(&key).map_err(|_| unsupported("a key that is not UTF-8"))?.to_owned();
        run.spend(shallow_cost(&key.into()))?;
        Ok((name, pair.get(1).cloned().unwrap_or_else(|| "".into())))
    };
    parts.chunks(2).map(entry).collect::<CallResult<Vec<_>>>().map(Value::dict)
}

fn entries(run: &Run, dict: &Dict) -> CallResult<BTreeMap<String, Value>> {
    run.spend(shallow_cost(&Rc::clone(dict).into())).map(|()| dict.entries.borrow().clone())
}

/// Takes keys, a fallback and a dict. Only an absent key gives the fallback: a `null` on the way is an error.
fn dig(a: Value, b: Value, c: Value, Rest(more): Rest<Value>) -> CallResult<Value> {
    let mut keys: Vec<_> = [a, b, c].into_iter().chain(more).collect();
    let (mut found, fallback) = (Value::from(keys.pop()), Value::from(keys.pop()));
    let text = |key: &Value| match key {
        Value::Text(key) => Ok(String::from_utf8_lossy(key).into_owned()),
        other => Err(format!("a key must be a string, and one is {}", other.describe_type()).into()),
    };
    for key in keys.iter().map(text).collect::<CallResult<Vec<_>>>()? {
        let next = match &found {
            Value::Map(map) if map.element == Element::Any => map.get(&key),
            other => return Err(format!("expected a dict to look into, and found {}", other.describe_type()).into()),
        };
        let Some(next) = next else { return Ok(fallback) };
        found = next;
    }
    Ok(found)
}

fn merge(run: &Run, mut target: Dict, sources: &[Dict], overwrite: bool) -> CallResult<Dict> {
    for source in sources.iter().filter(|source| !source.is_nil) {
        if target.is_nil {
            target = Map::new(Element::Any, BTreeMap::new());
        }
        run.merge(&target, source, overwrite, 0)?;
    }
    Ok(target)
}
