//! Go's strings, which are bytes.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use memchr::memmem;

use super::{Error, check_length};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// The characters, with each byte that is not part of one as an error.
pub(crate) fn runes(text: &[u8]) -> impl Iterator<Item = Result<char, u8>> {
    text.utf8_chunks().flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err)))
}

/// The text as JSON would carry it: with one replacement character for each stray byte.
pub fn lossy(text: &[u8]) -> String {
    str::from_utf8(text).map_or_else(|_| map(text, |character| character), str::to_owned)
}

/// Upper case, one character for one, so that `ß` stays.
pub fn to_upper(text: &[u8]) -> String {
    map(text, upper)
}

pub(crate) fn upper(character: char) -> char {
    let shifted = |by| char::from_u32(u32::from(character) + by);
    match character {
        // Greek with a subscript iota has a one-character capital besides its two-character one.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ => Some(character.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next()),
    }
    .unwrap_or(character)
}

pub(crate) fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// The form that starts a word. It is the capital, except for digraphs and Georgian.
pub(crate) fn title(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        'ა'..='ჿ' => character,
        _ => upper(character),
    }
}

/// Lower case, one character for one.
pub fn to_lower(text: &[u8]) -> String {
    map(text, lower)
}

fn map(text: &[u8], change: impl Fn(char) -> char) -> String {
    runes(text).map(|rune| rune.map_or(char::REPLACEMENT_CHARACTER, &change)).collect()
}

/// Replaces every occurrence of `old`, which is not empty.
pub fn replace_all(text: &[u8], old: &[u8], new: &[u8]) -> Result<Vec<u8>, Error> {
    let (mut out, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old) {
        out.extend_from_slice(&text[done..start]);
        out.extend_from_slice(new);
        done = start + old.len();
        check_length(out.len())?;
    }
    out.extend_from_slice(&text[done..]);
    Ok(out)
}

/// Standard, padded base64.
pub fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Decodes base64 as far as Go would, and returns the offset of the fault if there is one.
pub fn from_damaged_base64(text: &[u8]) -> (Vec<u8>, Option<usize>) {
    let kept: Vec<(usize, u8)> = text.iter().copied().enumerate().filter(|(_, byte)| !b"\r\n".contains(byte)).collect();
    let digits = kept.iter().take_while(|(_, byte)| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).count();
    let (whole, partial) = (digits - digits % 4, digits % 4);
    let (good, fault) = match (partial, &kept[digits..]) {
        (0, []) => (whole, None),
        (_, []) => (whole, Some(text.len() - partial)),
        (2, [(_, b'='), (_, b'='), extra @ ..]) | (3, [(_, b'='), extra @ ..]) => {
            (whole + 4, extra.first().map(|(at, _)| *at))
        }
        (2, [(_, b'=')]) => (whole, Some(text.len())),
        (2, [(_, b'='), (at, _), ..]) => (whole, Some(at - 1)),
        (_, [(at, _), ..]) => (whole, Some(*at)),
    };
    (BASE64.decode(kept[..good].iter().map(|(_, byte)| *byte).collect::<Vec<_>>()).unwrap_or_default(), fault)
}

/// Decodes base64 as Go does: the padding is required, and line breaks are skipped.
pub fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    BASE64.decode(text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect::<Vec<_>>()).ok()
}
