//! Connection details: fields of objects in the target's cluster.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_managed::hidden::Hidden;
use plumb_managed::{ConnectionDetails, Failure};
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::redact::redacted_fields;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_runtime::ReconcileContext;
use serde_json::Value;

use super::TARGETS;
use super::accessors::invalid;
use crate::access::Connection;
use crate::api::object::ConnectionDetail;

/// The validated entries of `spec.connectionDetails`.
pub(super) struct DetailSources(Vec<Detail>);

struct Detail {
    source: ObjectRef,
    path: FieldPath,
    key: String,
}

impl DetailSources {
    pub(super) fn new(details: &[ConnectionDetail]) -> Result<Self, Failure> {
        let mut sources = Vec::new();
        for (index, detail) in details.iter().enumerate() {
            sources.push(Detail::new(detail).map_err(|why| invalid(format!("spec.connectionDetails[{index}].{why}")))?);
        }
        Ok(Self(sources))
    }

    pub(super) async fn gather(
        &self,
        ctx: &ReconcileContext,
        connection: &Connection,
    ) -> Result<ConnectionDetails, Failure> {
        let mut gathered = ConnectionDetails::new();
        for detail in &self.0 {
            let value = detail.read(ctx, connection).await;
            let value = value.map_err(|failure| failure.while_trying_to(format_args!("read {}", detail.source)))?;
            gathered.insert(detail.key.clone(), value);
        }
        Ok(gathered)
    }
}

impl Detail {
    fn new(detail: &ConnectionDetail) -> Result<Self, String> {
        let given = |value: &Option<String>| value.clone().filter(|text| !text.is_empty());
        let required = |value, field| given(value).ok_or_else(|| format!("{field} is required"));
        Ok(Self {
            source: ObjectRef {
                r#type: TypeRef::new(required(&detail.api_version, "apiVersion")?, required(&detail.kind, "kind")?),
                namespace: given(&detail.namespace),
                name: required(&detail.name, "name")?,
            },
            path: required(&detail.field_path, "fieldPath")?.parse().map_err(|error| format!("fieldPath: {error}"))?,
            key: required(&detail.to_connection_secret_key, "toConnectionSecretKey")?,
        })
    }

    async fn read(&self, ctx: &ReconcileContext, connection: &Connection) -> Result<Vec<u8>, Failure> {
        let api = connection.api(ctx, &self.source.r#type).await?;
        let key = api.key(self.source.namespace.as_deref(), &self.source.name);
        let found = ctx.get(&api, &key, TARGETS).await.map_err(|error| connection.failure(error))?;
        let mut source = found.ok_or_else(|| Failure::retryable("it does not exist"))?.json()?;
        if let Some(hidden) = Hidden::of(&source)
            && self.path.find(&source).is_some_and(|value| !redacted_fields(value).is_empty())
        {
            let secret = hidden.secret(ctx, &connection.client.cluster).await;
            let secret = secret.map_err(|error| connection.failure(error))?;
            source = hidden.restore(&source, secret.as_deref()).map_err(Failure::retryable)?.into();
        }
        let value = self.path.get(&source).map_err(|error| Failure::retryable(error.to_string()))?;
        if source.is_secret() && self.path.segments().first() == Some(&Segment::Field("data".into())) {
            let decoded = value.as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
            return decoded.ok_or_else(|| Failure::retryable(format!("{} is not one entry of its data", self.path)));
        }
        Ok(as_go_prints(value).into_bytes())
    }
}

/// A value as Go's `%v` prints it. The real provider publishes this form, and not JSON.
fn as_go_prints(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(as_go_prints).collect::<Vec<_>>().join(" ")),
        Value::Object(fields) => {
            let entries: Vec<_> = fields.iter().map(|(key, value)| format!("{key}:{}", as_go_prints(value))).collect();
            format!("map[{}]", entries.join(" "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_printed_as_go_prints_them() {
        assert_eq!(as_go_prints(&json!({"b": [1, "x", null], "a": true, "c": 0.5})), "map[a:true b:[1 x <nil>] c:0.5]");
    }
}
