//! Turning values into text, and escaping it.

use std::rc::Rc;

use super::urls;
use crate::CallResult;
use crate::call::{Library, Rest};
use crate::encode::{joined, printed, stringified};
use crate::go::strings::runes;
use crate::go::{fmt, strconv};
use crate::run::Run;
use crate::value::Value;

pub(super) fn add(library: &mut Library) {
    library.add("print", |Rest(values): Rest<Value>| print(&values));
    library.add("println", |Rest(values): Rest<Value>| {
        joined(values.iter().map(printed), b" ").map(|line| [line, b"\n".into()].concat())
    });
    library.add("printf", |format: String, Rest(values): Rest<Value>| fmt::sprintf(&format, &values));
    library.add("toString", |value: Value| stringified(&value));
    library.add("cat", |Rest(values): Rest<Value>| joined(present(&values).map(printed), b" "));
    library.add("quote", |Rest(values): Rest<Value>| {
        joined(present(&values).map(|value| Ok(strconv::quote(&stringified(value)?, '"', false))), b" ")
    });
    library.add("squote", |Rest(values): Rest<Value>| {
        joined(present(&values).map(|value| Ok([b"'", &*printed(value)?, b"'"].concat())), b" ")
    });
    library.add("html", |run: Rc<Run>, Rest(values): Rest<Value>| escaped(&run, values, html));
    library.add("js", |run: Rc<Run>, Rest(values): Rest<Value>| escaped(&run, values, javascript));
    library.add("urlquery", |Rest(values): Rest<Value>| shown(values).map(|text| urls::escape_query(&text)));
}

pub(super) fn methods(library: &mut Library) {
    library.add("String", |value: Value| printed(&value));
}

fn present(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| !value.is_absent())
}

/// A space goes between two values of which neither is a string.
fn print(values: &[Value]) -> CallResult<Vec<u8>> {
    let parts = values.iter().enumerate().map(|(position, value)| {
        let spaced =
            position > 0 && values[position - 1..=position].iter().all(|adjacent| adjacent.go_kind() != "string");
        Ok([if spaced { &b" "[..] } else { b"" }, &*printed(value)?].concat())
    });
    joined(parts, b"")
}

/// The values as an action would show them.
fn shown(values: Vec<Value>) -> CallResult<Vec<u8>> {
    print(
        &values
            .into_iter()
            .map(|value| if value.is_absent() { "<no value>".into() } else { value })
            .collect::<Vec<_>>(),
    )
}

fn escaped(run: &Run, values: Vec<Value>, escape: fn(char) -> String) -> CallResult<Vec<u8>> {
    let text = shown(values)?;
    run.spend(text.len())?;
    joined(
        runes(&text).map(|rune| Ok(rune.map_or_else(|byte| vec![byte], |character| escape(character).into_bytes()))),
        b"",
    )
}

fn html(character: char) -> String {
    match character {
        '\0' => char::REPLACEMENT_CHARACTER.into(),
        '"' | '\'' => format!("&#{};", u32::from(character)),
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        _ => character.into(),
    }
}

fn javascript(character: char) -> String {
    match character {
        '\\' | '\'' | '"' => format!("\\{character}"),
        '\u{7f}' => character.into(),
        _ if "<>&=".contains(character) || !strconv::is_printable(character) => {
            format!("\\u{:04X}", u32::from(character))
        }
        _ => character.into(),
    }
}
