//! The `gridproof` command. The Python package's console script calls [`run`] too.

mod commands;
mod inputs;
mod outputs;
mod terminal;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::OnceLock;

use clap::{Parser, Subcommand};
use gridproof::check::Status;
use gridproof_fuzzer::campaign::worker;
use gridproof_report::{printable, schema};

pub use self::terminal::progress_of_checks;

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
    /// Test the prover against the reference engine, or search your own specs for a counterexample
    Fuzz(commands::fuzz::Args),
    #[command(hide = true)]
    FuzzWorker { plan: String },
    /// Run an unmodified Python script, and check every kernel that it traces
    Run(commands::run::Args),
    /// Say what a rule finds and why it hurts, or list the rules
    Explain(commands::explain::Args),
    /// Print the JSON Schema of spec files, for an editor
    Schema,
    /// Print a shell's completion script
    Completions(commands::completions::Args),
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
    let args: Vec<OsString> = args.into_iter().collect();
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => {
            terminal::explain_usage(&error, &args);
            return error.exit_code() as u8;
        }
    };
    keep_freed_memory();
    let outcome = match cli.command {
        Command::Check(args) => commands::check::run(args),
        Command::Trace(args) => commands::trace::run(args),
        Command::Fuzz(args) => commands::fuzz::run(args, &this_program()),
        Command::FuzzWorker { plan } => {
            in_pool(NonZeroUsize::new(1), || worker::serve(&plan)).and_then(|served| served).map(|()| Exit::Clean)
        }
        Command::Run(args) => commands::run::run(args),
        Command::Explain(args) => commands::explain::run(args),
        Command::Schema => terminal::say(&schema::text()).map(|()| Exit::Clean),
        Command::Completions(args) => commands::completions::run(args),
    };
    let exit = outcome.unwrap_or_else(|message| {
        terminal::complain(&format!("error: {}\n", printable(&message)));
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

/// Each Z3 context takes some megabytes. By default glibc hands them back, and the next one faults them in again,
/// which costs more than most queries do.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        #[expect(unsafe_code, reason = "mallopt only sets a number, and takes no pointer")]
        unsafe {
            libc::mallopt(setting, 32 << 20);
        }
    }
}

/// The words that start this command line again. The Python package sets them, since its executable is Python.
pub static PROGRAM: OnceLock<Vec<OsString>> = OnceLock::new();

fn this_program() -> Vec<OsString> {
    PROGRAM.get().cloned().unwrap_or_else(|| vec![std::env::current_exe().map_or("gridproof".into(), Into::into)])
}

fn jobs(wanted: Option<NonZeroUsize>) -> usize {
    wanted.or_else(|| std::thread::available_parallelism().ok()).map_or(1, |jobs| jobs.get().min(256))
}

/// Runs `work` on threads with room for Z3, which recurses on deep terms. Untouched stack costs no memory.
fn in_pool<T: Send>(wanted: Option<NonZeroUsize>, work: impl FnOnce() -> T + Send) -> Result<T, String> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs(wanted)).stack_size(256 << 20).build();
    Ok(pool.map_err(|error| format!("cannot start threads: {error}"))?.install(work))
}
