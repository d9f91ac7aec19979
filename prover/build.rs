//! Finds a Z3 to link, or stops the build and says how to get one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const OLDEST: [u32; 3] = [4, 13, 3];
const ADVICE: &str = "gridproof needs the Z3 library, and none was found. Do one of these:
  - run `make` in the checkout: it puts a prebuilt Z3 in .venv, with no root and no compiling
  - install Z3 4.13.3 or later where pkg-config finds it
  - set Z3_LIBRARY_PATH_OVERRIDE to a folder that holds libz3";

fn main() {
    // Only a variable that is consulted may cause a rebuild, or every Python would compile the prover again.
    let variable = |name: &str| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var_os(name)
    };
    // Read when it runs, since a checkout that shares the target folder may have compiled this script.
    let manifest = env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    let venv = Path::new(&manifest).join("../.venv/bin/python");
    let found = variable("Z3_LIBRARY_PATH_OVERRIDE")
        .map(PathBuf::from)
        .or_else(|| in_wheel(&venv))
        .or_else(|| in_wheel(Path::new(&variable("PYO3_PYTHON")?)))
        .or_else(|| {
            variable("PKG_CONFIG_PATH");
            on_system()
        });
    let Some(folder) = found.filter(|folder| !libraries(folder).is_empty()) else {
        for line in ADVICE.lines() {
            println!("cargo::error={line}");
        }
        return;
    };

    // Cargo puts OUT_DIR on the loader's path for tests, so no test needs an rpath.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for stale in libraries(&out) {
        fs::remove_file(stale).expect("OUT_DIR is writable");
    }
    for library in libraries(&folder) {
        println!("cargo::rerun-if-changed={}", library.display());
        let name = library.file_name().expect("listed files have names");
        fs::copy(&library, out.join(name)).expect("libz3 is readable");
    }
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::metadata=folder={}", folder.display());
}

fn libraries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("libz3."))
        .map(|entry| entry.path())
        .collect()
}

fn in_wheel(python: &Path) -> Option<PathBuf> {
    let locate = "import importlib.util as u; print(u.find_spec('z3').submodule_search_locations[0])";
    let package = output(Command::new(python).args(["-c", locate]))?;
    Path::new(&package).join("lib").canonicalize().ok()
}

fn on_system() -> Option<PathBuf> {
    let ask = |flag| output(Command::new("pkg-config").args([flag, "z3"]));
    let version = ask("--modversion")?;
    let parts: Vec<u32> = version.split('.').map_while(|n| n.parse().ok()).collect();
    if parts.as_slice() < OLDEST.as_slice() {
        println!("cargo::warning=the system's Z3 is {version}, which is too old");
        return None;
    }
    ask("--variable=libdir").map(PathBuf::from)
}

fn output(command: &mut Command) -> Option<String> {
    let done = command.output().ok().filter(|done| done.status.success())?;
    Some(String::from_utf8(done.stdout).ok()?.trim().to_owned())
}
