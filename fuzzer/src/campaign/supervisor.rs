//! Hands chunks to workers, restarts those that die, and keeps the campaign's state on disk.

use std::io::{BufRead, BufReader, Write};
use std::panic::catch_unwind;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use gridproof::Cancel;

use super::state::{self, State};
use super::worker::Message;
use super::{Plan, Report, Resources, Tally};
use crate::Case;

const TICK: Duration = Duration::from_millis(50);
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// Workers that die this often before any result cannot be started at all.
const FALSE_STARTS: u32 = 3;

struct Campaign<'a> {
    plan: &'a Plan,
    resources: &'a Resources,
    cancel: &'a Cancel,
    /// Set when the time is up, or a worker has failed.
    over: Cancel,
    began: Instant,
    earlier: f64,
    shared: Mutex<Shared>,
    progress: &'a (dyn Fn(&Tally) + Sync),
}

struct Shared {
    state: State,
    next_chunk: u64,
    saved: Instant,
    /// Results from chunks that were cut short. They are reported, but run again on resuming.
    partial: Tally,
}

/// Runs or resumes a campaign. If it is cancelled, its progress stays on disk.
pub fn run(
    plan: &Plan,
    resources: &Resources,
    cancel: &Cancel,
    progress: &(dyn Fn(&Tally) + Sync),
) -> Result<Report, String> {
    let (state, began) = (State::load(plan)?, Instant::now());
    progress(&state.tally);
    let earlier = state.seconds;
    let shared = Mutex::new(Shared { state, next_chunk: 0, saved: began, partial: Tally::default() });
    let campaign = Campaign { plan, resources, cancel, over: Cancel::default(), began, earlier, shared, progress };
    std::thread::scope(|scope| {
        let lanes: Vec<_> = (0..resources.jobs)
            .map(|_| scope.spawn(|| campaign.lane().inspect_err(|_| campaign.over.request())))
            .collect();
        lanes.into_iter().try_for_each(|lane| lane.join().expect("a lane does not panic"))
    })?;

    let seconds = campaign.seconds();
    let Shared { mut state, partial, .. } = campaign.shared.into_inner().expect("no lane panicked");
    state.seconds = seconds;
    if cancel.requested() {
        state.save(plan)?
    } else {
        State::discard(plan)
    }
    state.tally.absorb(partial);
    Ok(Report {
        schema: Report::SCHEMA,
        seed: plan.seed,
        programs: plan.programs,
        shards: vec![plan.shard],
        seconds,
        tally: state.tally,
    })
}

impl Campaign<'_> {
    fn seconds(&self) -> f64 {
        self.earlier + self.began.elapsed().as_secs_f64()
    }

    fn should_stop(&self) -> bool {
        self.cancel.requested()
            || self.over.requested()
            || self.resources.time.is_some_and(|time| self.seconds() >= time.as_secs_f64())
    }

    fn take_chunk(&self) -> Option<(u64, Vec<u64>)> {
        let mut shared = self.shared.lock().ok()?;
        let chunk = shared.state.unfinished_from(shared.next_chunk);
        shared.next_chunk = chunk + 1;
        Some((chunk, self.plan.chunk(chunk).collect::<Vec<_>>()))
            .filter(|(_, cases)| !cases.is_empty() && !self.should_stop())
    }

    /// One worker after another, for as long as there are chunks.
    fn lane(&self) -> Result<(), String> {
        let (mut worker, mut false_starts) = (None, 0);
        while let Some((chunk, cases)) = self.take_chunk() {
            let mut tally = Tally::default();
            let mut asked = false;
            while let Some(&number) = cases.get(tally.runs as usize).filter(|_| !self.should_stop()) {
                let running = match &mut worker {
                    Some(running) => running,
                    None => worker.insert(Worker::start(self.plan, self.resources)?),
                };
                if !std::mem::replace(&mut asked, true) {
                    running.ask(&cases[tally.runs as usize..]);
                }
                match running.listen(self) {
                    Ok(Some(Message::Agreed { rule, status })) => tally.count(&rule, status),
                    Ok(Some(Message::Disagreed(finding))) => tally.record(finding),
                    Ok(Some(Message::Failed(cause))) => return Err(cause),
                    Ok(Some(Message::Shrinking) | None) => continue,
                    Err(_) if self.cancel.requested() => continue,
                    Err(death) => {
                        (worker, asked, false_starts) = (None, false, false_starts + 1);
                        // It may be the generator that died, and then there is no spec to save.
                        let case = catch_unwind(|| self.plan.case(number)).unwrap_or_else(|_| Case::from_file(""));
                        tally.record(state::save_finding(self.plan, number, &case, &death)?);
                        if false_starts == FALSE_STARTS {
                            return Err(format!(
                                "{FALSE_STARTS} workers in a row gave no result; in the last, {death}"
                            ));
                        }
                    }
                }
                false_starts *= u32::from(worker.is_none());
                if self.resources.stop_at_first && tally.disagreements > 0 {
                    self.over.request();
                }
            }
            self.hand_in((tally.runs as usize == cases.len()).then_some(chunk), tally)?;
        }
        Ok(())
    }

    fn hand_in(&self, finished: Option<u64>, tally: Tally) -> Result<(), String> {
        let shared = &mut *self.shared.lock().expect("no lane panicked");
        let Some(chunk) = finished else {
            shared.partial.absorb(tally);
            return Ok(());
        };
        shared.state.finish(chunk);
        shared.state.tally.absorb(tally);
        (self.progress)(&shared.state.tally);
        if shared.saved.elapsed() >= SAVE_EVERY {
            (shared.saved, shared.state.seconds) = (Instant::now(), self.seconds());
            shared.state.save(self.plan)?;
        }
        Ok(())
    }
}

struct Worker {
    process: Child,
    messages: Receiver<Message>,
}

impl Worker {
    fn start(plan: &Plan, resources: &Resources) -> Result<Self, String> {
        let mut command = Command::new(&resources.worker[0]);
        let plan = serde_json::to_string(plan)
            .map_err(|error| format!("cannot pass the folder's name to a worker: {error}"))?;
        command.args(&resources.worker[1..]).arg(plan).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Ctrl-C is for the supervisor, which would otherwise take a worker's death for a crash.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.spawn().map_err(|error| format!("cannot start a worker: {error}"))?;
        let (lines, (sender, messages)) =
            (BufReader::new(process.stdout.take().expect("piped")).lines(), mpsc::channel());
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|message| sender.send(message))
        });
        Ok(Worker { process, messages })
    }

    /// If the worker has died, `listen` finds out.
    fn ask(&mut self, cases: &[u64]) {
        let _ = writeln!(self.process.stdin.as_mut().expect("piped"), "{cases:?}");
    }

    /// The next message, `None` if the campaign stops first, or how the worker died.
    fn listen(&mut self, campaign: &Campaign) -> Result<Option<Message>, String> {
        let (began, patience) = (Instant::now(), campaign.resources.patience);
        while !campaign.should_stop() {
            match self.messages.recv_timeout(TICK) {
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) if began.elapsed() < patience => {}
                Err(RecvTimeoutError::Timeout) => {
                    return Err(format!("gridproof hung: no answer in {} s", patience.as_secs_f64()));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(format!(
                        "gridproof crashed: {}",
                        self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
                    ));
                }
            }
        }
        Ok(None)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
