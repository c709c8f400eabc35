//! The gRPC call itself. It deals in bytes, so that a request is encoded once for its tag, its call and any retry.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use opentelemetry::propagation::Injector;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::{MetadataKey, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::CallError;
use crate::protocol::{Request, RequestMeta};

/// The largest request or response.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The digest of a request.
pub(super) type Tag = [u8; 32];

#[derive(Clone, Copy)]
pub(super) enum Version {
    V1,
    V1beta1,
}

impl Version {
    pub(super) fn method(self) -> &'static str {
        match self {
            Self::V1 => "/apiextensions.fn.proto.v1.FunctionRunnerService/RunFunction",
            Self::V1beta1 => "/apiextensions.fn.proto.v1beta1.FunctionRunnerService/RunFunction",
        }
    }
}

pub(super) fn encode(request: &Request) -> Result<(Bytes, Tag), CallError> {
    let mut bytes = request.encode_to_vec();
    let tag: Tag = Sha256::digest(&bytes).into();
    // Protobuf merges a message field that occurs twice, so the tag can follow what it is the digest of.
    prost::encoding::message::encode(1, &RequestMeta { tag: hex::encode(tag), capabilities: Vec::new() }, &mut bytes);
    if bytes.len() > MAX_MESSAGE_BYTES {
        let message = format!("the request is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
        return Err(CallError::Refused { code: Code::ResourceExhausted, message });
    }
    Ok((bytes.into(), tag))
}

pub(super) async fn call(
    channel: Channel,
    version: Version,
    bytes: Bytes,
    deadline: Duration,
) -> Result<Bytes, Status> {
    let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let mut request = tonic::Request::new(bytes);
    request.set_timeout(deadline);
    opentelemetry::global::get_text_map_propagator(|context| context.inject(&mut Headers(request.metadata_mut())));
    Ok(client.unary(request, PathAndQuery::from_static(version.method()), Verbatim).await?.into_inner())
}

/// Carries the trace's context to the function, if traces are on.
struct Headers<'a>(&'a mut MetadataMap);

impl Injector for Headers<'_> {
    fn set(&mut self, key: &str, value: String) {
        if let (Ok(key), Ok(value)) = (MetadataKey::from_bytes(key.as_bytes()), value.parse()) {
            self.0.insert(key, value);
        }
    }
}

/// A codec that sends and receives bytes as they are.
#[derive(Clone, Copy)]
struct Verbatim;

impl Codec for Verbatim {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, item: Bytes, buf: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buf.put(item);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buf: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buf.copy_to_bytes(buf.remaining())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_tag_joins_the_requests_meta_and_follows_its_content() {
        let meta = RequestMeta { tag: String::new(), capabilities: vec![1, 2] };
        let request =
            |word| Request { meta: meta.clone(), input: Some(json!({"a": word}).into()), ..Request::default() };
        let (bytes, tag) = encode(&request("one")).unwrap();
        assert_eq!(Request::decode(bytes).unwrap().meta, RequestMeta { tag: hex::encode(tag), ..meta.clone() });
        assert_eq!(encode(&request("one")).unwrap().1, tag);
        assert_ne!(encode(&request("two")).unwrap().1, tag);
    }

    #[test]
    fn a_request_ends_just_at_the_limit() {
        let request = |length| Request { input: Some(json!({"a": "a".repeat(length)}).into()), ..Request::default() };
        let size = |length| encode(&request(length)).map(|(bytes, _)| bytes.len());
        // From this length on, each prefix has four bytes.
        let room = MAX_MESSAGE_BYTES - (size(1 << 21).unwrap() - (1 << 21));
        assert!(size(room + 1).unwrap_err().to_string().ends_with("limit of 64 MiB"));
        assert_eq!(size(room), Ok(MAX_MESSAGE_BYTES));
    }
}
