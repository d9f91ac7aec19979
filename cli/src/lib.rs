//! The `gridproof` command. The Python package's console script calls [`run`] too.

mod commands;
mod inputs;
mod terminal;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use gridproof::check::Status;

const EXIT_CODES: &str = "Exit status:
  0  everything is proved or waived
  1  something is refuted
  2  bad usage or input, which outranks the others
  3  nothing is refuted, but something is unknown";

/// Proves JAX Pallas kernels safe over the whole grid, or shows the step that fails.
#[derive(Parser)]
#[command(name = "gridproof", bin_name = "gridproof", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Prove or refute spec files
    #[command(after_help = EXIT_CODES)]
    Check(commands::check::Args),
    /// Show the blocks that each step touches, with collisions marked
    Trace(commands::trace::Args),
    /// Say what a rule finds and why it hurts, or list the rules
    Explain(commands::explain::Args),
}

/// How a command ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Clean,
    Unknown,
    Refuted,
    BadInput,
    Interrupted,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Proved | Status::Waived => Exit::Clean,
            Status::Unknown => Exit::Unknown,
            Status::Refuted => Exit::Refuted,
        }
    }
}

/// Runs a command line, whose first word is the program's name, and returns the exit status.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let outcome = match cli.command {
        Command::Check(args) => commands::check::run(args),
        Command::Trace(args) => commands::trace::run(args),
        Command::Explain(args) => commands::explain::run(args),
    };
    let exit = outcome.unwrap_or_else(|message| {
        terminal::complain(&format!("error: {message}\n"));
        Exit::BadInput
    });
    match exit {
        Exit::Clean => 0,
        Exit::Refuted => 1,
        Exit::BadInput => 2,
        Exit::Unknown => 3,
        Exit::Interrupted => 130,
    }
}
