#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| karafka::fuzzing::schedule_envelope(bytes));
