//! Work and stops go on while nobody reads the log.
