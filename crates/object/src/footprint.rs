//! Estimates of the memory that JSON takes as a tree. Small maps make that up to a hundred times its text.

use serde_json::Value;

/// A map that has an entry takes room for eleven at once.
pub const MAP_BYTES: usize = 640;
/// An entry of a map or an item of a list, with the spare room beside it and the rounding of its strings.
pub const PART_BYTES: usize = 48;

/// About how many bytes a tree takes.
pub fn of_tree(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| PART_BYTES + of_tree(item)).sum(),
        Value::Object(fields) if !fields.is_empty() => {
            MAP_BYTES + fields.iter().map(|(name, field)| PART_BYTES + name.len() + of_tree(field)).sum::<usize>()
        }
        _ => 0,
    }
}

/// About how many bytes a text without whitespace, as the API server sends it, would take as a tree.
pub fn of_text(json: &str) -> usize {
    let count = |wanted| memchr::memchr_iter(wanted, json.as_bytes()).count();
    let maps = memchr::memmem::find_iter(json.as_bytes(), b"{\"").count();
    maps * (MAP_BYTES + PART_BYTES) + count(b',') * PART_BYTES + json.len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_and_its_tree_are_estimated_alike() {
        let rule = json!({"id": "0123456789abcdef", "ports": {"from": 1, "to": 2}, "none": {}, "list": [1, 2, 3]});
        for value in [json!({"rules": vec![rule; 100]}), json!({"data": "x".repeat(100_000)})] {
            let (text, tree) = (of_text(&value.to_string()), of_tree(&value));
            assert!(text.abs_diff(tree) < tree / 10, "{text} and {tree}");
        }
        assert!(of_tree(&json!(vec![json!({"a": 1}); 100])) > 100 * MAP_BYTES);
    }
}
