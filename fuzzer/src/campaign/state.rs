//! What a campaign keeps on disk: its findings, and until it finishes, its progress.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use gridproof::spec::Source;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::damage::{self, require};
use super::{CHUNK, Finding, MOST_RUNS, Plan, Shard, Tally};
use crate::Case;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    format: u32,
    /// Every chunk below this is finished, and so are those in `ahead`.
    finished: u64,
    ahead: BTreeSet<u64>,
    pub seconds: f64,
    pub tally: Tally,
}

impl State {
    /// The progress of an unfinished campaign with the same plan, or a fresh start.
    pub fn load(plan: &Plan) -> Result<State, String> {
        let path = progress_path(plan);
        let state = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State { format: FORMAT, ..State::default() }),
            // Opening a pipe would wait for a writer.
            Ok(metadata) if !metadata.is_file() => Err("it is not a regular file".to_owned()),
            _ => State::read(&path).and_then(|state| state.fits(plan).map(|()| state)),
        };
        state.map_err(|cause| {
            format!("{}: cannot resume from this file: {cause}; delete it to start again", path.display())
        })
    }

    fn read(path: &Path) -> Result<State, String> {
        let source = Source::open(path).map_err(|error| error.message)?;
        match serde_json::from_str::<State>(&source.text).map_err(|error| error.to_string())? {
            state if state.format == FORMAT => Ok(state),
            state => Err(format!("it has format {}, and this gridproof reads format {FORMAT}", state.format)),
        }
    }

    /// Whether a campaign with this plan could have saved it.
    fn fits(&self, plan: &Plan) -> Result<(), String> {
        let (Shard { index, count }, Tally { runs, rules, findings, .. }) = (plan.shard, &self.tally);
        let cases = plan.own_runs().unwrap_or(MOST_RUNS / count);
        let chunks = cases.div_ceil(CHUNK);
        damage::in_seconds(self.seconds)?;
        damage::in_tally(&self.tally)?;
        require(self.finished <= chunks, "`finished` is out of range")?;
        require(self.ahead.iter().all(|&chunk| self.finished < chunk && chunk < chunks), "`ahead` is out of range")?;
        let ahead: u64 = self.ahead.iter().map(|chunk| CHUNK.min(cases - chunk * CHUNK)).sum();
        require(*runs == cases.min(self.finished * CHUNK) + ahead, "`runs` does not match `finished` and `ahead`")?;
        let planned = |id: &String| id != Tally::ALL_RULES && (plan.only.is_empty() || plan.only.contains(id));
        require(rules.keys().all(planned), "it counts a rule that this campaign leaves out")?;
        let has_run = |case: u64| {
            let (own, chunk) = (case / count, case / count / CHUNK);
            case % count == index - 1 && own < cases && self.unfinished_from(chunk) != chunk
        };
        let numbers = || findings.iter().map(|finding| finding.case);
        require(numbers().all(has_run) && numbers().all_unique(), "a finding is repeated, or its case has not run")
    }

    pub fn save(&self, plan: &Plan) -> Result<(), String> {
        write_whole(&progress_path(plan), &serde_json::to_string(self).expect("plain data"))
    }

    /// A finished campaign leaves only its findings.
    pub fn discard(plan: &Plan) {
        let _ = fs::remove_file(progress_path(plan));
        let _ = fs::remove_dir(&plan.folder);
    }

    /// The first chunk, from this one on, that is still to be run.
    pub fn unfinished_from(&self, chunk: u64) -> u64 {
        (chunk.max(self.finished)..).find(|chunk| !self.ahead.contains(chunk)).expect("`ahead` is finite")
    }

    pub fn finish(&mut self, chunk: u64) {
        self.ahead.insert(chunk);
        while self.ahead.remove(&self.finished) {
            self.finished += 1;
        }
    }
}

/// Names what decides the cases, so that two campaigns never share a file.
fn campaign_name(plan: &Plan) -> String {
    let only = if plan.only.is_empty() {
        String::new()
    } else {
        format!("-only-{:08x}", crc32fast::hash(plan.only.join(",").as_bytes()))
    };
    format!("seed-{}{only}{}", plan.seed, if plan.programs { "-programs" } else { "" })
}

fn progress_path(plan: &Plan) -> PathBuf {
    let runs = plan.runs.map_or("timed".to_owned(), |runs| format!("runs-{runs}"));
    plan.folder.join(format!(
        "{}-{runs}-shard-{}-of-{}.progress",
        campaign_name(plan),
        plan.shard.index,
        plan.shard.count
    ))
}

pub fn save_finding(plan: &Plan, number: u64, case: &Case, message: &str) -> Result<Finding, String> {
    let path = plan.folder.join(format!("{}-case-{number}.toml", campaign_name(plan))).display().to_string();
    let quoted = shlex::try_quote(&path).map_err(|error| format!("{path}: {error}"))?;
    let replay = format!("gridproof fuzz --replay {quoted}");
    write_whole(Path::new(&path), &case.to_file(&[message, &replay]))?;
    Ok(Finding { case: number, message: message.to_owned(), path, replay })
}

/// A kill at any moment leaves the old file or the new one.
fn write_whole(path: &Path, text: &str) -> Result<(), String> {
    let draft = path.with_extension(format!("{}.draft", std::process::id()));
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(&draft, text)?;
        fs::rename(&draft, path)
    };
    write().map_err(|error| format!("cannot write {}: {error}; choose another folder with --out", path.display()))
}
