//! The client's messages of SCRAM (RFC 5802). Kafka uses no channel binding and no SASLprep.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::connection::refusal;
use crate::client::{ClientError, Code};

/// More would let a broker block the fetcher's thread for seconds.
const MOST_ITERATIONS: usize = 1_000_000;

pub(super) struct Scram {
    name: &'static str,
    digest: MessageDigest,
    username: String,
    password: String,
}

pub(super) struct First {
    nonce: String,
    bare: String,
}

pub(super) struct Last {
    pub message: String,
    server_signature: Vec<u8>,
}

impl Scram {
    /// `None` if `name` is another mechanism. It has no user yet.
    pub fn new(name: &str) -> Option<Self> {
        let known = [
            ("SCRAM-SHA-256", MessageDigest::sha256()),
            ("SCRAM-SHA-512", MessageDigest::sha512()),
        ];
        let (name, digest) = known.into_iter().find(|(known, _)| *known == name)?;
        Some(Self { name, digest, username: String::new(), password: String::new() })
    }

    pub fn of_user(&self, username: &str, password: &str) -> Self {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        Self { username, password: password.to_owned(), ..*self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn first(&self) -> Result<First, ClientError> {
        let mut random = [0; 24];
        openssl::rand::rand_bytes(&mut random)?;
        Ok(self.first_with(BASE64.encode(random)))
    }

    fn first_with(&self, nonce: String) -> First {
        First { bare: format!("n={},r={nonce}", self.username), nonce }
    }

    pub fn last(&self, first: &First, challenge: &[u8]) -> Result<Last, ClientError> {
        let parse = |challenge| {
            let nonce = attribute(challenge, "r=").filter(|it| it.starts_with(&first.nonce))?;
            let salt = BASE64.decode(attribute(challenge, "s=")?).ok()?;
            let iterations = attribute(challenge, "i=")?.parse().ok();
            Some((
                challenge,
                nonce,
                salt,
                iterations.filter(|it| (1..=MOST_ITERATIONS).contains(it))?,
            ))
        };
        let (challenge, nonce, salt, iterations) = (str::from_utf8(challenge).ok().and_then(parse))
            .ok_or_else(|| refusal("the broker's SCRAM challenge does not fit the request"))?;

        let mut salted = vec![0; self.digest.size()];
        let password = self.password.as_bytes();
        openssl::pkcs5::pbkdf2_hmac(password, &salt, iterations, self.digest, &mut salted)?;
        // `biws` is the Base64 of `n,,`, with which the first message began.
        let unproven = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproven}", first.bare);
        let client_key = self.hmac(&salted, "Client Key")?;
        let signature = self.hmac(&hash(self.digest, &client_key)?, &transcript)?;
        let proof = Vec::from_iter(client_key.iter().zip(signature).map(|(key, byte)| key ^ byte));
        Ok(Last {
            message: format!("{unproven},p={}", BASE64.encode(proof)),
            server_signature: self.hmac(&self.hmac(&salted, "Server Key")?, &transcript)?,
        })
    }

    fn hmac(&self, key: &[u8], text: &str) -> Result<Vec<u8>, ErrorStack> {
        Signer::new(self.digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes())
    }
}

impl First {
    pub fn message(&self) -> String {
        format!("n,,{}", self.bare)
    }
}

impl Last {
    /// Checks that the broker knows the password too.
    pub fn verify(&self, answer: &[u8]) -> Result<(), ClientError> {
        let signature = str::from_utf8(answer).ok().and_then(|answer| attribute(answer, "v="));
        match signature.and_then(|text| BASE64.decode(text).ok()) {
            Some(signature) if signature == self.server_signature => Ok(()),
            _ => Err(refusal("the broker's SCRAM signature is invalid")),
        }
    }
}

fn attribute<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    message.split(',').find_map(|attribute| attribute.strip_prefix(name))
}

impl From<ErrorStack> for ClientError {
    fn from(errors: ErrorStack) -> Self {
        Self::new(Code::SSL, errors.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str =
        "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";

    fn answer(challenge: &str) -> Result<Last, ClientError> {
        let scram = Scram::new("SCRAM-SHA-256").unwrap().of_user("user", "pencil");
        scram.last(&scram.first_with(NONCE.into()), challenge.as_bytes())
    }

    #[test]
    fn the_example_of_rfc_7677_works_out_and_another_signature_is_refused() {
        let last = answer(CHALLENGE).unwrap();
        assert!(last.message.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(last.verify(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(()));
        assert!(last.verify(b"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=").is_err());
        assert!(last.verify(b"").is_err());
    }

    #[test]
    fn a_challenge_with_another_nonce_or_endless_work_is_refused() {
        for (from, to) in [("r=rOpr", "r=xOpr"), ("i=4096", "i=2000000000"), ("i=4096", "i=0")] {
            assert!(answer(&CHALLENGE.replace(from, to)).is_err(), "{to}");
        }
    }
}
