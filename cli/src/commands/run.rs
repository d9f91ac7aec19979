use std::ffi::OsString;
use std::process::Command;

use crate::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The script, then its own arguments
    #[arg(value_name = "SCRIPT.py [ARGS]", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

const NEEDS_PACKAGE: &str = "`gridproof run` needs the Python package: run `pip install '.[jax]'` in the checkout";

/// Only the Python package can trace a kernel, so the stand-alone binary hands over to it.
pub fn run(args: Args) -> Result<Exit, String> {
    let installed = Command::new("python3")
        .args(["-c", "import gridproof._native"])
        .output()
        .is_ok_and(|output| output.status.success());
    if !installed {
        return Err(NEEDS_PACKAGE.into());
    }
    let status = Command::new("python3")
        .args(["-m", "gridproof", "run"])
        .args(args.words)
        .status()
        .map_err(|error| error.to_string())?;
    std::process::exit(status.code().unwrap_or(130))
}
