//! Builds OpenSSL's context from the same `ssl.*` properties as librdkafka does.

use std::error::Error;
use std::path::Path;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;

use super::Values;

type Applied = Result<(), Box<dyn Error>>;
/// Applies the value of one property.
type Step<'a> = &'a dyn Fn(&mut SslContextBuilder, &str) -> Applied;

pub(crate) fn build_context(properties: &Values) -> Result<SslContext, String> {
    let mut builder =
        SslContext::builder(SslMethod::tls_client()).map_err(|error| error.to_string())?;
    let verifies = (properties.get("enable.ssl.certificate.verification"))
        .is_none_or(|value| value.starts_with(['t', 'T', '1']));
    builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    if !["ssl.ca.location", "ssl.ca.pem"].iter().any(|it| properties.contains_key(*it)) {
        // As in librdkafka, it is no error if the system has no certificates.
        let _ = builder.set_default_verify_paths();
        if cfg!(target_os = "macos") {
            let _ = trust(&mut builder, "probe");
        }
    }
    let password = |name| properties.get(name).map_or("", String::as_str);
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
        applied.map_err(|error| format!("{name} failed: {error}"))?;
    }
    // OpenSSL takes a key of another algorithm than its certificate's, and then presents neither.
    let has = |names: [&str; 2]| names.iter().any(|name| properties.contains_key(*name));
    if has(["ssl.certificate.location", "ssl.certificate.pem"])
        && has(["ssl.key.location", "ssl.key.pem"])
    {
        builder.check_private_key().map_err(|_| "ssl.key is not the key of the certificate")?;
    }
    Ok(builder.build())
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
