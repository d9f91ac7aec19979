#![allow(dead_code, reason = "each test file uses its own part of this")]

use std::process::{Command, Output, Stdio};
use std::time::Duration;

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// The command, run from the top of the repository.
pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gridproof"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).args(arguments.split_whitespace());
    command
}

pub fn gridproof(arguments: &str) -> Run {
    command(arguments).output().unwrap().into()
}

pub fn json(arguments: &str) -> serde_json::Value {
    serde_json::from_str(&gridproof(&format!("{arguments} --format json")).stdout).unwrap()
}

/// Starts the command, and sends it `signal` once `ready` says so of its process id.
pub fn interrupt(arguments: &str, signal: &str, mut ready: impl FnMut(u32) -> bool) -> Run {
    let mut child = command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !ready(child.id()) {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it could be interrupted");
        std::thread::sleep(Duration::from_millis(10));
    }
    kill(child.id(), signal);
    child.wait_with_output().unwrap().into()
}

pub fn kill(pid: u32, signal: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]).status().unwrap().success());
}

/// Whether the process has installed its handler for Ctrl-C. Only Linux says; elsewhere this waits a moment.
pub fn catches_interrupts(pid: u32) -> bool {
    let Ok(status) = std::fs::read_to_string(format!("/proc/{pid}/status")) else {
        std::thread::sleep(Duration::from_secs(1));
        return true;
    };
    let caught = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
    caught.is_some_and(|mask| mask & 2 != 0) && !status.contains("Threads:\t1\n")
}
