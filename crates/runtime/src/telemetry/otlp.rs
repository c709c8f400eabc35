//! Sends spans to a collector, by OTLP over gRPC. The SDK reads most `OTEL_*` variables itself, and this the rest.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

/// The tracer provider, if traces are asked for.
pub(super) fn provider(collector: Option<&str>) -> Result<Option<SdkTracerProvider>> {
    if !is_asked_for(collector.is_some(), variable)? {
        return Ok(None);
    }
    let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic().with_tls_config(tls()?);
    if let Some(collector) = collector {
        builder = builder.with_endpoint(collector);
    }
    let otlp = builder.build()?;
    let exporter = Exporter { otlp, is_failing: AtomicBool::new(false) };
    Ok(Some(SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build()))
}

fn is_asked_for(has_flag: bool, variable: impl Fn(&str) -> Option<String>) -> Result<bool> {
    let exporters = variable("OTEL_TRACES_EXPORTER");
    let is_asked_for = match exporters.as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
        _ if has_flag => true,
        None => setting("ENDPOINT", &variable).is_some(),
        Some("none") => false,
        Some(listed) if listed.split(',').any(|it| it.trim() == "otlp") => true,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}, and only otlp is supported"),
    };
    match setting("PROTOCOL", &variable).filter(|protocol| is_asked_for && !has_flag && protocol != "grpc") {
        Some(protocol) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {protocol:?}, and only grpc is supported"),
        None => Ok(is_asked_for),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A setting of the exporter: the one for traces, or else the one for all signals.
fn setting(name: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The TLS settings, which apply only to an `https` endpoint.
fn tls() -> Result<ClientTlsConfig> {
    let pem = |name| {
        let read =
            |path| std::fs::read(&path).with_context(|| format!("cannot read {path} (OTEL_EXPORTER_OTLP_{name})"));
        setting(name, variable).map(read).transpose()
    };
    let tls = match pem("CERTIFICATE")? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => {
            let mut system = rustls::RootCertStore::empty();
            system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            ClientTlsConfig::new().trust_anchors(system.roots)
        }
    };
    match (pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => Ok(tls.identity(Identity::from_pem(certificate, key))),
        (None, None) => Ok(tls),
        _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"),
    }
}

fn resource() -> Resource {
    let builder = || Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let given = builder().build();
    let name = given.get(&Key::from_static_str("service.name"));
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return given;
    }
    builder().with_service_name("plumbline").build()
}

/// Tells of an outage once. The SDK would drop the spans without a word.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        let was_failing = self.is_failing.swap(outcome.is_err(), Ordering::Relaxed);
        if !was_failing && let Err(error) = &outcome {
            tracing::warn!(%error, "cannot send traces; they are dropped meanwhile");
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_are_off_unless_asked_for() {
        let decide = |has_flag, set: &[(&str, &str)]| {
            let variable = |name: &str| set.iter().find(|(it, _)| name.ends_with(it)).map(|(_, it)| (*it).to_owned());
            is_asked_for(has_flag, variable).ok()
        };
        let endpoint = ("OTLP_ENDPOINT", "set");
        assert_eq!(decide(false, &[("OTLP_PROTOCOL", "http/json")]), Some(false));
        assert_eq!(decide(false, &[endpoint]), Some(true));
        assert_eq!(decide(false, &[("TRACES_EXPORTER", "console, otlp")]), Some(true));
        assert_eq!(decide(false, &[endpoint, ("TRACES_EXPORTER", "none")]), Some(false));
        assert_eq!(decide(true, &[("SDK_DISABLED", "TRUE")]), Some(false));
        assert_eq!(decide(false, &[endpoint, ("TRACES_PROTOCOL", "http/protobuf")]), None);
        assert_eq!(decide(false, &[("TRACES_EXPORTER", "zipkin")]), None);
    }
}
