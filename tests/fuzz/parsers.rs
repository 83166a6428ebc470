#![no_main]

#[path = "../../host/api/tests/parsers/mod.rs"]
mod parsers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| parsers::exercise(bytes));
