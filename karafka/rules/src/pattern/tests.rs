use super::Pattern;

#[test]
fn matches_whole_names_only() {
    for (text, matching, other) in [
        (r"orders\..+", "orders.eu", "old.orders.eu"),
        ("orders|refunds", "refunds", "orders.eu"),
        ("^a$|^b$", "b", "ab"),
        ("v[0-9]{1,2}(-[a-z_.-]+)?", "v12-a.b-c", "v123"),
        ("[^-.]+[[:digit:]]{2,}", "a12", "a-12"),
    ] {
        let pattern = Pattern::new(text).unwrap();
        assert!(pattern.matches(matching) && !pattern.matches(other), "{text}");
        assert_eq!(pattern.for_broker(), format!("^({text})$"));
    }
}

#[test]
fn refuses_what_posix_and_re2_do_not_share() {
    let nested = "(".repeat(999) + "a" + &")".repeat(999);
    for (text, words) in [
        ("", "is empty"),
        (r"v\d+", "write `[0-9]`"),
        (r"(a)\1", "the only escape"),
        (r"a\", "ends with a backslash"),
        ("(?i)orders", "`(?`"),
        ("a.*?", "two repetitions"),
        ("*.orders", "nothing before it"),
        ("^*", "nothing before it"),
        ("a)|(b", "`)` without"),
        ("(a", "`(` without"),
        ("[a-", "`[` without"),
        ("a|", "empty group"),
        ("()", "empty group"),
        ("[]a]", "empty brackets"),
        (r"[\w]", "in brackets"),
        ("[A-z]", "range"),
        ("[z-a]", "range"),
        ("[a-é]", "range"),
        ("[a-z--b]", "range"),
        ("[a&&b]", "no topic name"),
        ("[[:word:]]", "unknown character class"),
        ("a{,2}", "count"),
        ("a{02}", "count"),
        ("a{3,2}", "count"),
        ("a{256}", "count"),
        ("(a{100}){11}", "too complex"),
        (&nested, "too complex"),
        ("a, b", "no topic name"),
        ("a\u{1b}", r"'\u{1b}'"),
    ] {
        let problem = Pattern::new(text).unwrap_err().to_string();
        assert!(problem.contains(words), "{problem}");
    }
}
