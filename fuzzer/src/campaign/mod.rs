//! Many cases, on all cores.
//!
//! Cases run in worker processes, so that a crash or a hang in the solver is a finding and not the end of the
//! campaign. Case `n` depends only on the seed and `n`, so shards never overlap and any case can be made again.

mod damage;
mod state;
mod supervisor;
mod tally;
pub mod worker;

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use gridproof::rules;
use serde::{Deserialize, Serialize};
pub use supervisor::run;
pub use tally::{Finding, Report, Tally};

use crate::{Case, generate, programs, seeded_bytes};

/// Cases that a worker takes at a time, and runs with one solver.
const CHUNK: u64 = 128;
/// In a campaign about all rules, about one case in this many is a program, and one is about fit.
const PROGRAM_EVERY: u8 = 8;
/// Case numbers stay below this, far from overflow.
pub const MOST_RUNS: u64 = 1 << 60;

/// Which cases a campaign consists of, and where its files go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    /// Cases in all shards together.
    pub runs: Option<u64>,
    pub shard: Shard,
    /// The ids of the rules to draw cases for. Empty means all.
    pub only: Vec<String>,
    /// Every case is a program.
    pub programs: bool,
    pub folder: PathBuf,
}

/// How this machine runs it.
pub struct Resources {
    /// The command that starts a worker. The plan is its last argument.
    pub worker: Vec<OsString>,
    pub jobs: usize,
    pub time: Option<Duration>,
    /// A case that takes longer than this is a hang.
    pub patience: Duration,
    pub stop_at_first: bool,
}

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl FromStr for Shard {
    type Err = &'static str;

    /// CI systems number their jobs from 0 or from 1, so `0/N` is the same shard as `N/N`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/').map(|(index, count)| (index.parse::<u32>(), count.parse::<u32>())) {
            Some((Ok(index), Ok(count @ 1..))) if index <= count => {
                Ok(Shard { index: if index == 0 { count } else { index }.into(), count: count.into() })
            }
            _ => Err("expected I/N, with I from 1 to N"),
        }
    }
}

impl Plan {
    /// The numbers of the cases in one of this shard's chunks.
    pub fn chunk(&self, chunk: u64) -> impl Iterator<Item = u64> + use<> {
        let (Shard { index, count }, runs) = (self.shard, self.runs.unwrap_or(MOST_RUNS));
        (chunk * CHUNK..(chunk + 1) * CHUNK)
            .map(move |own| own * count + index - 1)
            .take_while(move |&number| number < runs)
    }

    /// How many cases this shard has.
    pub fn own_runs(&self) -> Option<u64> {
        self.runs.map(|runs| runs.saturating_sub(self.shard.index - 1).div_ceil(self.shard.count))
    }

    pub fn case(&self, number: u64) -> Case {
        // Drawn apart from the case's own bytes, and not from its number, so that each shard gets its share.
        let drawn = || self.only.is_empty() && seeded_bytes(!self.seed, number, 1)[0].is_multiple_of(PROGRAM_EVERY);
        if self.programs || drawn() {
            return programs::nth(self.seed, number);
        }
        let is_about_fit = self.only.is_empty() && seeded_bytes(!self.seed, number, 1)[0] % PROGRAM_EVERY == 1;
        let chosen = rules::ALL.iter().copied().filter(|rule| is_about_fit && rule.id.needs_a_device());
        let only: Vec<_> = self.only.iter().filter_map(|id| rules::find(id)).chain(chosen).collect();
        generate::nth(self.seed, number, &only)
    }
}
