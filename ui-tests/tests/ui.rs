//! The macros as a user's compiler sees them.
//!
//! Each file in `fail/` must give exactly the errors in its `.stderr`. After changing a message,
//! run `TRYBUILD=overwrite cargo test --workspace --test ui`, and read the difference.
//!
//! Compilers word their part of an error differently, so the snapshots are for Rust 1.95. On any
//! other version that test is reported as ignored; `-- --ignored` runs it all the same.

// What must compile is part of this binary: trybuild would build all dependencies again for it.
mod pass;

#[rustversion::attr(not(stable(1.95)), ignore = "the snapshots are for Rust 1.95")]
#[test]
fn mistakes_give_their_errors() {
    trybuild::TestCases::new().compile_fail("tests/fail/*.rs");
}
