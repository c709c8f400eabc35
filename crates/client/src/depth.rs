//! How deeply an object may nest. The API server takes 10,000 levels, and a parser that recurses cannot.

use serde_json::Value;

use crate::ApiError;

/// How many maps and lists the parser follows into each other. The object itself is the first.
pub(crate) const MAX_READ: usize = 127;
/// `metadata.managedFields` mirrors each applied field this much further down.
const MIRRORED_BELOW: usize = 5;

/// Refuses an apply whose result could not be read back, and so never be mended by another.
///
/// A status is read without its `managedFields`.
pub(crate) fn check_apply(body: &Value, is_status: bool) -> Result<(), ApiError> {
    let limit = if is_status { MAX_READ } else { MAX_READ - MIRRORED_BELOW };
    if exceeds(body, limit) {
        return Err(ApiError::past_limit(format!("the object would nest more than {limit} deep, which is the limit")));
    }
    Ok(())
}

fn exceeds(value: &Value, limit: usize) -> bool {
    match value {
        Value::Object(fields) => limit == 0 || fields.values().any(|field| exceeds(field, limit - 1)),
        Value::Array(items) => limit == 0 || items.iter().any(|item| exceeds(item, limit - 1)),
        _ => false,
    }
}

/// A JSON text in which the maps and lists at the deepest readable level are empty.
pub(crate) fn cut(json: &str) -> String {
    let mut kept = String::new();
    let (mut depth, mut is_in_string, mut is_escaped) = (0_usize, false, false);
    for character in json.chars() {
        let depth_before = depth;
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            '{' | '[' if !is_in_string => depth += 1,
            '}' | ']' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth.min(depth_before) < MAX_READ {
            kept.push(character);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(depth: usize, innermost: &str) -> String {
        format!("{}{innermost}{}", r#"{"]\"":"#.repeat(depth - 1), "}".repeat(depth - 1))
    }

    #[test]
    fn a_text_is_cut_just_where_the_parser_stops() {
        let parses = |depth| serde_json::from_str::<Value>(&nested(depth, "[]")).is_ok();
        assert_eq!([MAX_READ, MAX_READ + 1].map(parses), [true, false]);
        assert_eq!(cut(&nested(MAX_READ - 1, "[1]")), nested(MAX_READ - 1, "[1]"));
        assert_eq!(cut(&nested(5000, "[1]")), nested(MAX_READ, "{}"));
    }

    #[test]
    fn an_apply_leaves_room_for_its_managed_fields() {
        let fits = |depth| check_apply(&serde_json::from_str(&nested(depth, "[1]")).unwrap(), false).is_ok();
        assert_eq!([122, 123].map(fits), [true, false]);
    }
}
