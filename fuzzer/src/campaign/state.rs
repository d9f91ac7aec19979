//! What a campaign keeps on disk: its findings, and until it finishes, its progress.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Finding, Plan, Tally};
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
        let unusable = |cause: String| {
            format!("{}: cannot resume from this file: {cause}; delete it to start again", path.display())
        };
        match fs::read(&path).map(|bytes| serde_json::from_slice::<State>(&bytes)) {
            Ok(Ok(state)) if state.format == FORMAT => Ok(state),
            Ok(Ok(state)) => Err(unusable(format!("it has format {}, from a newer gridproof", state.format))),
            Ok(Err(error)) => Err(unusable(error.to_string())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State { format: FORMAT, ..State::default() }),
            Err(error) => Err(unusable(error.to_string())),
        }
    }

    pub fn save(&self, plan: &Plan) -> Result<(), String> {
        write_whole(&progress_path(plan), &serde_json::to_string(self).expect("plain data"))
    }

    /// A finished campaign leaves only its findings.
    pub fn discard(plan: &Plan) {
        let _ = fs::remove_file(progress_path(plan));
        let _ = fs::remove_dir(&plan.folder);
    }

    pub fn has_finished(&self, chunk: u64) -> bool {
        chunk < self.finished || self.ahead.contains(&chunk)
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
    format!("seed-{}{only}", plan.seed)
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
