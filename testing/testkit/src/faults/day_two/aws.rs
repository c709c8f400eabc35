//! Tokens in AWS: a message in a queue, or an item in a table. A resource is named after its schedule.

use serde_json::{Value, json};

use super::manifests::retention;
use super::plan::RootKind;
use crate::aws::{ACCOUNT, Moto, REGION};
use crate::object::items;

pub(super) struct Resource<'a> {
    pub(super) root_kind: RootKind,
    pub(super) name: &'a str,
}

impl Resource<'_> {
    pub(super) fn store(&self, token: &str) -> Result<Value, String> {
        match self.root_kind {
            RootKind::Table => self.on_table("PutItem", json!({"Item": {"id": {"S": token}}})),
            _ => self.on_queue("SendMessage", json!({"MessageBody": token})),
        }
    }

    /// Looks without taking anything away.
    pub(super) fn holds(&self, token: &str) -> bool {
        let content = match self.root_kind {
            RootKind::Table => self.on_table("Scan", json!({})),
            _ => self.on_queue("ReceiveMessage", json!({"VisibilityTimeout": 0})),
        };
        content.is_ok_and(|content| content.to_string().contains(token))
    }

    pub(super) fn has_size(&self, size: i64) -> bool {
        if self.root_kind != RootKind::Table {
            return self.attributes().is_ok_and(|it| it["Attributes"]["MessageRetentionPeriod"] == retention(size));
        }
        let arn = format!("arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{}", self.name);
        let listed = Moto::get().dynamodb("ListTagsOfResource", json!({"ResourceArn": arn})).unwrap_or_default();
        items(&listed["Tags"]).contains(&json!({"Key": "size", "Value": size.to_string()}))
    }

    pub(super) fn exists(&self) -> bool {
        match self.root_kind {
            RootKind::Table => self.on_table("DescribeTable", json!({})).is_ok(),
            _ => self.attributes().is_ok(),
        }
    }

    fn attributes(&self) -> Result<Value, String> {
        self.on_queue("GetQueueAttributes", json!({"AttributeNames": ["All"]}))
    }

    fn on_queue(&self, operation: &str, mut input: Value) -> Result<Value, String> {
        input["QueueUrl"] = format!("{}/{ACCOUNT}/{}", Moto::get().url, self.name).into();
        Moto::get().sqs(operation, input)
    }

    fn on_table(&self, operation: &str, mut input: Value) -> Result<Value, String> {
        input["TableName"] = self.name.into();
        Moto::get().dynamodb(operation, input)
    }
}
