//! Hashing passwords, deriving them, and encrypting.

use std::rc::Rc;

use aws_lc_rs::cipher::{
    AES_256, DecryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;

use super::random::filled;
use crate::CallResult;
use crate::call::{Library, accepts};
use crate::go::strings;
use crate::run::Run;
use crate::value::{IntType, Text, Value};

/// The cost of a password hash, which is slow on purpose. A run has enough steps for twenty.
const HASH_STEPS: usize = 490_000;

const BCRYPT_COST: u32 = 10;
const BCRYPT_MAX_BYTES: usize = 72;

/// The counter of `derivePassword`, for which Go takes only a number that is written in the call.
struct Counter(u32);

accepts! {
    Counter, "a number written in the call", |literal| {
        Value::Int(number, IntType::Int) if literal && *number >= 0 => Some(Counter(*number as u32)),
    }
}

pub(super) fn add(library: &mut Library) {
    library.add("bcrypt", |run: Rc<Run>, password: Text| bcrypt(&run, &password));
    library.add("htpasswd", |run: Rc<Run>, user: String, password: Text| {
        if user.contains(':') {
            return Err("a user's name cannot hold a colon".into());
        }
        bcrypt(&run, &password).map(|hash| format!("{user}:{hash}"))
    });
    library.add("derivePassword", derive_password);
    library.add("encryptAES", |password: Text, text: Text| encrypt(&password, &text).map_err(|_| "cannot encrypt"));
    library.add("decryptAES", |password: Text, text: Text| {
        decrypt(&password, &text).map_err(|_| "the text is damaged, or the password is wrong")
    });
}

fn bcrypt(run: &Run, password: &[u8]) -> CallResult<String> {
    if password.len() > BCRYPT_MAX_BYTES {
        return Err(format!("a password may have at most {BCRYPT_MAX_BYTES} bytes").into());
    }
    run.spend(HASH_STEPS)?;
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, filled([0; 16])?).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

/// The Master Password algorithm, which gives the same password for the same arguments.
fn derive_password(
    run: Rc<Run>,
    counter: Counter,
    form: String,
    master: Text,
    user: Text,
    site: Text,
) -> CallResult<Vec<u8>> {
    let shapes = password_shapes(&form).ok_or("the type must be maximum, long, medium, short, basic or pin")?;
    run.spend(HASH_STEPS)?;
    let scoped = |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u32).to_be_bytes()[..], name].concat();
    let mut key = [0; 64];
    let effort = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(&master, &scoped(&user), &effort, &mut key).map_err(|error| error.to_string())?;
    let seed =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &[scoped(&site), counter.0.to_be_bytes().into()].concat());
    let (seed, shapes): (_, Vec<_>) = (seed.as_ref(), shapes.split(' ').collect());
    let shape = shapes[usize::from(seed[0]) % shapes.len()];
    Ok(shape.chars().map(characters).zip(&seed[1..]).map(|(set, byte)| set[usize::from(*byte) % set.len()]).collect())
}

/// The algorithm's tables: the shapes of each type, and below, what each letter of a shape stands for.
fn password_shapes(form: &str) -> Option<&'static str> {
    Some(match form {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno CvcvnoCvccCvcv \
             CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv \
             CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn characters(class: char) -> &'static [u8] {
    match class {
        'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        'c' => b"bcdfghjklmnpqrstvwxyz",
        'v' => b"aeiou",
        'n' => b"0123456789",
        'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

/// Sprig uses the password itself as the key, cut or padded with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(&AES_256, &password.iter().copied().chain(std::iter::repeat(0)).take(32).collect::<Vec<_>>())
}

/// Base 64 of the initialisation vector and then the blocks, in CBC mode.
fn encrypt(password: &[u8], text: &[u8]) -> Result<String, Unspecified> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let mut blocks = text.to_vec();
    let context = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(password)?)?.encrypt(&mut blocks)?;
    Ok(strings::to_base64(&[<&[u8]>::try_from(&context)?, &blocks].concat()))
}

fn decrypt(password: &[u8], text: &[u8]) -> Result<Vec<u8>, Unspecified> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let mut bytes = strings::from_base64(text).ok_or(Unspecified)?;
    let (vector, blocks) = bytes.split_first_chunk_mut::<16>().ok_or(Unspecified)?;
    let key = PaddedBlockDecryptingKey::cbc_pkcs7(aes_key(password)?)?;
    Ok(key.decrypt(blocks, DecryptionContext::Iv128((*vector).into()))?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty real hashes would take many seconds without optimisation.
    #[test]
    fn a_run_can_afford_twenty_hashes() {
        let run = Run::new(crate::Options::default());
        run.spend(19 * HASH_STEPS).unwrap();
        assert!(bcrypt(&run, b"a").is_ok());
        assert!(bcrypt(&run, b"a").unwrap_err().message.contains("million steps"));
    }
}
