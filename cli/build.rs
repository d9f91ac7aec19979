fn main() {
    // The binary must find libz3 when it is run without cargo.
    if let Ok(folder) = std::env::var("DEP_GRIDPROOF_Z3_FOLDER") {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
}
