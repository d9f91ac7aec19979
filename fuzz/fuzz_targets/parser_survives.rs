#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gridproof_fuzzer::survives_bytes(bytes);
});
