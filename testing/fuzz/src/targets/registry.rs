//! A registry on loopback, since pulling is the only way to an [`Image`].

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use plumb_xpkg::{Client, Credentials, Digest, Image, Options, Platform};
use serde_json::{Value, json};

use crate::{Outcome, block_on};

static BLOBS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

static ADDRESS: LazyLock<io::Result<SocketAddr>> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream))));
    address
});

pub(super) fn manifest(config: &[u8], layers: &[Vec<u8>]) -> Vec<u8> {
    let describe = |blob: &[u8]| json!({"digest": Digest::of(blob), "size": blob.len()});
    let layers: Value = layers.iter().map(|layer| describe(layer)).collect();
    json!({"schemaVersion": 2, "config": describe(config), "layers": layers}).to_string().into_bytes()
}

pub(super) fn pull(config: &[u8], layers: Vec<Vec<u8>>, cache: &Path) -> Outcome<Image> {
    let manifest = manifest(config, &layers);
    let reference = format!("{}/image", ADDRESS.as_ref()?).parse()?;
    let digest = Digest::of(&manifest);
    *BLOBS.lock().unwrap_or_else(PoisonError::into_inner) = [layers, vec![manifest, config.into()]].concat();
    let client = Client::new(Options { insecure_skip_tls_verify: true, ..Options::new(cache) })?;
    Ok(block_on(client.image(&reference, &digest, &Platform::linux(), &Credentials::default()))??)
}

/// Closes the connection at the greeting of TLS, after which the client tries plain text.
fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    if !reader.fill_buf()?.starts_with(b"GET ") {
        return Ok(());
    }
    let request: String = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let blobs = BLOBS.lock().unwrap_or_else(PoisonError::into_inner);
    let blob = blobs.iter().find(|blob| request.contains(Digest::of(blob).as_str())).ok_or(io::ErrorKind::NotFound)?;
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", blob.len());
    stream.write_all(&[head.as_bytes(), blob].concat())
}
