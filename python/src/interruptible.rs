//! Runs the prover without the GIL, and stops it on Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use gridproof::Cancel;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Z3 recurses on deep terms. Untouched stack costs no memory.
const STACK_BYTES: usize = 256 << 20;
const POLL: Duration = Duration::from_millis(20);
const QUIET: Duration = Duration::from_secs(2);

pub fn run<T: Send>(py: Python, cancel: &Cancel, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    run_and_show(py, cancel, work, || {})
}

/// Once the work has taken a while, `show` is called again and again.
///
/// The threads end with the call, so that a later `fork` inherits no pool that has lost them.
pub fn run_and_show<T: Send>(
    py: Python,
    cancel: &Cancel,
    work: impl FnOnce() -> T + Send,
    mut show: impl FnMut() + Send,
) -> PyResult<T> {
    let start = Instant::now();
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
    py.detach(|| {
        thread::scope(|scope| {
            let (running, finished) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _running = running;
                pool.install(work)
            });
            // Python runs signal handlers only on its main thread, and only when asked.
            while finished.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                Python::attach(|py| py.check_signals()).inspect_err(|_| cancel.request())?;
                if start.elapsed() > QUIET {
                    show();
                }
            }
            worker.join().map_err(|_| PyRuntimeError::new_err("internal error: the prover panicked"))
        })
    })
}
