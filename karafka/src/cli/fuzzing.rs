//! What the command line's readers must do with any bytes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::arguments::Invocation;
use crate::chunk::Parts;
use crate::client::TopicList;
use crate::config::fuzzing::{judge, may_name_a_file, plan};
use crate::fuzzing::common::assert_printable;
use crate::header::{self, Headers};
use crate::operations::dead_letters::letter::{DeadLetter, Ownership};
use crate::operations::{RouteIndex, Selection};

/// Takes `bytes` as arguments, one on each line. It runs no command.
pub fn arguments(bytes: &[u8]) {
    if may_name_a_file(bytes) {
        return;
    }
    let words = bytes.split(|&byte| byte == b'\n').take(16).map(|it| OsString::from_vec(it.into()));
    match Invocation::parse(["app".into()].into_iter().chain(words).collect()) {
        Ok(invocation) => drop(judge(invocation.flags)),
        Err(error) => assert_printable(&error.to_string()),
    }
}

/// Takes `bytes` as a dead letter's headers, with `name=value` on each line.
pub fn dead_letter(bytes: &[u8]) {
    thread_local! {
        static ROUTES: RouteIndex<'static> = RouteIndex::new(Box::leak(Box::new(plan(crate::Config::new()).unwrap())));
    }
    let lines = bytes.split(|&byte| byte == b'\n').map(|line| line.splitn(2, |&byte| byte == b'='));
    let headers = Vec::from_iter(lines.map(|mut it| (it.next().unwrap_or_default(), it.next())));
    let wire = header::encode(&headers);
    let letter = DeadLetter(Parts { value: Some(b"v"), headers: &wire, ..Parts::default() });
    let last = |name: &str| headers.iter().rfind(|it| it.0 == name.as_bytes()).and_then(|it| it.1);
    ROUTES.with(|index| {
        let selection = Selection { groups: vec!["billing".into()], topics: vec!["orders".into()] };
        let route = index.select(&selection).unwrap().remove(0);
        let topic_list = TopicList::from([("orders".into(), [(0, true), (3, true)].into())]);
        match letter.ownership(&route, &topic_list) {
            Ownership::Own { topic, partition } => {
                assert!(topic == "orders" && [0, 3].contains(&partition));
                assert_eq!(last("karafka-source-topic"), Some(&b"orders"[..]));
                assert_eq!(last("karafka-source-group"), Some(&b"billing"[..]));
                assert!(last("karafka-version").is_none_or(|version| version == b"1"));
            }
            Ownership::OtherRoute => panic!("no other route has this dead-letter topic"),
            Ownership::Stray(reason) => assert!((1..600).contains(&reason.len())),
        }
    });

    // Whatever headers a message has, its letter can be replayed, and gives back those of its own.
    let source = crate::PartitionId::new("billing".into(), "orders".into(), 3);
    let reason =
        crate::Failure::new(crate::Hook::Consume, 1, crate::event::Cause::Error, "no".into());
    let written = crate::worker::dead_letter::letter("orders.dlq", &source, letter.0, &reason);
    let written = written.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
    let written = header::encode(&Vec::from_iter(written));
    let again = DeadLetter(Parts { headers: &written, ..letter.0 });
    assert_eq!(again.header("karafka-version"), None);
    assert_eq!(again.number("karafka-source-partition"), Some(3));
    let original = again.original("orders", 3);
    assert!(original == letter.original("orders", 3));
    let is_own = |name: &[u8]| !name.starts_with(b"karafka-");
    let kept = original.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
    let own = Headers::parse(&wire).map(|it| (it.raw_name(), it.value()));
    assert!(kept.filter(|it| is_own(it.0)).eq(own.filter(|it| is_own(it.0))));
}

#[cfg(test)]
mod tests {
    use proptest::sample::select;

    use super::*;
    use crate::fuzzing::common::SECRET;
    use crate::fuzzing::seeded::for_all;

    #[test]
    fn no_secret_is_shown_however_its_flag_is_mistyped() {
        let front = select(&["-X ", "-X", "server -X ", "lag -X ", "topics plan -X "][..]);
        let name = select(&["sasl.password", "sasl.pasword", "ssl.key.password"][..]);
        let line = (front, name, "=|:| | =|= | = |\t", "([a-z]{1,3}[ =:@]){0,2}", "={0,2}");
        for_all(150, line, |(front, name, sign, start, end)| {
            let line = format!("app {front}{name}{sign}{start}{SECRET}{end}");
            let shown = match Invocation::parse(line.split(' ').map(OsString::from).collect()) {
                Ok(invocation) => format!("{invocation:?}{}", judge(invocation.flags.clone())),
                Err(error) => error.to_string(),
            };
            assert!(!shown.contains(SECRET), "{shown}");
        });
    }
}
