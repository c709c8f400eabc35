//! JSON, YAML, base 64 and 32, and digests.

use std::rc::Rc;

use data_encoding::BASE32;
use serde::de::IgnoredAny;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::call::Library;
use crate::go::json::{self, Style};
use crate::go::{self, strings};
use crate::run::{BYTES_PER_STEP, Run};
use crate::value::{Text, Value};
use crate::{CallError, CallResult, unsupported, yaml};

/// Parsed text takes several times its own room.
const PARSED_BYTES_PER_STEP: usize = 2;

pub(super) fn add(library: &mut Library) {
    library.add("toJson", |run: Rc<Run>, value: Value| json_or_nothing(&run, &value, Style::Compact));
    library.add("toPrettyJson", |run: Rc<Run>, value: Value| json_or_nothing(&run, &value, Style::Pretty));
    library.add("mustToJson", |value: Value| json::marshal(&value, Style::Compact));
    library.add("mustToPrettyJson", |value: Value| json::marshal(&value, Style::Pretty));
    library.add("toRawJson mustToRawJson", |value: Value| json::marshal(&value, Style::Raw));
    library.add("fromJson", |run: Rc<Run>, text: String| from_json(&run, &text));
    library.add("mustFromJson", |run: Rc<Run>, text: String| {
        from_json(&run, &text)?.ok_or_else(|| CallError::from("this is not JSON"))
    });
    library.add("toYaml", |run: Rc<Run>, value: Value| -> CallResult<_> {
        // Its JSON is shorter, and has a limit. This keeps the page from growing far beyond that.
        json_or_nothing(&run, &value, Style::Raw)?;
        Ok(run.yaml(&value, 0)?.to_document())
    });
    library.add("fromYaml", |run: Rc<Run>, text: String| {
        run.spend(text.len() / PARSED_BYTES_PER_STEP).and_then(|()| yaml::read(&run, &text))
    });

    library.add("b64enc", |text: Text| strings::to_base64(&text));
    // Sprig returns the error as if it were the text.
    library.add("b64dec", |text: Text| match strings::from_damaged_base64(&text) {
        (_, Some(at)) => format!("illegal base64 data at input byte {at}").into_bytes(),
        (decoded, None) => decoded,
    });
    library.add("b32enc", |text: Text| BASE32.encode(&text));
    library.add("b32dec", |text: String| {
        let digits = text.replace(['\r', '\n'], "");
        let padded_once = !digits.trim_end_matches('=').contains('=');
        BASE32.decode(digits.as_bytes()).ok().filter(|_| padded_once).ok_or_else(|| unsupported("malformed base 32"))
    });

    library.add("sha1sum", |text: Text| hex::encode(Sha1::digest(text)));
    library.add("sha256sum", |text: Text| hex::encode(Sha256::digest(text)));
    library.add("sha512sum", |text: Text| hex::encode(Sha512::digest(text)));
    library.add("adler32sum", |text: Text| adler2::adler32_slice(&text).to_string());
}

/// Sprig hides Go's errors here. Our own limits still apply.
fn json_or_nothing(run: &Run, value: &Value, style: Style) -> CallResult<String> {
    match json::marshal(value, style) {
        // There is no result to pay for, and no telling how far it got.
        Err(go::Error::NotFinite) => run.spend(go::MAX_TEXT / BYTES_PER_STEP).map(|()| String::new()),
        other => Ok(other?),
    }
}

/// All numbers are floats. Gives `None` for what is not JSON.
fn from_json(run: &Run, text: &str) -> CallResult<Option<Value>> {
    run.spend(text.len() / PARSED_BYTES_PER_STEP)?;
    match serde_json::from_str(text) {
        Ok(json) => Ok(Some(Value::from_json(&json, |number| number.as_f64().unwrap_or_default().into()))),
        Err(_) if serde_json::from_str::<IgnoredAny>(text).is_err() => Ok(None),
        Err(_) => Err(unsupported("JSON that nests 128 deep, overflows a float or has half a surrogate pair")),
    }
}
