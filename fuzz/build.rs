use std::env;

fn main() {
    // libFuzzer starts the binary again by itself, for `cmin` and `-fork`.
    if let Ok(folder) = env::var("DEP_GRIDPROOF_Z3_FOLDER") {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
    // libFuzzer needs the C++ runtime, which .cargo/config.toml leaves out of everything else.
    let apple = env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple");
    println!("cargo::rustc-link-arg-bins=-l{}", if apple { "c++" } else { "stdc++" });
}
