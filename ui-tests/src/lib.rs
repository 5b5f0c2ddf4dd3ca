//! What must not compile, and the errors that it gives. The tests are in `tests/`.
