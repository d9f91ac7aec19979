//! Output, colour, progress and Ctrl-C.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use gridproof::Cancel;
use gridproof::report::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::SIGINT;
use signal_hook::flag;

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn say(text: &str) -> Result<(), String> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the report: {error}")),
        _ => Ok(()),
    }
}

pub fn complain(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn style(stream: impl IsTerminal) -> Style {
    let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if stream.is_terminal() && !unwanted { Style::Colour } else { Style::Plain }
}

/// Drawn on standard error, and only if that is a terminal.
pub fn progress(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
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
