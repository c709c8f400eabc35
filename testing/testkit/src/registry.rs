//! A real registry, on loopback or on a confined node.
//!
//! Images are put straight into its storage, so it serves whatever a test wants, malformed or not, and its log shows
//! only what the program under test asked for.

mod image;
mod signing;

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use plumb_local::Process;
use serde_json::{Value, json};

pub use self::image::PackageImage;
pub use self::signing::SigningKey;
use crate::{Scratch, tool, until};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// A `docker-registry` of a test's own. It ends when it is dropped.
#[derive(Debug)]
pub struct Registry {
    process: Mutex<Option<Process>>,
    host: String,
    login: String,
    ca_pem: String,
    /// The log of the processes that have been stopped.
    earlier_log: Mutex<String>,
    scratch: Scratch,
}

/// An image in a registry.
#[derive(Clone, Debug)]
pub struct Pushed {
    /// The host, the repository and the tag.
    pub reference: String,
    /// The host and the repository.
    pub source: String,
    /// The digest of its manifest or index.
    pub digest: String,
    /// The digest of the layer with `package.yaml`. For an index, that of its first image.
    pub package_layer: String,
}

impl Registry {
    /// Starts a registry that speaks plain HTTP, to anyone.
    pub fn start() -> Self {
        Self::new(Ipv4Addr::LOCALHOST).launch(json!({}), Value::Null)
    }

    /// Starts a registry that wants a password.
    pub fn with_login(user: &str, password: &str) -> Self {
        let registry = Self { login: format!("{user}:{password}"), ..Self::new(Ipv4Addr::LOCALHOST) };
        let hash = bcrypt::hash_with_salt(password, 4, [0; 16]).unwrap();
        let path = registry.scratch.write("htpasswd", format!("{user}:{hash}\n"));
        registry.launch(json!({}), json!({"htpasswd": {"realm": "test", "path": path}}))
    }

    /// Starts a registry whose certificate only [`ca_pem`](Self::ca_pem) vouches for.
    pub fn with_tls() -> Self {
        Self::with_tls_at(Ipv4Addr::LOCALHOST)
    }

    pub(crate) fn with_tls_at(address: Ipv4Addr) -> Self {
        let made = rcgen::generate_simple_self_signed([address.to_string()]).unwrap();
        let registry = Self { ca_pem: made.cert.pem(), ..Self::new(address) };
        let certificate = registry.scratch.write("tls.crt", &registry.ca_pem);
        let key = registry.scratch.write("tls.key", made.signing_key.serialize_pem());
        registry.launch(json!({"tls": {"certificate": certificate, "key": key}}), Value::Null)
    }

    fn new(address: Ipv4Addr) -> Self {
        let port = plumb_local::free_port().unwrap();
        Self {
            process: Mutex::default(),
            host: format!("{address}:{port}"),
            login: "nobody:nothing".into(),
            ca_pem: String::new(),
            earlier_log: Mutex::default(),
            scratch: Scratch::default(),
        }
    }

    fn launch(self, mut http: Value, auth: Value) -> Self {
        http["addr"] = self.host.as_str().into();
        let storage = json!({"filesystem": {"rootdirectory": self.scratch.join("storage")}});
        let mut config = json!({"version": "0.1", "log": {"level": "error"}, "storage": storage, "http": http});
        if !auth.is_null() {
            config["auth"] = auth;
        }
        self.scratch.write("config.yaml", config.to_string());
        self.resume();
        self
    }

    /// Makes it unreachable.
    pub fn stop(&self) {
        let Some(mut process) = self.process.lock().take() else { return };
        process.kill();
        self.earlier_log.lock().push_str(&fs::read_to_string(process.log()).unwrap());
    }

    /// Starts it again, with the same port and content.
    pub fn resume(&self) {
        self.stop();
        let mut command = tool("docker-registry");
        command.arg("serve").arg(self.scratch.join("config.yaml")).env("OTEL_TRACES_EXPORTER", "none");
        let mut process = Process::spawn("docker-registry", &mut command, self.scratch.join("registry.log"))
            .unwrap_or_else(|error| panic!("{error}"));
        until("the registry listens", || {
            process.check().unwrap_or_else(|error| panic!("{error}"));
            TcpStream::connect(&self.host).is_ok()
        });
        *self.process.lock() = Some(process);
    }

    /// Its address and port.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The certificate to trust, if it has TLS.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// A `.dockerconfigjson` with its login.
    pub fn docker_config(&self) -> String {
        json!({"auths": {&self.host: {"auth": STANDARD.encode(&self.login)}}}).to_string()
    }

