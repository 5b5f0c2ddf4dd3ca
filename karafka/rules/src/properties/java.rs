//! What to write in place of the Java client's properties and values.

const LOGIN: &str = "write `sasl.mechanism`, `sasl.username` and `sasl.password`";
const TOKENS: &str = "for OAUTHBEARER, give the app a `Config::token_provider`";
const REGISTRY: &str = "give the consumer a `format` that reads from the schema registry";
const REMOVE: &str = "remove it";

/// A name that ends in a dot stands for all that begin with it.
#[rustfmt::skip]
const PROPERTIES: &[(&str, &str)] = &[
    ("auto.include.jmx.reporter", REMOVE),
    ("basic.auth.", REGISTRY),
    ("buffer.memory", "write `queue.buffering.max.kbytes`, in KiB"),
    ("default.api.timeout.ms", REMOVE),
    ("exclude.internal.topics", REMOVE),
    ("fetch.max.wait.ms", "write `fetch.wait.max.ms`"),
    ("interceptor.classes", "write a `#[middleware]`"),
    ("key.deserializer", "write `key = K` and `key_format = F` on the consumer"),
    ("key.serializer", "remove it: `Record::key` takes bytes"),
    ("max.block.ms", "remove it: `message.timeout.ms` bounds a send"),
    ("max.request.size", "write `message.max.bytes`"),
    ("metadata.max.idle.ms", REMOVE),
    ("metric.reporters", "use the setting `http`, which serves `/metrics`"),
    ("metrics.", "use the setting `http`, which serves `/metrics`"),
    ("partitioner.", "remove it: keys go to the same partitions as in Java, and `Record::partition` chooses another"),
    ("receive.buffer.bytes", "write `socket.receive.buffer.bytes`"),
    ("sasl.client.callback.handler.class", TOKENS),
    ("sasl.jaas.config", LOGIN),
    ("sasl.login.", TOKENS),
    ("schema.registry.", REGISTRY),
    ("send.buffer.bytes", "write `socket.send.buffer.bytes`"),
    ("socket.connection.setup.timeout.max.ms", "write `socket.connection.setup.timeout.ms`"),
    ("specific.avro.reader", REGISTRY),
    ("ssl.enabled.protocols", "remove it: OpenSSL agrees on the version"),
    ("ssl.keystore.certificate.chain", "write `ssl.certificate.pem`"),
    ("ssl.keystore.key", "write `ssl.key.pem`"),
    ("ssl.keystore.type", "remove it: `ssl.keystore.location` takes PKCS#12, and `ssl.key.location` and `ssl.certificate.location` take PEM"),
    ("ssl.protocol", "remove it: OpenSSL agrees on the version"),
    ("ssl.truststore.certificates", "write `ssl.ca.pem`"),
    ("ssl.truststore.", "write `ssl.ca.location`, with the certificates in PEM, as `keytool -exportcert -rfc` gives them"),
    ("value.deserializer", "write `payload = T` and `format = F` on the consumer"),
    ("value.serializer", "remove it: `Record::payload` takes bytes, and `Record::json` a value"),
];

/// What to write instead, if `name` is a property that only the Java client has.
pub fn java_property_hint(name: &str) -> Option<String> {
    let fits = |java: &str| if java.ends_with('.') { name.starts_with(java) } else { name == java };
    let (_, hint) = PROPERTIES.iter().find(|(java, _)| fits(java))?;
    Some(format!("that is Java's; {hint}"))
}

/// librdkafka's name for one of Kafka's assignor classes.
pub(super) fn assignor(class: &str) -> Option<&'static str> {
    match class.strip_prefix("org.apache.kafka.clients.consumer.").unwrap_or(class) {
        "CooperativeStickyAssignor" => Some("cooperative-sticky"),
        "RangeAssignor" => Some("range"),
        "RoundRobinAssignor" => Some("roundrobin"),
        _ => None,
    }
}

/// What to write instead of a value that only the Java client takes.
pub(super) fn correction(name: &str, value: &str) -> Option<&'static str> {
    // A keystore of that name may be PKCS#12, which `keytool` writes by default.
    let is_jks = || value.to_ascii_lowercase().ends_with(".jks");
    Some(match name {
        "ssl.ca.location" | "ssl.certificate.location" if is_jks() => {
            "only Java reads JKS; name a PEM file, as `keytool -exportcert -rfc` gives one"
        }
        "ssl.endpoint.identification.algorithm" if value.is_empty() => {
            "write `none`, for which Java takes an empty value, or `https`"
        }
        "sasl.mechanisms" if value == "AWS_MSK_IAM" => {
            "that is Java's; write `OAUTHBEARER`, and give the app a `Config::token_provider`"
        }
        _ => return None,
    })
}
