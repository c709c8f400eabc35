//! The signatures that `cosign sign --key` stores beside an image.

use aws_lc_rs::signature::{self as algorithms, ParsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::oci::Manifest;
use crate::registry::Repository;
use crate::{Digest, Limits};

const ANNOTATION: &str = "dev.cosignproject.cosign/signature";

/// Someone whose signature is enough.
#[derive(Clone, Debug)]
pub struct Authority {
    /// What messages call it.
    pub name: String,
    /// What it must have done.
    pub proof: Proof,
}

/// How an authority vouches for an image.
#[derive(Clone, Debug)]
pub enum Proof {
    /// By a signature that a public key verifies.
    Key {
        /// An ECDSA, RSA or Ed25519 public key.
        pem: Vec<u8>,
        /// `sha256`, which empty stands for, `sha384` or `sha512`.
        hash_algorithm: String,
    },
    /// By a certificate for an identity. This cannot be verified, so it never passes.
    Keyless,
    /// By attestations. These cannot be verified, so they never pass.
    Attestations,
}

/// A signature, and what was signed.
pub(crate) struct Signed {
    signature: Vec<u8>,
    payload: Vec<u8>,
}

impl Proof {
    /// The key, or why this proof cannot be checked.
    pub(crate) fn key(&self) -> std::result::Result<ParsedPublicKey, String> {
        let (pem, hash) = match self {
            Self::Key { pem, hash_algorithm } => (String::from_utf8_lossy(pem), hash_algorithm.trim().to_lowercase()),
            Self::Keyless => return Err("Plumbline cannot verify keyless signatures; give it a public key".into()),
            Self::Attestations => return Err("Plumbline cannot verify attestations".into()),
        };
        let candidates: [&'static dyn VerificationAlgorithm; 5] = match hash.as_str() {
            "" | "sha256" => [
                &algorithms::ECDSA_P256_SHA256_ASN1,
                &algorithms::ECDSA_P384_SHA256_ASN1,
                &algorithms::ECDSA_P521_SHA256_ASN1,
                &algorithms::RSA_PKCS1_2048_8192_SHA256,
                &algorithms::ED25519,
            ],
            "sha384" => [
                &algorithms::ECDSA_P256_SHA384_ASN1,
                &algorithms::ECDSA_P384_SHA384_ASN1,
                &algorithms::ECDSA_P521_SHA384_ASN1,
                &algorithms::RSA_PKCS1_2048_8192_SHA384,
                &algorithms::ED25519,
            ],
            "sha512" => [
                &algorithms::ECDSA_P256_SHA512_ASN1,
                &algorithms::ECDSA_P384_SHA512_ASN1,
                &algorithms::ECDSA_P521_SHA512_ASN1,
                &algorithms::RSA_PKCS1_2048_8192_SHA512,
                &algorithms::ED25519,
            ],
            _ => return Err(format!("the hash algorithm {} is not sha256, sha384 or sha512", quoted(&hash))),
        };
        let body = pem.split_once("PUBLIC KEY-----").and_then(|(_, rest)| rest.split_once("-----END"));
        let der = body.and_then(|(body, _)| STANDARD.decode(body.split_whitespace().collect::<String>()).ok());
        let key =
            der.and_then(|der| candidates.into_iter().find_map(|algorithm| ParsedPublicKey::new(algorithm, &der).ok()));
        key.ok_or_else(|| {
            "the key is not an ECDSA, RSA or Ed25519 public key in PEM; KMS keys are not supported".into()
        })
    }
}

/// An image's signatures, which have not been verified.
pub(crate) async fn fetch(repository: &mut Repository<'_>, image: &Digest, limits: &Limits) -> Result<Vec<Signed>> {
    let manifest = match repository.tagged_manifest(&format!("sha256-{}.sig", image.hex())).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => Manifest::parse(&other?, limits)?,
    };
    let (mut found, mut bytes) = (Vec::new(), 0);
    for layer in &manifest.layers {
        if let Some(signature) = layer.annotations.get(ANNOTATION).and_then(|text| STANDARD.decode(text).ok()) {
            let payload = repository.small_blob(layer).await?;
            bytes += payload.len() as u64;
            if bytes > limits.metadata_bytes {
                return Err(Error::too_large("what is signed", limits.metadata_bytes));
            }
            found.push(Signed { signature, payload });
        }
    }
    Ok(found)
}

/// Succeeds if one of the signatures shows that the key's owner signed this image, and otherwise says why not.
pub(crate) fn verify(
    key: &ParsedPublicKey,
    image: &Digest,
    signatures: &[Signed],
) -> std::result::Result<(), &'static str> {
    let genuine =
        Vec::from_iter(signatures.iter().filter(|signed| key.verify_sig(&signed.payload, &signed.signature).is_ok()));
    let names_image = |signed: &&Signed| {
        let payload: Value = serde_json::from_slice(&signed.payload).unwrap_or_default();
        payload["critical"]["image"]["docker-manifest-digest"] == image.as_str()
    };
    if genuine.iter().any(names_image) {
        Ok(())
    } else if signatures.is_empty() {
        Err("the image has no signature")
    } else if genuine.is_empty() {
        Err("no signature was made with its key")
    } else {
        Err("its signature is for another image")
    }
}
