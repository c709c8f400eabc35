//! Judges whether an entry of a Secret is a credential, or a name or setting that is kept beside one.
//!
//! The key decides where it can, because no test of the value tells the password `swordfish` from the user `postgres`.

/// How much a value needs hiding outside its Secret, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sensitivity {
    /// A name, an address or a common word.
    Plain,
    /// Nothing says what it is, so it may be a credential.
    Unknown,
    /// Its key says that it is a credential.
    Credential,
}

/// A key with one of these anywhere in it is about a credential.
const CREDENTIAL_PARTS: &str =
    "password passwd passphrase passcode pwd secret token credential private authorization session cookie signature";
/// A key with a word that ends in one of these is about a credential, such as `apikey` or `dbpass`.
const CREDENTIAL_ENDINGS: &str = "key keys pass auth creds cert salt";
/// A key with one of these as a whole word is about a credential.
const CREDENTIAL_WORDS: &str = "pin pw otp totp psk pat jwt code seed";
/// A key that ends in one of these words names something, or says where it is.
const DESCRIPTIVE_WORDS: &str = "id identifier arn name namespace user username pguser login role account project \
    host hostname pghost server address addr ip domain fqdn endpoint url uri port pgport region zone location \
    database db dbname pgdatabase schema bucket queue topic table cluster instance \
    engine driver provider protocol scheme type mode sslmode version env environment enabled";
/// The descriptive words that stay so after the word for a credential.
const ABOUT_A_CREDENTIAL: &str = "name namespace username type mode version enabled arn url uri endpoint";
/// Values that are in too many manifests to be taken for copies: usual words, and the ports of usual services.
const COMMON_VALUES: &str = "true false yes no on off none null enabled disabled default id name user username \
    password admin root master main app test dev staging prod production public private localhost \
    postgres postgresql mysql mariadb redis mongodb http https tcp udp require disable \
    443 1433 1521 3306 5432 5672 6379 6443 8080 8443 9092 9200 27017";
/// A field that ends in one of these words holds a credential itself. `key` and `secret` more often refer to one.
const PASSWORD_FIELDS: &str = "password passwd passphrase token pin";

/// Judges one entry of a Secret.
pub(super) fn of_entry(key: &str, value: &str) -> Sensitivity {
    let words = words(key);
    let last_word = words.last().map_or("", String::as_str);
    let mentions_credential = words.iter().any(|word| is_credential_word(word));
    if is_listed(DESCRIPTIVE_WORDS, last_word) {
        if mentions_credential && !describes_a_credential(&words) {
            // A `secretId` or `sessionId` is often all that it takes to get in, and `password_db` is a password.
            return if matches!(last_word, "id" | "identifier") { of_value(value) } else { Sensitivity::Credential };
        }
        if is_name_or_address(value) {
            return Sensitivity::Plain;
        }
    } else if mentions_credential {
        return Sensitivity::Credential;
    }
    of_value(value)
}

/// Judges a value whose key settles nothing.
fn of_value(value: &str) -> Sensitivity {
    if is_common(value) { Sensitivity::Plain } else { Sensitivity::Unknown }
}

/// Whether a key that mentions a credential says something about it, as `secretName` and `authUser` do.
fn describes_a_credential(words: &[String]) -> bool {
    match words {
        [.., last] if is_listed(ABOUT_A_CREDENTIAL, last) => true,
        [.., before, last] => before == "auth" && last == "user",
        _ => false,
    }
}

/// Whether a value is a usual word, a usual port, a small number or a cloud region.
pub(super) fn is_common(value: &str) -> bool {
    let is_small_number = value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_small_number || is_region(value) || is_listed(COMMON_VALUES, &value.to_ascii_lowercase())
}

