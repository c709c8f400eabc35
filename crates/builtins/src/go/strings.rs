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
pub(crate) fn lossy(text: &[u8]) -> String {
    str::from_utf8(text).map_or_else(|_| map(text, |character| character), str::to_owned)
}

/// Upper case, one character for one, so that `ß` stays.
pub(crate) fn to_upper(text: &[u8]) -> String {
    let shifted = |character, by| char::from_u32(u32::from(character) + by);
    map(text, |character| {
        match character {
            // Greek with a subscript iota has a one-character capital besides its two-character one.
            'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(character, 8),
            'ᾳ' | 'ῃ' | 'ῳ' => shifted(character, 9),
            _ => Some(character.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next()),
        }
        .unwrap_or(character)
    })
}

/// Lower case, one character for one.
pub(crate) fn to_lower(text: &[u8]) -> String {
    map(text, |character| character.to_lowercase().next().unwrap_or(character))
}

fn map(text: &[u8], change: impl Fn(char) -> char) -> String {
    runes(text).map(|rune| rune.map_or(char::REPLACEMENT_CHARACTER, &change)).collect()
}

/// Replaces every occurrence of `old`, which is not empty.
pub(crate) fn replace_all(text: &[u8], old: &[u8], new: &[u8]) -> Result<Vec<u8>, Error> {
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
pub(crate) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Go needs the padding, and skips line breaks.
pub(crate) fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    BASE64.decode(text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect::<Vec<_>>()).ok()
}
