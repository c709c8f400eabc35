//! Gives JSON values the CEL types and field names that their schema implies.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cel::Env;
use cel::common::types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use plumb_object::json::text;
use serde_json::Value;

pub(super) struct Converter<'a> {
    pub(super) env: &'a Env,
    /// The text of the rule that will read the value.
    pub(super) rule: &'a str,
}

impl Converter<'_> {
    /// Leaves out fields that are null, which count as absent.
    pub(super) fn convert<'v>(&self, value: &'v Value, schema: &Value) -> Box<dyn Val + 'v> {
        match value {
            Value::Null => Box::new(CelNull),
            Value::Bool(flag) => Box::new(CelBool::from(*flag)),
            Value::Number(number) => match number.as_i64() {
                Some(integer) if schema["type"] != "number" => Box::new(CelInt::from(integer)),
                _ => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
            },
            Value::String(string) => match self.formatted(string, text(&schema["format"])) {
                Some(typed) => typed,
                None => Box::new(CelString::from(string.as_str())),
            },
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.convert(item, &schema["items"])).collect();
                Box::new(CelList::from(items))
            }
            Value::Object(fields) => {
                let mut entries = HashMap::new();
                for (name, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
                    let declared = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    entries.insert(self.key(name), self.convert(field, declared));
                }
                Box::new(CelMap::from(entries))
            }
        }
    }

    /// A field's escaped name if the rule uses that, and otherwise its own.
    fn key<'v>(&self, name: &'v str) -> CelMapKey<'v> {
        let escaped = name
            .replace("__", "__underscores__")
            .replace('.', "__dot__")
            .replace('-', "__dash__")
            .replace('/', "__slash__");
        let as_keyword = format!("__{name}__");
        for spelling in [escaped, as_keyword] {
            if spelling != name && self.rule.contains(&spelling) {
                return CelMapKey::from(spelling);
            }
        }
        CelMapKey::from(name)
    }

    /// The value of a string whose format stands for another type.
    fn formatted(&self, string: &str, format: &str) -> Option<Box<dyn Val>> {
        match format {
            "byte" => Some(Box::new(CelBytes::from(BASE64_STANDARD.decode(string).ok()?))),
            "date" => self.call("timestamp", format!("{string}T00:00:00Z")),
            "date-time" => self.call("timestamp", string.to_owned()),
            "duration" => self.call("duration", string.to_owned()),
            _ => None,
        }
    }

    fn call(&self, function: &str, argument: String) -> Option<Box<dyn Val>> {
        let arguments = vec![CowVal::owned(CelString::from(argument))];
        let function = self.env.find_overload(function, &arguments)?;
        function(arguments).ok().map(CowVal::into_owned)
    }
}
