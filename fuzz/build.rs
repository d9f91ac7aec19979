fn main() {
    // libFuzzer starts the binary again by itself, for `cmin` and `-fork`.
    if let Ok(folder) = std::env::var("DEP_GRIDPROOF_Z3_FOLDER") {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
}
