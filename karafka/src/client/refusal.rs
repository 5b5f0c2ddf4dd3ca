//! Classifies librdkafka's messages about failed connections, and suggests a fix for each cause.

use std::ffi::c_int;

use super::limits::Limit;
use super::{ClientError, Code};

/// How sure it is that the settings are at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// The broker only hung up.
    Guess,
    /// The broker refused the login, and did not say that it is wrong.
    Temporary,
    Final,
}

/// Why connections fail.
pub(super) struct Cause {
    /// Any of these in librdkafka's text shows it.
    signs: &'static [&'static str],
    /// OpenSSL's `X509_V_ERR_*` codes, one of which must match too. Empty matches any.
    verdicts: &'static [c_int],
    code: Code,
    pub certainty: Certainty,
    says: &'static str,
    fix: &'static str,
}

const UNVERIFIED: &[&str] = &["certificate verify failed", "Failed to verify broker certificate"];
/// The prefix with which librdkafka reports a token provider's failure.
const NO_TOKEN: &str = "Failed to acquire SASL OAUTHBEARER token";
const PROVIDER_FAILS: &str = "the token provider gives no token";
/// The prefix with which librdkafka reports a broker's SASL error message.
const LOGIN_FAILED: &str = "SASL authentication error: ";

/// Brokers have one error code for all failed logins, so only the message (lower case here) tells
/// bad credentials from a busy or broken broker. One that is in neither list counts as temporary.
const WRONG_LOGIN: [&str; 8] = [
    "invalid",
    "authentication failed",
    "denied",
    "authorized",
    "credential",
    "password",
    "insufficient_scope",
    "sasl mechanism",
];
const PASSING_TROUBLE: [&str; 11] = [
    "too many",
    "throttl",
    "rate limit",
    "exceeded",
    "internal",
    "unavailable",
    "temporar",
    "try again",
    "timed out",
    "timeout",
    // Kafka's message when the service that checks its passwords fails.
    "could not be verified",
];

/// The first that fits is taken.
const CAUSES: &[Cause] = &[
    Cause {
        signs: UNVERIFIED,
        // X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH.
        verdicts: &[62, 64],
        code: Code::SSL,
        certainty: Certainty::Final,
        says: "the broker's certificate is for another host name",
        fix: "use a name that the certificate lists, in `brokers` and in the broker's \
              `advertised.listeners`",
    },
    Cause {
        signs: UNVERIFIED,
        // X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED.
        verdicts: &[9, 10],
        code: Code::SSL,
        certainty: Certainty::Final,
        says: "the broker's certificate has expired, or is not valid yet",
        fix: "renew it, or correct this machine's clock",
    },
    Cause {
        signs: UNVERIFIED,
        verdicts: &[],
        code: Code::SSL,
        certainty: Certainty::Final,
        says: "the broker's certificate is not trusted",
        fix: "set `ssl.ca.location` to the certificate of the authority that signed it",
    },
    Cause {
        signs: &["alert bad certificate", "alert certificate", "alert unknown ca"],
        verdicts: &[],
        code: Code::SSL,
        certainty: Certainty::Final,
        says: "the broker wants a client certificate that it trusts",
        fix: "set `ssl.certificate.location` and `ssl.key.location` to a valid one from the \
              cluster's authority",
    },
    Cause {
        signs: &["Unsupported SASL mechanism"],
        verdicts: &[],
        code: Code::AUTHENTICATION,
        certainty: Certainty::Final,
        says: "the broker does not offer this SASL mechanism",
        fix: "set `sasl.mechanism` to one that it supports",
    },
    Cause {
        signs: &["not valid in current SASL state"],
        verdicts: &[],
        code: Code::AUTHENTICATION,
        certainty: Certainty::Final,
        says: "this port of the broker takes no SASL",
        fix: "use its SASL port, or set `security.protocol` to `ssl` or `plaintext`",
    },
    Cause {
        signs: &["invalid_token", "insufficient_scope", "SASL mechanism OAUTHBEARER"],
        verdicts: &[],
        code: Code::AUTHENTICATION,
        certainty: Certainty::Final,
        says: "the broker refused the token",
        fix: "check the issuer, audience, scope and expiry of the tokens that the provider gives",
    },
    Cause {
        signs: &[LOGIN_FAILED],
        verdicts: &[],
        code: Code::AUTHENTICATION,
        certainty: Certainty::Final,
        says: "the broker refused the credentials",
        fix: "check `sasl.username`, `sasl.password` and `sasl.mechanism`",
    },
    PUT_OFF,
    NO_TLS,
    Cause {
        signs: &["connecting to a PLAINTEXT broker listener?", "wrong version number"],
        verdicts: &[],
        code: Code::TRANSPORT,
        certainty: Certainty::Guess,
        says: "the broker does not answer in TLS",
        fix: "use its TLS port, or set `security.protocol` to `plaintext` or `sasl_plaintext`",
    },
    NO_SASL,
];

