//! Compares the product's tables with the lists in `api/`, which no release may shorten.

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::{App, AppHandle, Ctx, Next, Producer, Record, Transaction};

#[track_caller]
pub(crate) fn check(file: &str, lines: impl IntoIterator<Item = String>) {
    let path = format!("{}/api/{file}", env!("CARGO_MANIFEST_DIR"));
    let promised = std::fs::read_to_string(&path).unwrap();
    let promised = BTreeSet::from_iter(promised.lines().map(str::to_owned));
    let actual = BTreeSet::from_iter(lines);
    let gone = promised.difference(&actual).map(|line| format!("-{line}\n"));
    let added = actual.difference(&promised).map(|line| format!("+{line}\n"));
    let changes: String = gone.chain(added).collect();
    assert!(changes.is_empty(), "add what is new to {path}; what is gone breaks users:\n{changes}");
}

/// The signature of an `async fn` does not show that its future is `Send`.
const _: fn(App, &AppHandle, &Ctx, Next<'_>, &Producer, [Transaction; 2]) =
    |app, handle, ctx, next, producer, [committed, aborted]| {
        fn is_send(_: impl Future + Send) {}
        let record = || Record::new("a");
        is_send(app.start());
        #[cfg(feature = "cli")]
        is_send(App::new(crate::Routes::new()).cli());
        is_send(handle.wait());
        is_send(ctx.commit());
        is_send(ctx.stopping());
        is_send(ctx.shared::<std::cell::Cell<u8>>());
        is_send(ctx.offset_metadata());
        is_send(ctx.fetch_offset_metadata());
        is_send(next.run());
        is_send(producer.send(record()));
        is_send(producer.schedule("a", "b", SystemTime::UNIX_EPOCH, record()));
        is_send(producer.flush());
        is_send(producer.transaction());
        is_send(committed.commit());
        is_send(aborted.abort());
    };
