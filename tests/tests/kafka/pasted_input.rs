//! Values as people paste and type them.