const PUT_OFF: Cause = Cause {
    signs: &[],
    verdicts: &[],
    code: Code::AUTHENTICATION,
    certainty: Certainty::Temporary,
    says: "the broker did not take the login for now",
    fix: "if that lasts, check the broker's log, its limits on new connections, and the credentials",
};

const NO_TLS: Cause = Cause {
    signs: &[],
    verdicts: &[],
    code: Code::TRANSPORT,
    certainty: Certainty::Guess,
    says: "the broker hangs up, and may expect TLS",
    fix: "check that it has started; if this is a TLS port, set `security.protocol` to `ssl` or \
          `sasl_ssl`",
};

const NO_SASL: Cause = Cause {
    signs: &[],
    verdicts: &[],
    code: Code::TRANSPORT,
    certainty: Certainty::Guess,
    says: "the broker hangs up, and may expect SASL",
    fix: "if this is a SASL port, set `security.protocol` to `sasl_ssl` or `sasl_plaintext`, and \
          `sasl.mechanism`",
};

/// Each code for a missing ACL, with librdkafka's words for it, which other errors may quote.
const DENIALS: [(Code, &str, &str); 4] = [
    (
        Code::TOPIC_AUTHORIZATION_FAILED,
        "Topic authorization failed",
        "give this app's principal an ACL on the topic: Read to consume, Write to produce, and \
         Create, Alter, DescribeConfigs or AlterConfigs to manage it",
    ),
    (
        Code::GROUP_AUTHORIZATION_FAILED,
        "Group authorization failed",
        "give this app's principal the ACL Read on the group",
    ),
    (
        Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        "Transactional Id authorization failed",
        "give this app's principal the ACL Write on the transactional ids with the prefix `karafka:`",
    ),
    (
        Code::CLUSTER_AUTHORIZATION_FAILED,
        "Cluster authorization failed",
        "give this app's principal the ACL for it; to produce, that is Write on the topic",
    ),
];

impl Cause {
    /// `text` reports a failed connection, and `verdict` is OpenSSL's last certificate error.
    pub fn of(text: &str, verdict: c_int) -> Option<&'static Self> {
        // These are failures of the network or of the token provider, not refusals.
        if text.contains("SaslAuthenticateRequest failed") || text.contains(NO_TOKEN) {
            return None;
        }
        if let Some((_, words)) = text.split_once(LOGIN_FAILED) {
            let words = words.split(" (after ").next().unwrap_or(words).to_lowercase();
            let has_any = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
            if has_any(&PASSING_TROUBLE) || !has_any(&WRONG_LOGIN) {
                return Some(&PUT_OFF);
            }
        }
        CAUSES.iter().find(|cause| {
            cause.signs.iter().any(|sign| text.contains(sign))
                && (cause.verdicts.is_empty() || cause.verdicts.contains(&verdict))
        })
    }

    /// A broker disconnects during ApiVersions if the client lacks TLS, and at the next request if
    /// it lacks SASL.
    pub fn of_hang_up(text: &str, has_tls: bool, has_sasl: bool) -> Option<&'static Self> {
        let is_in = |state: &str| text.contains("Disconnected") && text.contains(state);
        let no_tls = (!has_tls && is_in("in state APIVERSION_QUERY")).then_some(&NO_TLS);
        no_tls.or((!has_sasl && is_in("in state UP")).then_some(&NO_SASL))
    }

    /// An error that quotes librdkafka's `text`, without its timing and its own advice.
    pub fn error(&self, text: &str) -> ClientError {
        let tails = [
            " (after ",
            ": broker certificate could not",
            ": requesting ApiVersion",
            ": connecting to a",
            ": verify that",
        ];
        let end = tails.iter().filter_map(|tail| text.find(tail)).min().unwrap_or(text.len());
        let start =
            text.strip_prefix("[thrd:").and_then(|_| text.find("]: ")).map_or(0, |at| at + 3);
        ClientError::new(self.code, format!("{} ({})", self.says, &text[start.min(end)..end]))
    }
}

