mod functions;
mod language;
mod limits;
mod properties;

use std::sync::LazyLock;

use serde_json::json;

use super::*;

static LIBRARY: LazyLock<Library> = LazyLock::new(Library::standard);

fn render_on(source: &str, data: &serde_json::Value, missing_key: MissingKey) -> Result<String, String> {
    let at_offset = |error: Error| format!("{}: {}", Position::of(source, error.at), error.message);
    let template = Template::parse(source, Delimiters::new("", ""), &LIBRARY).map_err(at_offset)?;
    let rendered =
        template.render(Value::from_object(data), Options { missing_key, ..Options::default() }).map_err(at_offset)?;
    Ok(crate::go::strings::lossy(&rendered.text))
}

fn render(source: &str) -> Result<String, String> {
    let data = json!({
        "name": "shop", "size": 3, "ratio": 0.5, "nothing": null, "zones": ["b", "a"], "tags": {"tier": "web", "app": "shop"},
    });
    render_on(source, &data, MissingKey::default())
}

/// Checks the output of templates.
#[track_caller]
fn gives(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(render(source).as_deref(), Ok(*expected), "{source}");
    }
}

/// Checks that the errors of templates hold these words.
#[track_caller]
fn fails(cases: &[(&str, &str)]) {
    for (source, words) in cases {
        let outcome = render(source);
        assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{source:.200}: {outcome:?}");
    }
}
