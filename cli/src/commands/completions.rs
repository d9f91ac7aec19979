use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<Exit, String> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gridproof", &mut script);
    terminal::say(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Clean)
}
