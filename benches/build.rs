fn main() {
    // The comparison starts the stopwatch without cargo.
    if let Ok(folder) = std::env::var("DEP_GRIDPROOF_Z3_FOLDER") {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
}
