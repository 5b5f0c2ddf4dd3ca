//! TLS through OpenSSL, set up by the same `ssl.*` properties as librdkafka's.

use std::error::Error;
use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslVerifyMode};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_openssl::SslStream;

use crate::client::{AdminClient, ClientError, Code};
use crate::properties::Properties;
use crate::sync::Detached;

/// OpenSSL reads each record's header and body apart, which would be two system calls for 16 KiB.
const READ_BUFFER: usize = 128 << 10;

type Applied = Result<(), Box<dyn Error>>;
/// Applies the value of one property.
type Step<'a> = &'a dyn Fn(&mut SslContextBuilder, &str) -> Applied;

pub(crate) struct Tls {
    context: SslContext,
    verifies_host: bool,
    /// A client that connects nowhere. librdkafka keeps `ssl.providers` loaded while it lives.
    _providers: Option<Detached<AdminClient>>,
}

impl Tls {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        let mut offline = properties.clone();
        offline.remove("bootstrap.servers");
        let providers =
            properties.contains_key("ssl.providers").then(|| AdminClient::new(&offline));
        let _providers = providers.transpose()?.map(Detached::new);
        let mut builder = SslContext::builder(SslMethod::tls_client())?;
        let verifies = properties.switch("enable.ssl.certificate.verification", true);
        builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
        if !["ssl.ca.location", "ssl.ca.pem"].iter().any(|it| properties.contains_key(*it)) {
            // As in librdkafka, it is no error if the system has no certificates.
            let _ = builder.set_default_verify_paths();
            if cfg!(target_os = "macos") {
                let _ = trust(&mut builder, "probe");
            }
        }
        let password = |name| properties.text(name, "");
        let key_password = password("ssl.key.password");
        // A key must come after its certificate, and the keystore replaces both.
        let steps: [(&str, Step<'_>); _] = [
            ("ssl.cipher.suites", &|it, list| Ok(it.set_cipher_list(list)?)),
            ("ssl.curves.list", &|it, list| Ok(it.set_groups_list(list)?)),
            ("ssl.sigalgs.list", &|it, list| Ok(it.set_sigalgs_list(list)?)),
            ("ssl.ca.location", &|it, location| match location {
                "probe" if properties.contains_key("ssl.ca.pem") => Ok(()),
                _ => trust(it, location),
            }),
            ("ssl.ca.pem", &|it, pem| {
                let mut certificates = X509::stack_from_pem(pem.as_bytes())?.into_iter();
                Ok(certificates.try_for_each(|each| it.cert_store_mut().add_cert(each))?)
            }),
            ("ssl.crl.location", &|it, path| {
                it.set_ca_file(path)?;
                Ok(it.cert_store_mut().set_flags(X509VerifyFlags::CRL_CHECK)?)
            }),
            ("ssl.certificate.location", &|it, path| Ok(it.set_certificate_chain_file(path)?)),
            ("ssl.certificate.pem", &|it, pem| present(it, X509::stack_from_pem(pem.as_bytes())?)),
            ("ssl.key.location", &|it, path| use_key(it, &std::fs::read(path)?, key_password)),
            ("ssl.key.pem", &|it, pem| use_key(it, pem.as_bytes(), key_password)),
            ("ssl.keystore.location", &|it, path| {
                let store = Pkcs12::from_der(&std::fs::read(path)?)?;
                let store = store.parse2(password("ssl.keystore.password"))?;
                present(it, store.cert.into_iter().chain(store.ca.into_iter().flatten()))?;
                Ok(it.set_private_key(&*store.pkey.ok_or("it has no key")?)?)
            }),
        ];
        for (name, apply) in steps {
            let applied = properties.get(name).map_or(Ok(()), |value| apply(&mut builder, value));
            applied
                .map_err(|error| ClientError::new(Code::SSL, format!("{name} failed: {error}")))?;
        }
        let verifies_host = !properties.is("ssl.endpoint.identification.algorithm", "none");
        Ok(Self { context: builder.build(), verifies_host, _providers })
    }

    /// The inner error is a failed handshake, with OpenSSL's verdict on the server's certificate.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        socket: S,
    ) -> Result<Result<SslStream<BufReader<S>>, (String, X509VerifyResult)>, ErrorStack> {
        // A certificate names no root of the DNS, and no zone of an IPv6 address.
        let host = host.split('%').next().unwrap_or(host).trim_end_matches('.');
        let (mut ssl, ip) = (Ssl::new(&self.context)?, host.parse::<IpAddr>());
        if ip.is_err() {
            ssl.set_hostname(host)?;
        }
        match ip {
            _ if !self.verifies_host => {}
            Ok(ip) => ssl.param_mut().set_ip(ip)?,
            Err(_) => ssl.param_mut().set_host(host)?,
        }
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        let mut stream = SslStream::new(ssl, socket)?;
        Ok(match Pin::new(&mut stream).connect().await {
            Ok(()) => Ok(stream),
            Err(error) => Err((format!("TLS failed: {error}"), stream.ssl().verify_result())),
        })
    }
}

/// `location` is a file, a folder, or `probe` for the usual places of all systems.
fn trust(builder: &mut SslContextBuilder, location: &str) -> Applied {
    let places = match location {
        "probe" => {
            let found = openssl_probe::probe();
            found.cert_file.into_iter().chain(found.cert_dir).collect()
        }
        _ => vec![Path::new(location).to_owned()],
    };
    Ok(places.iter().try_for_each(|place| match place.is_dir() {
        true => builder.load_verify_locations(None, Some(place)),
        false => builder.load_verify_locations(Some(place), None),
    })?)
}

/// `chain` begins with the client's own certificate.
fn present(builder: &mut SslContextBuilder, chain: impl IntoIterator<Item = X509>) -> Applied {
    let mut chain = chain.into_iter();
    builder.set_certificate(&*chain.next().ok_or("it has no certificate")?)?;
    Ok(chain.try_for_each(|certificate| builder.add_extra_chain_cert(certificate))?)
}

fn use_key(builder: &mut SslContextBuilder, pem: &[u8], password: &str) -> Applied {
    Ok(builder
        .set_private_key(&*PKey::private_key_from_pem_passphrase(pem, password.as_bytes())?)?)
}