    /// The requests that it has answered, each as method and path.
    pub fn requests(&self) -> Vec<String> {
        let current = self.process.lock().as_ref().map(|process| fs::read_to_string(process.log()).unwrap());
        let log = self.earlier_log.lock().clone() + &current.unwrap_or_default();
        let request = |line: &str| Some(line.split_once("] \"")?.1.split_once(" HTTP/")?.0.to_owned());
        log.lines().filter_map(request).collect()
    }

    /// Stores an image as `REPOSITORY:TAG`. A tag that exists is moved.
    pub fn push(&self, name: &str, image: &PackageImage) -> Pushed {
        let (manifest, package_layer) = self.store_image(name, image);
        Pushed { package_layer, ..self.push_manifest(name, &manifest) }
    }

    /// Stores an index of images for several platforms.
    pub fn push_index(&self, name: &str, images: &[PackageImage]) -> Pushed {
        let stored = Vec::from_iter(images.iter().map(|image| self.store_image(name, image)));
        let entries = Vec::from_iter(stored.iter().zip(images).map(|((manifest, _), image)| {
            let (digest, size) = (self.push_manifest(name, manifest).digest, manifest.to_string().len());
            json!({"mediaType": MANIFEST, "digest": digest, "size": size, "platform": image.platform})
        }));
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries});
        Pushed { package_layer: stored[0].1.clone(), ..self.push_manifest(name, &index) }
    }

    /// Stores any manifest as `REPOSITORY:TAG`.
    pub fn push_manifest(&self, name: &str, manifest: &Value) -> Pushed {
        let (repository, tag) = name.split_once(':').expect("the name has a tag");
        let digest = self.store(manifest.to_string().as_bytes());
        self.link(repository, &format!("_manifests/revisions/{}", digest.replace(':', "/")), &digest);
        self.link(repository, &format!("_manifests/tags/{tag}/current"), &digest);
        let source = format!("{}/{repository}", self.host);
        Pushed { reference: format!("{source}:{tag}"), source, digest, package_layer: String::new() }
    }

    /// What is stored under a digest.
    pub fn blob(&self, digest: &str) -> Vec<u8> {
        fs::read(self.data(digest)).unwrap()
    }

    /// From now on a blob or a manifest is served with these bytes.
    pub fn replace(&self, digest: &str, bytes: &[u8]) {
        fs::write(self.data(digest), bytes).unwrap();
    }

    /// Changes a blob or a manifest so that only its digest tells.
    pub fn tamper(&self, digest: &str) {
        const GZIP_TIME: usize = 4;
        let mut bytes = self.blob(digest);
        if bytes.starts_with(b"{") {
            bytes.push(b' ');
        } else {
            bytes[GZIP_TIME] ^= 1;
        }
        self.replace(digest, &bytes);
    }

    /// Returns the image's manifest, and the digest of the package's layer.
    fn store_image(&self, name: &str, image: &PackageImage) -> (Value, String) {
        const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
        let mut layers = Vec::from_iter(image.layers().map(|bytes| self.store_blob(name, LAYER, &bytes)));
        if !image.is_flattened {
            layers[0]["annotations"] = json!({"io.crossplane.xpkg": "base"});
        }
        let package_layer = layers[0]["digest"].as_str().unwrap().to_owned();
        (self.manifest(name, &image.config(), &layers), package_layer)
    }

    fn manifest(&self, name: &str, config: &Value, layers: &[Value]) -> Value {
        let config = self.store_blob(name, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes());
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})
    }

    fn store_blob(&self, name: &str, media_type: &str, bytes: &[u8]) -> Value {
        let digest = self.store(bytes);
        self.link(name.split(':').next().unwrap(), &format!("_layers/{}", digest.replace(':', "/")), &digest);
        json!({"mediaType": media_type, "digest": digest, "size": bytes.len()})
    }

    fn store(&self, bytes: &[u8]) -> String {
        let digest = digest_of(bytes);
        write(self.data(&digest), bytes);
        digest
    }

    fn link(&self, repository: &str, place: &str, digest: &str) {
        write(self.stored(&format!("repositories/{repository}/{place}/link")), digest.as_bytes());
    }

    fn data(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.stored(&format!("blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    fn stored(&self, path: &str) -> PathBuf {
        self.scratch.join("storage/docker/registry/v2").join(path)
    }
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

/// The registry may be reading the file, and another thread may be writing the same blob.
fn write(path: PathBuf, bytes: &[u8]) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let new = tempfile::NamedTempFile::new_in(folder).unwrap();
    fs::write(&new, bytes).unwrap();
    new.persist(&path).unwrap();
}
