//! The macros as a user's compiler sees them.
//!
//! Each file in `fail/` must give exactly the errors in its `.stderr`. After changing a message,
//! run `TRYBUILD=overwrite cargo test --workspace --test ui`, and read the difference.
//!
//! Compilers word their part of an error differently, so the snapshots are for Rust 1.95. On any
//! other version that test is reported as ignored; `-- --ignored` runs it all the same.

// What must compile is part of this binary: trybuild would build all dependencies again for it.
mod pass;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

#[rustversion::attr(not(stable(1.95)), ignore = "the snapshots are for Rust 1.95")]
#[test]
fn mistakes_give_their_errors() {
    // A schema's path starts from its crate's folder, which is one that trybuild makes.
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tests/trybuild/karafka-ui-tests");
    fs::create_dir_all(&project).unwrap();
    let _ = fs::remove_file(project.join("schemas"));
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/schemas"), project.join("schemas"))
        .unwrap();
    trybuild::TestCases::new().compile_fail("tests/fail/*.rs");
}
