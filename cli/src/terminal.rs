//! Output, colour, progress and Ctrl-C.

use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use gridproof::Cancel;
use gridproof::check::Progress;
use gridproof_report::{Style, printable, printable_json};
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use signal_hook::consts::SIGINT;
use signal_hook::flag;

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn say(text: &str) -> Result<(), String> {
    let mut out = std::io::stdout().lock();
    match out.write_all(printable_json(text).as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the report: {error}")),
        _ => Ok(()),
    }
}

pub fn complain(text: &str) {
    let _ = std::io::stderr().write_all(printable_json(text).as_bytes());
}

fn is_printable(text: &str) -> bool {
    printable(text) == text
}

/// Prints help, or a usage error, which may quote any of `args`.
pub fn explain_usage(error: &clap::Error, args: &[OsString]) {
    if !error.use_stderr() || args.iter().all(|arg| is_printable(&arg.to_string_lossy())) {
        let _ = error.print();
    } else {
        complain(&error.to_string().lines().map(|line| printable(line) + "\n").collect::<String>());
    }
}

pub fn style(stream: impl IsTerminal) -> Style {
    let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if stream.is_terminal() && !unwanted { Style::Colour } else { Style::Plain }
}

/// Drawn on standard error, and only if that is a terminal.
pub fn progress(length: u64, template: &str) -> ProgressBar {
    bar(length, ProgressStyle::with_template(template).expect("the template is valid"))
}

/// The same for the checks of some kernels, each of which the caller counts when it is done.
pub fn progress_of_checks(kernels: usize, progress: &Progress) -> ProgressBar {
    let (template, progress) = ("{spinner} checking {pos}/{len}: {counts} {wide_bar} {elapsed}", progress.clone());
    let counts = move |_: &ProgressState, line: &mut dyn std::fmt::Write| _ = write!(line, "{progress}");
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar(kernels as u64, style.with_key("counts", counts))
}

fn bar(length: u64, style: ProgressStyle) -> ProgressBar {
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// The first Ctrl-C asks the work to stop, and the second ends the process.
pub fn cancel_on_interrupt() -> Cancel {
    let cancel = Cancel::default();
    let _ = flag::register_conditional_shutdown(SIGINT, 130, cancel.flag());
    let _ = flag::register(SIGINT, cancel.flag());
    cancel
}