/// Whether the name of a field says that it holds a password.
pub(super) fn is_password_field(name: &str) -> bool {
    words(name).last().is_some_and(|word| is_listed(PASSWORD_FIELDS, word))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_credential_word(word: &str) -> bool {
    CREDENTIAL_PARTS.split(' ').any(|part| word.contains(part))
        || CREDENTIAL_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
        || is_listed(CREDENTIAL_WORDS, word)
}

/// The words of `DB_USER`, `db.user` or `dbUser2`, in lower case.
fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in key.chars() {
        if follows_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = character.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether a value reads like `shop-db`, `db.example.org:5432`, `https://example.org` or an ARN.
///
/// A URL with a user, a path or a query does not, as any of those can be the credential. Nor does a value with capitals
/// or a long run of letters and digits, which is how generated ones look.
fn is_name_or_address(value: &str) -> bool {
    const MAX_RUN: usize = 24;
    let is_separator = |character: char| "-_.:".contains(character);
    if value.starts_with("arn:") {
        return value.chars().all(|c| c.is_ascii_alphanumeric() || is_separator(c) || c == '/');
    }
    let address = value.split_once("://").map_or(value, |(_, rest)| rest.trim_end_matches('/'));
    let is_word = |run: &str| run.len() <= MAX_RUN && run.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
    let has_only_a_port = address.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok());
    has_only_a_port && address.split(is_separator).all(is_word)
}

/// Whether a value reads like `eu-west-1`, `us-east-1a`, `europe-west4` or `westeurope`.
fn is_region(value: &str) -> bool {
    const AREAS: &str = "us eu ap sa ca me af il mx cn uk europe asia australia northamerica southamerica";
    const DIRECTIONS: &str = "north south east west central northeast northwest southeast southwest";
    let place = match value.split_once(|character: char| character.is_ascii_digit()) {
        Some((place, zone)) if zone.len() <= 2 => place.trim_end_matches('-'),
        Some(_) => return false,
        None => value,
    };
    if let Some((area, direction)) = place.split_once('-') {
        return is_listed(AREAS, area) && is_listed(DIRECTIONS, direction.trim_start_matches("gov-"));
    }
    DIRECTIONS.split(' ').any(|direction| place.strip_prefix(direction).is_some_and(|area| is_listed(AREAS, area)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all(expected: Sensitivity, entries: &str) {
        for entry in entries.split_whitespace() {
            let (key, value) = entry.split_once('=').unwrap();
            assert_eq!(of_entry(key, value), expected, "{entry}");
        }
    }

    #[test]
    fn names_addresses_and_common_words_are_plain() {
        assert_all(
            Sensitivity::Plain,
            "id=vpc-0a1b2c3d4e5f60718 username=shop DB_USER=app_rw endpoint=db.c9x.example.org:5432 port=15432 \
             url=https://example.org/ roleArn=arn:aws:iam::1:role/Shop secretName=login authUser=ann tokenEnabled=true \
             a=id a=admin a=postgres a=True a=5432 a=1 a=eu-west-1 a=us-gov-east-1a a=europe-west4 a=westeurope",
        );
    }

    #[test]
    fn any_value_under_the_key_of_a_credential_is_one() {
        assert_all(
            Sensitivity::Credential,
            "password=admin PGPASSWORD=postgres attribute.password=a token=id key=true tls.key=x apikey=x pin=5432 \
             clientSecret=eu-west-1 dbpass=root userPassword2=x auth=on password.txt=test \
             password_db=hunter2 PASSWORD_USER=s3cr3t-pw token-server=0a-1b API_KEY_PROJECT=0a1b",
        );
    }

    #[test]
    fn what_could_be_a_credential_is_not_plain() {
        assert_all(
            Sensitivity::Unknown,
            "value=swordfish a=4711 a=go-west-1 secret_id=0a-1b AWS_ACCESS_KEY_ID=abc username=AKIAEXAMPLE \
             id=0123456789abcdef0123456789abcdef url=https://hooks.example.org/t0/b1 uri=db://me:pw@host \
             endpoint=host?sig=1 login=me:swordfish",
        );
    }
}