impl ClientError {
    /// Names the cause, if this is a refusal of TLS or SASL. `verdict` is OpenSSL's result for the
    /// broker's certificate, or 0.
    pub fn explained(self, verdict: c_int) -> Self {
        Cause::of(&self.text, verdict).map_or(self.clone(), |cause| cause.error(&self.text))
    }

    pub fn no_token(reason: &str) -> Self {
        Self::new(Code::NO_TOKEN, format!("{PROVIDER_FAILS}: {reason}"))
    }

    /// Converts librdkafka's report of a token provider's failure. `None` for other errors.
    pub(super) fn as_no_token(&self) -> Option<Self> {
        Some(Self::no_token(self.text.strip_prefix(NO_TOKEN)?.trim_start_matches([':', ' '])))
    }

    /// What to do, if this is about TLS, authentication, an ACL or a limit of the system.
    pub fn access_fix(&self) -> Option<&'static str> {
        if let Some(limit) = Limit::named_in(&self.text) {
            return Some(limit.fix());
        }
        if self.text.contains(PROVIDER_FAILS) {
            return Some("check the provider and the service that it asks");
        }
        let cause = CAUSES.iter().find(|cause| self.text.contains(cause.says));
        cause.map(|cause| cause.fix).or_else(|| {
            let mut denials = DENIALS.iter();
            let denial =
                denials.find(|(code, sign, _)| self.code == *code || self.text.contains(sign));
            denial.map(|(.., fix)| *fix)
        })
    }
}

/// Takes out of librdkafka's text the secrets that it does not hide itself.
pub(super) fn without_secrets(mut text: String) -> String {
    let quotes =
        ["Authenticated as ", "sasl.oauthbearer.config beginning at: ", "private key file from "];
    let quoted = quotes.iter().filter_map(|lead| Some(text.find(lead)? + lead.len()));
    // With `debug=conf`, it lists the properties.
    let listed = text.split_once(" = ").and_then(|(head, _)| {
        let property = karafka_rules::Property::find(head.rsplit(' ').next()?)?;
        property.is_secret().then_some(head.len() + " = ".len())
    });
    if let Some(start) = quoted.chain(listed).min() {
        text.replace_range(start.., "<hidden>");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_login_that_the_broker_calls_wrong_is_final() {
        use Certainty::{Final, Temporary};
        for (words, certainty) in [
            ("Authentication failed: Invalid username or password", Final),
            ("Authentication failed", Final),
            ("[7d1f]: Access denied", Final),
            (r#"{"status":"invalid_token"}"#, Final),
            ("[7d1f]: Too many connects", Temporary),
            ("[7d1f]: Internal error", Temporary),
            ("Authentication failed: credentials for user could not be verified", Temporary),
            ("SaslAuthenticateResponse parsing failed: Local: Read underflow", Temporary),
            ("words that nobody has seen yet", Temporary),
        ] {
            let text = format!(
                "kafka.internal:9093/1: {LOGIN_FAILED}{words} (after 3ms in state AUTH_REQ)"
            );
            assert_eq!(Cause::of(&text, 0).unwrap().certainty, certainty, "{words}");
        }
    }

    #[test]
    fn a_connection_that_breaks_during_authentication_is_no_refusal() {
        for text in [
            "SASL authentication error: SaslAuthenticateRequest failed: Local: Timed out",
            "SASL PLAIN mechanism handshake failed: Local: Broker transport failure",
            "Failed to acquire SASL OAUTHBEARER token: it failed: certificate verify failed",
        ] {
            assert!(Cause::of(text, 0).is_none(), "{text}");
        }
    }
}
