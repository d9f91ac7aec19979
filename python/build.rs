//! Puts libz3 where maturin picks it up, and makes the module look for it beside itself.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let macos = env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("macos");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", if macos { "@loader_path" } else { "$ORIGIN" });

    let [from, to] =
        ["DEP_GRIDPROOF_Z3_FOLDER", "OUT_DIR"].map(|name| PathBuf::from(env::var_os(name).expect("cargo sets this")));
    let names = fs::read_dir(&from)
        .expect("the prover found Z3 here")
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    // The loader asks for the versioned name, so the plain one would only double the wheel.
    let versioned = |name: &String| name.starts_with(if macos { "libz3." } else { "libz3.so." });
    for name in names.filter(versioned) {
        fs::copy(from.join(&name), to.join(&name)).expect("libz3 is readable");
    }
}
