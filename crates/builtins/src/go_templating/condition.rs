//! Crossplane's condition, as the Go struct that `getResourceCondition` returns.

use std::any::Any;
use std::rc::Rc;

use plumb_go_template::go::time::Time;
use plumb_go_template::{NamedText, Object, Struct, Value};
use serde::Deserialize;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a condition")]
pub(super) struct Condition {
    pub(super) r#type: Option<String>,
    pub(super) status: Option<String>,
    pub(super) last_transition_time: Option<Time>,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
    pub(super) observed_generation: Option<i64>,
}

impl Struct for Condition {
    fn go_type(&self) -> &'static str {
        "common.Condition"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let named = |text: &Option<String>, go_type| {
            Value::Named(Rc::new(NamedText { text: text.as_deref().unwrap_or_default().as_bytes().into(), go_type }))
        };
        vec![
            ("Type", named(&self.r#type, "common.ConditionType")),
            ("Status", named(&self.status, "v1.ConditionStatus")),
            ("LastTransitionTime", Object::WrappedTime(self.last_transition_time.clone().unwrap_or_default()).into()),
            ("Reason", named(&self.reason, "common.ConditionReason")),
            ("Message", self.message.as_deref().unwrap_or_default().into()),
            ("ObservedGeneration", self.observed_generation.unwrap_or_default().into()),
        ]
    }

    fn json_fields(&self) -> Vec<(String, Value)> {
        let mut fields = Vec::new();
        for (name, value) in self.fields() {
            let omits_empty = matches!(name, "Message" | "ObservedGeneration");
            if value.is_true() || !omits_empty {
                fields.push((name[..1].to_lowercase() + &name[1..], value));
            }
        }
        fields
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }
}
