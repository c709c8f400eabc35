//! Random values. They end up in passwords, so all come from the system's secure generator.

use std::rc::Rc;

use crate::CallResult;
use crate::call::{Library, Rest};
use crate::go::{self, strings};
use crate::run::Run;
use crate::value::Text;

/// What asking the generator costs.
const DRAW_STEPS: usize = 10;

pub(super) fn add(library: &mut Library) {
    library.add("randAlphaNum", |run: Rc<Run>, length: isize| text(&run, length, u8::is_ascii_alphanumeric));
    library.add("randAlpha", |run: Rc<Run>, length: isize| text(&run, length, u8::is_ascii_alphabetic));
    library.add("randNumeric", |run: Rc<Run>, length: isize| text(&run, length, u8::is_ascii_digit));
    library.add("randAscii", |run: Rc<Run>, length: isize| text(&run, length, |byte| (b' '..=b'~').contains(byte)));
    library.add("randBytes", |length: isize| -> CallResult<_> {
        let length = usize::try_from(length).map_err(|_| "the length is negative")?;
        go::check_length(length)?;
        Ok(strings::to_base64(&filled(vec![0; length])?))
    });
    library.add("randInt", |run: Rc<Run>, least: isize, limit: isize| {
        below(&run, if limit > least { limit.abs_diff(least) } else { 0 })
            .map(|drawn| least.wrapping_add_unsigned(drawn))
    });
    library.add("randomChoice", |run: Rc<Run>, Rest(mut choices): Rest<Text>| {
        below(&run, choices.len()).map(|drawn| choices.swap_remove(drawn))
    });
    library.add("shuffle", |run: Rc<Run>, text: Text| {
        let mut left: Vec<char> = strings::lossy(&text).chars().collect();
        (0..left.len())
            .map(|_| below(&run, left.len()).map(|drawn| left.swap_remove(drawn)))
            .collect::<CallResult<String>>()
    });
    library.add("uuidv4", || filled([0; 16]).map(uuid));
}

pub(super) fn filled<B: AsMut<[u8]>>(mut bytes: B) -> CallResult<B> {
    aws_lc_rs::rand::fill(bytes.as_mut()).map(|()| bytes).map_err(|_| "the system has no random numbers".into())
}

/// With twice the bits that are needed, the remainder has no bias that could be measured.
fn below(run: &Run, limit: usize) -> CallResult<usize> {
    run.spend(DRAW_STEPS)?;
    let drawn = u128::from_le_bytes(filled([0; 16])?).checked_rem(limit as u128);
    drawn.map(|drawn| drawn as usize).ok_or_else(|| "there is nothing to choose from".into())
}

fn text(run: &Run, length: isize, allowed: fn(&u8) -> bool) -> CallResult<Vec<u8>> {
    let alphabet: Vec<u8> = (0..=127).filter(allowed).collect();
    (0..length).map(|_| below(run, alphabet.len()).map(|drawn| alphabet[drawn])).collect()
}

fn uuid(mut bytes: [u8; 16]) -> String {
    bytes[6] = 0x40 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}
