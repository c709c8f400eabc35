//! Regular expressions.
//!
//! The search for each match may read the whole text, so functions that find many watch the deadline.

use std::rc::Rc;
use std::sync::Arc;

use plumb_regexp::{Error, Groups, Regexp};

use crate::CallResult;
use crate::call::Library;
use crate::go;
use crate::run::{BYTES_PER_STEP, Run};
use crate::value::{Element, Value};

/// How many compiled patterns a run keeps.
const REMEMBERED: usize = 32;

/// What compiling costs besides the pattern's size. A run pays even if the process has the pattern compiled, so that
/// equal runs end alike.
const PATTERN_STEPS: usize = 500;
const STEPS_PER_WRITTEN_BYTE: usize = 10;

pub(super) fn add(library: &mut Library) {
    library.add("regexMatch", |run: Rc<Run>, pattern: String, text: String| {
        // Only this one takes a malformed pattern for one that matches nothing.
        compile(&run, &pattern, &text).map(|regex| regex.is_ok_and(|regex| regex.is_match(&text)))
    });
    library.add("mustRegexMatch", |run: Rc<Run>, pattern: String, text: String| {
        compile(&run, &pattern, &text)?.map(|regex| regex.is_match(&text))
    });
    library.add("regexFind mustRegexFind", |run: Rc<Run>, pattern: String, text: String| {
        compile(&run, &pattern, &text)?.map(|regex| regex.find(&text).unwrap_or_default().to_owned())
    });
    library.add("regexFindAll mustRegexFindAll", find_all);
    library.add("regexSplit mustRegexSplit", split);
    library.add("regexReplaceAll mustRegexReplaceAll", |run: Rc<Run>, pattern: String, text: String, new: String| {
        replace(&run, &pattern, &text, |groups, out| run.spend(new.len()).and_then(|()| expand(&new, groups, out)))
    });
    library.add(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        |run: Rc<Run>, pattern: String, text: String, new: String| {
            replace(&run, &pattern, &text, |_, out| append(out, &new))
        },
    );
    library.add("regexQuoteMeta", |text: String| {
        let mut quoted = String::new();
        for character in text.chars() {
            if r"\.+*?()|[]{}^$".contains(character) {
                quoted.push('\\');
            }
            quoted.push(character);
        }
        quoted
    });
}

/// Compiles a pattern, and charges for searching the text. The inner error is one that Go has too, and the outer one is
/// a limit of ours.
fn compile(run: &Run, pattern: &str, text: &str) -> CallResult<CallResult<Arc<Regexp>>> {
    run.spend(text.len() / 4)?;
    let mut known = run.patterns.borrow_mut();
    if let Some(regex) = known.get(pattern) {
        return Ok(Ok(Arc::clone(regex)));
    }
    run.spend(PATTERN_STEPS + STEPS_PER_WRITTEN_BYTE * pattern.len())?;
    if known.len() >= REMEMBERED {
        known.clear();
    }
    let regex = match plumb_regexp::compile(pattern) {
        Ok(regex) => regex,
        Err(Error::Syntax(why)) => return Ok(Err(why.into())),
        Err(limit) => return Err(limit.to_string().into()),
    };
    run.spend(regex.size() / BYTES_PER_STEP)?;
    known.insert(pattern.into(), Arc::clone(&regex));
    Ok(Ok(regex))
}

/// A negative limit is none.
fn at_most(limit: isize) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

fn find_all(run: Rc<Run>, pattern: String, text: String, limit: isize) -> CallResult<Value> {
    let regex = compile(&run, &pattern, &text)??;
    let found = regex.find_all(&text).take(at_most(limit)).map(|found| run.check_deadline().map(|()| &text[found]));
    let found = found.collect::<CallResult<Vec<_>>>()?;
    Ok(if found.is_empty() { Value::nil_list(Element::Text) } else { Value::list(Element::Text, found) })
}

/// An empty match at either end of the text makes no empty part.
fn split(run: Rc<Run>, pattern: String, text: String, limit: isize) -> CallResult<Value> {
    let regex = compile(&run, &pattern, &text)??;
    if limit == 0 {
        return Ok(Value::nil_list(Element::Text));
    }
    let cuts = regex.find_all(&text).filter(|found| found.end > 0).take(at_most(limit) - 1);
    let mut parts = Vec::new();
    let mut done = 0;
    let mut has_tail = !text.is_empty() || !pattern.is_empty();
    for cut in cuts {
        run.check_deadline()?;
        parts.push(&text[done..cut.start]);
        done = cut.end;
        has_tail = cut.start < text.len();
    }
    if has_tail {
        parts.push(&text[done..]);
    }
    Ok(Value::list(Element::Text, parts))
}

fn replace(
    run: &Run,
    pattern: &str,
    text: &str,
    write: impl Fn(&Groups<'_>, &mut String) -> CallResult<()>,
) -> CallResult<String> {
    let (mut out, mut done) = (String::new(), 0);
    for groups in compile(run, pattern, text)??.find_all_groups(text) {
        run.check_deadline()?;
        run.spend(groups.count())?;
        out.push_str(&text[done..groups.range().start]);
        write(&groups, &mut out)?;
        done = groups.range().end;
    }
    Ok(out + &text[done..])
}

/// Fills in `$1`, `$name` and `${name}`. A name is as long as it can be, so `$1x` is not `${1}x`.
fn expand(mut template: &str, groups: &Groups<'_>, out: &mut String) -> CallResult<()> {
    while let Some((literal, rest)) = template.split_once('$') {
        let (text, rest) = match reference(rest) {
            Some((name, rest)) => {
                let number = name.parse().ok().filter(|_| name == "0" || !name.starts_with('0'));
                (number.map_or_else(|| groups.named(name), |number| groups.get(number)).unwrap_or_default(), rest)
            }
            None => ("$", rest.strip_prefix('$').unwrap_or(rest)),
        };
        out.push_str(literal);
        append(out, text)?;
        template = rest;
    }
    append(out, template)
}

/// The name after a `$`, and what follows it.
fn reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    (!name.is_empty()).then_some((name, if braced.is_some() { rest.strip_prefix('}')? } else { rest }))
}

fn append(out: &mut String, text: &str) -> CallResult<()> {
    out.push_str(text);
    Ok(go::check_length(out.len())?)
}
