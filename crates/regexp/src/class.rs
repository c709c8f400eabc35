//! Sets of characters, and the names that Go has for some.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The scripts whose whole name has four letters. Go does not know the four-letter codes of the others.
const SHORT_SCRIPTS: [&str; 9] = ["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

/// The characters between two code points. A pattern may name surrogates, which no text has.
pub(crate) fn between(first: u32, last: u32) -> Option<ClassUnicodeRange> {
    let (first, last) = (char::from_u32(first).unwrap_or('\u{e000}'), char::from_u32(last).unwrap_or('\u{d7ff}'));
    (first <= last).then(|| ClassUnicodeRange::new(first, last))
}

/// What `\d`, `\s` or `\w` stands for. All three are ASCII.
pub(crate) fn perl(letter: char) -> Option<ClassUnicode> {
    match letter {
        'd' => posix("digit"),
        's' => Some(of_pairs("\t\n\x0c\r  ")),
        'w' => posix("word"),
        _ => None,
    }
}

/// What `[:name:]` stands for.
pub(crate) fn posix(name: &str) -> Option<ClassUnicode> {
    Some(of_pairs(match name {
        "alnum" => "09AZaz",
        "alpha" => "AZaz",
        "ascii" => "\0\x7f",
        "blank" => "\t\t  ",
        "cntrl" => "\0\x1f\x7f\x7f",
        "digit" => "09",
        "graph" => "!~",
        "lower" => "az",
        "print" => " ~",
        "punct" => "!/:@[`{~",
        "space" => "\t\r  ",
        "upper" => "AZ",
        "word" => "09AZ__az",
        "xdigit" => "09AFaf",
        _ => return None,
    }))
}

/// Takes the first and the last character of each range.
fn of_pairs(pairs: &str) -> ClassUnicode {
    let (pairs, _) = pairs.as_bytes().as_chunks();
    ClassUnicode::new(pairs.iter().map(|&[first, last]| ClassUnicodeRange::new(first.into(), last.into())))
}

/// What `\p{name}` stands for: a general category or a script, and none of Unicode's other properties.
pub(crate) fn unicode(name: &str) -> Option<ClassUnicode> {
    let name = name.replace(['_', ' ', '-'], "").to_ascii_lowercase();
    // The library would skip an `is`, as in Java's `IsLatin`.
    if name.starts_with("is") || !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return None;
    }
    if name == "cs" || name == "surrogate" {
        return Some(ClassUnicode::empty());
    }
    let may_be_script = name.len() != 4 || SHORT_SCRIPTS.contains(&name.as_str());
    look_up(&format!(r"\p{{gc={name}}}")).or_else(|| look_up(&format!(r"\p{{sc={name}}}")).filter(|_| may_be_script))
}

/// Takes a class from the library's tables of Unicode.
fn look_up(expression: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(expression).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => {
            let only = str::from_utf8(&only.0).ok()?.chars().next()?;
            Some(ClassUnicode::new([ClassUnicodeRange::new(only, only)]))
        }
        _ => None,
    }
}

/// Adds the other cases of each character. Returns how many characters that had to look at.
pub(crate) fn ignore_case(class: &mut ClassUnicode) -> usize {
    // The library visits every character of a range, and `[\0-\x{10ffff}]` has a million.
    static CASED: LazyLock<ClassUnicode> = LazyLock::new(|| look_up(r"\p{Cased}").unwrap_or_else(ClassUnicode::empty));
    let mut cased = class.clone();
    cased.intersect(&CASED);
    let count = cased.iter().map(ClassUnicodeRange::len).sum();
    cased.case_fold_simple();
    class.union(&cased);
    count
}
