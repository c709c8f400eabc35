//! Signatures in the form that `cosign sign --key` stores.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{KeyPair, SigningKey as _};
use serde_json::json;

use super::{Pushed, Registry};

/// A key pair.
#[derive(Debug)]
pub struct SigningKey(KeyPair);

impl SigningKey {
    /// One of ECDSA P-256, like cosign's.
    pub fn generate() -> Self {
        Self::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
    }

    /// One of another algorithm.
    pub fn generate_for(algorithm: &'static rcgen::SignatureAlgorithm) -> Self {
        Self(KeyPair::generate_for(algorithm).unwrap())
    }

    /// What `cosign.pub` would hold.
    pub fn public_pem(&self) -> String {
        self.0.public_key_pem()
    }
}

impl Registry {
    /// Signs an image, in place of any earlier signature.
    pub fn sign(&self, image: &Pushed, key: &SigningKey) {
        self.sign_as(image, &image.digest, key);
    }

    /// Stores beside an image a signature of some digest, which need not be its own.
    pub fn sign_as(&self, image: &Pushed, digest: &str, key: &SigningKey) {
        let name = format!("{}:{}.sig", image.source.split_once('/').unwrap().1, image.digest.replace(':', "-"));
        let critical = json!({
            "identity": {"docker-reference": image.source},
            "image": {"docker-manifest-digest": digest},
            "type": "cosign container image signature",
        });
        let payload = json!({"critical": critical, "optional": null}).to_string();
        let mut layer = self.store_blob(&name, "application/vnd.dev.cosign.simplesigning.v1+json", payload.as_bytes());
        let signature = STANDARD.encode(key.0.sign(payload.as_bytes()).unwrap());
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        self.push_manifest(&name, &self.manifest(&name, &json!({}), &[layer]));
    }
}
