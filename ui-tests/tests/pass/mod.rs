//! What must compile, without a warning.
#![deny(warnings)]

mod clusters;
mod hygiene;
mod middleware;
mod module_defaults;
mod schedulers;
mod shapes;
mod shop;
mod stages;
mod state;

/// Asserts that a table routes exactly these topics.
fn assert_topics<S>(routes: karafka::Routes<S>, expected: &[&str]) {
    let described = format!("{routes:?}");
    let topics = described.split(" topic: \"").skip(1).filter_map(|rest| rest.split('"').next());
    assert_eq!(topics.collect::<Vec<_>>(), expected);
}
