#![no_main]

use gridproof_fuzzer::{oracle, programs};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let case = programs::case(bytes);
    if let Err(disagreement) = oracle::examine(&case) {
        panic!("\n{}", case.to_file(&[&disagreement.message]));
    }
});
