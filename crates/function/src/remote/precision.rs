//! The protocol carries every number as a double, which rounds whole numbers beyond 2^53. This makes that visible.

use serde_json::Value;

use crate::protocol::{Request, Resource, Response, Severity, State};
use crate::{CallError, Document};

/// From here on, a double may be the rounding of another whole number.
const FIRST_AMBIGUOUS: u128 = 1 << 53;

/// Refuses a response that hands back a number which we rounded, and warns of any that the function may have.
pub(super) fn check(request: &Request, response: &mut Response) -> Result<(), CallError> {
    let found = large_numbers_in_desired(response);
    if found.is_empty() {
        return Ok(());
    }
    let sent: Vec<i128> = documents(request).flat_map(|document| large_numbers(document)).map(|(_, n)| n).collect();
    for (field, returned) in found {
        if let Some(&exact) = sent.iter().find(|&&exact| exact != returned && exact as f64 == returned as f64) {
            return Err(CallError::Rounded { field, exact, rounded: returned });
        }
        if !sent.contains(&returned) {
            let warning = format!("{field} is {returned}, beyond 2^53, and may have been rounded: pass it as a string");
            response.add_result(Severity::Warning, warning);
        }
    }
    Ok(())
}

fn large_numbers_in_desired(response: &Response) -> Vec<(String, i128)> {
    let mut found = Vec::new();
    let mut search = |document: &Document, place: &dyn Fn() -> String| {
        found.extend(large_numbers(document).into_iter().map(|(path, n)| (format!("{path} of {}", place()), n)));
    };
    search(&response.desired.composite.resource, &|| "the composite".into());
    for (key, child) in &response.desired.resources {
        search(&child.resource, &|| format!("resource {key:?}"));
    }
    found
}

fn documents(request: &Request) -> impl Iterator<Item = &Document> {
    fn of(state: &State) -> impl Iterator<Item = &Resource> {
        state.resources.values().chain([&state.composite])
    }
    let required = request.required_resources.values().chain(request.extra_resources.values());
    let resources = of(&request.observed).chain(of(&request.desired)).chain(required.flat_map(|found| &found.items));
    resources.map(|resource| &resource.resource).chain(&request.input).chain(&request.context)
}

/// The large whole numbers in a value, with their field paths. There are almost never any, which costs nothing.
fn large_numbers(value: &Value) -> Vec<(String, i128)> {
    fn under(parent: impl Fn() -> String, value: &Value) -> impl Iterator<Item = (String, i128)> {
        large_numbers(value).into_iter().map(move |(path, number)| {
            let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
            (format!("{}{dot}{path}", parent()), number)
        })
    }
    match value {
        Value::Number(number) => {
            // The largest integers round up to a double that is no longer one.
            let huge = || number.as_f64().filter(|float| (i64::MAX as f64..=u64::MAX as f64).contains(float));
            let whole = number.as_i128().or_else(|| huge().map(|float| float as i128));
            whole.filter(|n| n.unsigned_abs() >= FIRST_AMBIGUOUS).map(|n| (String::new(), n)).into_iter().collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(i, item)| under(move || format!("[{i}]"), item)).collect()
        }
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| under(|| name.clone(), field)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use serde_json::json;

    use super::*;

    /// The warnings, or the error, when `observed` is sent and a child with `returned` comes back over the wire.
    fn outcome(observed: i64, returned: i64) -> Result<usize, String> {
        let mut request = Request::default();
        request.observed.composite = json!({"spec": {"id": observed}}).into();
        let mut response = Response::default();
        response.desired.resources.insert("db".into(), json!({"spec": {"ids": [returned]}}).into());
        let mut response = Response::decode(response.encode_to_vec().as_slice()).unwrap();
        check(&request, &mut response).map(|()| response.results.len()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_number_that_we_rounded_is_refused() {
        let error = outcome((1 << 53) + 1, (1 << 53) + 1).unwrap_err();
        assert!(
            error.starts_with(r#"spec.ids[0] of resource "db" would be 9007199254740992 in place of 9007199254740993"#)
        );
        assert!(outcome(i64::MAX, i64::MAX).is_err());
    }

    #[test]
    fn a_large_number_that_is_only_observed_or_travels_exactly_passes() {
        assert_eq!(outcome((1 << 53) + 1, 7), Ok(0));
        assert_eq!(outcome(1 << 60, 1 << 60), Ok(0));
        assert_eq!(outcome(7, (1 << 53) - 1), Ok(0));
    }

    #[test]
    fn a_large_number_of_the_functions_own_gives_a_warning() {
        assert_eq!(outcome(7, 1 << 60), Ok(1));
    }
}
