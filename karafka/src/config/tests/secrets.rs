use tempfile::NamedTempFile;

use super::*;

fn file(contents: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let path = file.path().to_str().unwrap().to_owned();
    (file, path)
}

#[test]
fn a_secret_comes_from_a_file_in_each_source_and_is_never_shown() {
    let (_file, path) = file("\u{feff} hunter2 \r\n \n");
    for config in [
        Config::new().kafka("sasl.password.file", &path),
        Config::new().group_kafka("billing", "sasl.password.file", &path),
        from_file(format!("[kafka]\nsasl.password.file = {path:?}")),
        from_variables(&[("KARAFKA_KAFKA_SASL_PASSWORD_FILE", &path)]),
        from_variables(&[("KARAFKA_GROUPS_BILLING_KAFKA_SASL_PASSWORD_FILE", &path)]),
    ] {
        let plan = plan(config.clone());
        assert_eq!(of_connections(&plan, "sasl.password")[0], Some(" hunter2 "));
        let shown = format!("{config:?} {:?}", plan.subscriptions[0].properties);
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_file_that_holds_no_secret_is_named() {
    let cases: [(&[u8], _); 4] =
        [(b"", "is empty"), (b" \n", "is empty"), (b"p\0w\0", "UTF-8"), (b"a\nb", "several lines")];
    for (contents, fault) in cases {
        let (_file, path) = file(contents);
        let config = Config::new().kafka("sasl.password.file", &path);
        assert_complaint(config, &[&path, "`sasl.password`", fault]);
    }
    for name in
        ["KARAFKA_KAFKA_SASL_PASSWORD_FILE", "KARAFKA_GROUPS_BILLING_KAFKA_SASL_PASSWORD_FILE"]
    {
        let config = from_variables(&[(name, "no/such/file")]);
        assert_complaint(config, &[name, "no/such/file", "cannot be read"]);
    }
    assert_complaint(Config::new().kafka("client.id.file", "id"), &["no secret"]);
}

#[test]
fn a_missing_file_is_no_mistake_where_its_secret_is_not_needed() {
    let missing = || from_file("kafka.sasl.password.file = \"no/such/file\"");
    let variable = from_variables(&[("KARAFKA_KAFKA_SASL_PASSWORD", "other")]);
    assert_eq!(
        of_connections(&plan(missing().overlaid(variable)), "sasl.password")[0],
        Some("other")
    );
    plan(missing().kafka("sasl.password", "other"));
    plan(missing().embedded());
}

#[test]
fn a_named_cluster_has_its_own_token_provider_or_none() {
    let mechanisms = |config: Config| {
        let group = routing::ConsumerGroup::new("abroad").cluster("eu");
        let routes =
            Routes::new().consumer_group(group.route(routing::Route::new::<Idle>("orders")));
        let config = config.brokers("a:1").kafka("security.protocol", "sasl_ssl");
        let config = config.cluster_brokers("eu", "b:1").cluster_kafka(
            "eu",
            "security.protocol",
            "sasl_ssl",
        );
        let plan = config.plan(routes.bind(())).map_err(|error| error.to_string())?;
        let (home, eu) = (&plan.clusters[&None], &plan.clusters[&Some("eu".into())]);
        let clients =
            [&home.producer, &eu.producer, &eu.consumer, &plan.subscriptions[0].properties];
        Ok::<_, String>(
            clients.map(|it| it.tokens.is_some() && it["sasl.mechanisms"] == "OAUTHBEARER"),
        )
    };
    let provider = std::future::pending;
    assert_eq!(mechanisms(Config::new().token_provider(provider)), Ok([true, false, false, false]));
    let named = |name| mechanisms(Config::new().cluster_token_provider(name, provider));
    assert_eq!(named("eu"), Ok([false, true, true, true]));
    assert!(named("us").unwrap_err().contains("no consumer group is on cluster"));
}

#[test]
fn a_client_follows_the_file_that_its_own_secret_came_from() {
    let ((_app, of_app), (_group, of_group)) = (file("same"), file("same"));
    let from_app = || Config::new().kafka("sasl.password.file", &of_app);
    let plans = [
        from_app(),
        from_app().kafka("sasl.password", "same"),
        from_app().group_kafka("billing", "sasl.password", "same"),
        Config::new()
            .group_kafka("billing", "sasl.password.file", &of_group)
            .kafka("sasl.password.file", &of_app),
        from_variables(&[("KARAFKA_GROUPS_BILLING_KAFKA_SASL_PASSWORD_FILE", &of_group)]),
    ]
    .map(plan);
    let passwords = || {
        plans.each_ref().map(|plan| {
            let clients = [&plan.clusters[&None].producer, &plan.subscriptions[0].properties];
            clients.map(|client| client.login()[1].clone())
        })
    };
    std::fs::write(&of_app, "app\n").unwrap();
    std::fs::write(&of_group, "group\n").unwrap();
    let rotated =
        [["app", "app"], ["same", "same"], ["app", "same"], ["app", "group"], ["", "group"]];
    assert_eq!(passwords(), rotated);

    std::fs::write(&of_app, "").unwrap();
    std::fs::remove_file(&of_group).unwrap();
    assert_eq!(passwords(), rotated);
}
