//! As much of a kubelet as port-forwarding needs. Every pod's ports are those of loopback.

use std::net::Ipv4Addr;
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use plumb_local::Credentials;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::{RUNTIME, block_on, server};

/// Each frame begins with its channel. A port has one for data and one for errors.
const DATA: u8 = 0;
const ERRORS: u8 = 1;

/// It stops when dropped.
pub struct Kubelet {
    port: u16,
    task: JoinHandle<()>,
}

impl Kubelet {
    /// Any certificate will do, since the test cluster's API server does not check it.
    pub fn start(credentials: &Credentials) -> Self {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let port = listener.local_addr().unwrap().port();
        let acceptor = TlsAcceptor::from(Arc::new(server::tls(credentials, WebPkiClientVerifier::no_client_auth())));
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(forward(socket, acceptor.clone()));
            }
        });
        Self { port, task }
    }

    /// The status that leads the API server here.
    pub fn node_status(&self) -> Value {
        json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        })
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(socket: TcpStream, acceptor: TlsAcceptor) -> Option<()> {
    let mut port = None;
    let agree = |request: &Request, mut response: Response| {
        port = request.uri().query().and_then(|query| query.strip_prefix("port=")?.parse::<u16>().ok());
        response.headers_mut().insert("sec-websocket-protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(response)
    };
    let mut tunnel = tokio_tungstenite::accept_hdr_async(acceptor.accept(socket).await.ok()?, agree).await.ok()?;
    let frame = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA, ERRORS] {
        tunnel.send(frame(channel, &port?.to_le_bytes())).await.ok()?;
    }
    let (mut pod, mut buffer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port?)).await.ok()?, vec![0; 4096]);
    loop {
        tokio::select! {
            message = tunnel.next() => pod.write_all(message?.ok()?.into_data().strip_prefix(&[DATA])?).await.ok()?,
            read = pod.read(&mut buffer) => {
                let length = read.ok().filter(|length| *length > 0)?;
                tunnel.send(frame(DATA, &buffer[..length])).await.ok()?;
            }
        }
    }
}
