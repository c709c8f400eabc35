//! Case, and the words in a string.

use std::sync::LazyLock;

use regex::Regex;

use crate::call::{Library, Metered};
use crate::encode::joined;
use crate::go::strings;
use crate::value::Text;
use crate::{CallResult, unsupported};

pub(super) fn add(library: &mut Library) {
    library.add("upper", |text: Text| strings::to_upper(&text));
    library.add("lower", |text: Text| strings::to_lower(&text));
    library.add("title", |text: Text| change_initials(&text, ends_word, strings::title));
    library.add("untitle", |text: Text| change_initials(&text, char::is_whitespace, strings::lower));
    library.add("swapcase", |Metered(text): Metered| {
        let swapped = |c: char| if c.is_ascii_uppercase() { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() };
        ascii(&text).map(|text| text.chars().map(swapped).collect::<String>())
    });
    library.add("camelcase", |Metered(text): Metered| ascii(&text).map(pascal_case));
    library.add("snakecase", |Metered(text): Metered| ascii(&text).map(|text| separated(text, '_')));
    library.add("kebabcase", |Metered(text): Metered| ascii(&text).map(|text| separated(text, '-')));

    // Sprig reads these two byte by byte, as if the text were Latin-1.
    library.add("initials", |text: Text| {
        text.split(is_space).filter_map(|word| word.first().copied().map(char::from)).collect::<String>()
    });
    library.add("nospace", |text: Text| {
        if !text.iter().any(is_space) {
            return text.to_vec();
        }
        text.iter().filter(|byte| !is_space(byte)).copied().map(char::from).collect::<String>().into_bytes()
    });

    library.add("wrap", |width: isize, text: Text| joined(lines(&text, width, false).into_iter().map(Ok), b"\n"));
    library.add("wrapWith", |width: isize, separator: Text, text: Text| {
        joined(lines(&text, width, true).into_iter().map(Ok), if separator.is_empty() { b"\n" } else { &separator })
    });
}

fn is_space(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn ends_word(character: char) -> bool {
    if character.is_ascii() {
        !character.is_ascii_alphanumeric() && character != '_'
    } else {
        character.is_whitespace()
    }
}

fn change_initials(text: &[u8], is_gap: fn(char) -> bool, change: fn(char) -> char) -> String {
    let text = strings::lossy(text);
    let previous = std::iter::once(' ').chain(text.chars());
    previous
        .zip(text.chars())
        .map(|(before, character)| if is_gap(before) { change(character) } else { character })
        .collect()
}

fn ascii(text: &str) -> CallResult<&str> {
    if text.is_ascii() { Ok(text) } else { Err(unsupported("text that is not ASCII here")) }
}

fn is_connector(character: char) -> bool {
    matches!(character, '-' | '_') || character.is_whitespace()
}

/// Each word starts with one capital, and takes the place of the connector before it.
fn pascal_case(text: &str) -> String {
    let words = text.trim_start_matches(is_connector);
    let mut out = text[..text.len() - words.len()].to_owned();
    if words.is_empty() {
        // Sprig repeats the last character of a text without a word.
        out.extend(text.chars().last());
    }
    for (position, piece) in words.split_inclusive(is_connector).enumerate() {
        if position > 0 && !piece.starts_with(is_connector) {
            out.pop();
        }
        let capitals = piece.bytes().take_while(u8::is_ascii_uppercase).count().max(1);
        out.extend([&piece[..1].to_ascii_uppercase(), &piece[1..capitals].to_ascii_lowercase(), &piece[capitals..]]);
    }
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    Connector,
    Punctuation,
    Capitalised,
    Lower,
    Digits,
    Symbols,
}

fn tokens(mut text: &str) -> Vec<(Token, &str)> {
    use Token::*;
    // Of several capitals before a small letter, the last starts the next word.
    const PATTERN: &str =
        r"^(?:([-_\s]+)|(\pP+)|([A-Z][a-z]+|[A-Z]+?[A-Z][a-z]|[A-Z]+)|([a-z]+)|([0-9]+)|([^\s\pP\pL0-9]+))";
    static NEXT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let mut tokens = Vec::new();
    while let Some(groups) = NEXT.as_ref().and_then(|next| next.captures(text)) {
        let kinds =
            [Connector, Punctuation, Capitalised, Lower, Digits, Symbols].into_iter().zip(groups.iter().skip(1));
        let Some((token, word)) = kinds.filter_map(|(token, group)| Some((token, group?.as_str()))).next() else {
            break;
        };
        let overran = matches!(word.as_bytes(), [.., b'A'..=b'Z', b'A'..=b'Z', b'a'..=b'z']);
        let (word, rest) = text.split_at(word.len() - if overran { 2 } else { 0 });
        tokens.push((token, word));
        text = rest;
    }
    tokens
}

/// Small letters, with a connector between words. Digits end the word before them, unless small letters follow.
fn separated(text: &str, connector: char) -> String {
    use Token::*;
    let tokens = tokens(text);
    let mut out = String::new();
    for (position, (token, word)) in tokens.iter().enumerate() {
        let near = |by| position.checked_add_signed(by).and_then(|at| tokens.get(at)).map(|(token, _)| *token);
        let starts_word = match (near(-2), near(-1), token) {
            (_, None | Some(Connector | Punctuation), _) | (_, _, Connector | Punctuation) => false,
            (_, Some(Digits), Lower) | (Some(Digits), Some(Lower), Digits) => false,
            (_, _, Digits) => near(1) == Some(Lower),
            _ => true,
        };
        if starts_word {
            out.push(connector);
        }
        out.extend(word.chars().map(|c| if *token == Connector { connector } else { c.to_ascii_lowercase() }));
    }
    out
}

/// Breaks at the last space that fits. A word that is too long is cut, or else gets a line of its own.
fn lines(mut text: &[u8], width: isize, cuts_words: bool) -> Vec<&[u8]> {
    let (width, mut lines) = (width.max(1).unsigned_abs(), Vec::new());
    while text.len() > width {
        let space = memchr::memrchr(b' ', &text[..=width]);
        let (end, next) = match space.or_else(|| if cuts_words { None } else { memchr::memchr(b' ', text) }) {
            _ if text[0] == b' ' => (0, 1),
            Some(space) => (space, space + 1),
            None if cuts_words => (width, width),
            None => break,
        };
        if end > 0 {
            lines.push(&text[..end]);
        }
        text = &text[next..];
    }
    lines.push(text);
    lines
}
