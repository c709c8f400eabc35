//! A provider's admission webhook, which refuses whatever is called `bad`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use plumb_local::Credentials;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// Serves until the tests end.
pub(super) fn serve(credentials: &Credentials) -> SocketAddr {
    let chain = CertificateDer::pem_file_iter(credentials.certificate()).unwrap().map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_file(credentials.key()).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(review(socket, config.clone()))));
    address
}

fn review(socket: TcpStream, config: Arc<ServerConfig>) -> io::Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket));
    let headers = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = headers.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0)))?;
    let request = review["request"].take();
    review["response"] =
        json!({"uid": request["uid"], "allowed": request["name"] != "bad", "status": {"message": "a bad name"}});
    let body = review.to_string();
    let headers = format!("Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}", body.len());
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}")
}
