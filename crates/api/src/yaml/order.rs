//! The order of keys: runs of digits by their value, and all else before letters.

use serde_json::{Map, Value};

pub(super) fn sorted(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    sort(fields.iter(), false)
}

/// In the dialect of v3, letters come first after a digit.
pub(super) fn sorted_v3<V>(fields: impl Iterator<Item = (String, V)>) -> Vec<(String, V)> {
    sort(fields, true)
}

fn sort<K: AsRef<str>, V>(fields: impl Iterator<Item = (K, V)>, v3: bool) -> Vec<(K, V)> {
    // The order has cycles (2 < 10 < 1a < 2), on which the standard sorts may panic.
    let mut sorted: Vec<(K, V)> = Vec::new();
    for field in fields {
        sorted.insert(sorted.partition_point(|(key, _)| precedes(key.as_ref(), field.0.as_ref(), v3)), field);
    }
    sorted
}

fn precedes(a: &str, b: &str, v3: bool) -> bool {
    let Some(((at, x), y)) = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y) else {
        return a.len() < b.len();
    };
    if v3 && x.is_alphabetic() != y.is_alphabetic() && a[..at].ends_with(|c: char| c.is_ascii_digit()) {
        return x.is_alphabetic();
    }
    if x.is_alphabetic() || y.is_alphabetic() {
        return (x.is_alphabetic(), x) < (y.is_alphabetic(), y);
    }
    // Zeros count once the number has begun, and a leading 1 makes them do so.
    let begun = a[..at].bytes().rev().take_while(u8::is_ascii_digit).any(|digit| digit != b'0');
    let lead = i64::from(begun && (x == '0' || y == '0'));
    (digit_run(lead, &a[at..]), x) < (digit_run(lead, &b[at..]), y)
}

/// The value and the length of the digits at the start. The value wraps as Go's does.
fn digit_run(lead: i64, text: &str) -> (i64, usize) {
    let digits = text.bytes().take_while(u8::is_ascii_digit).map(|digit| i64::from(digit - b'0'));
    digits.fold((lead, 0), |(value, length), digit| (value.wrapping_mul(10).wrapping_add(digit), length + 1))
}
