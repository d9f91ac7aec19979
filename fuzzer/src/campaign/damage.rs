//! Refuses counts that no campaign could have written. They would hang it, overflow, or pass for results.

use gridproof::rules;
use itertools::Itertools;

use super::{MOST_RUNS, Report, Shard, Tally};

/// Some thousands of years, for all shards together.
const MOST_SECONDS: f64 = 1e11;

pub fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

pub fn in_seconds(seconds: f64) -> Result<(), String> {
    require((0.0..=MOST_SECONDS).contains(&seconds), "`seconds` is out of range")
}

pub fn in_tally(tally: &Tally) -> Result<(), String> {
    let Tally { runs, disagreements, unknown, refused, rules, findings } = tally;
    if let Some(id) = rules.keys().find(|&id| id != Tally::ALL_RULES && rules::find(id).is_none()) {
        return Err(format!("it counts the unknown rule `{id}`"));
    }
    let verdicts = rules.values().flat_map(|each| [each.proved, each.refuted, each.unknown]);
    let counted: u128 = verdicts.chain([*refused, *disagreements]).map(u128::from).sum();
    require(*runs <= MOST_RUNS, "`runs` is out of range")?;
    require(counted == u128::from(*runs), "its counts do not add up to `runs`")?;
    require(rules.values().map(|each| each.unknown).sum::<u64>() == *unknown, "its counts do not add up to `unknown`")?;
    require(findings.len() as u64 == *disagreements, "`disagreements` is not the number of its findings")
}

pub fn in_report(report: &Report) -> Result<(), String> {
    if report.schema != Report::SCHEMA {
        return Err(format!("it has schema {}, and this gridproof reads schema {}", report.schema, Report::SCHEMA));
    }
    let shards = &report.shards;
    let in_range = |shard: &Shard| (1..=shard.count).contains(&shard.index);
    let one_campaign = shards.iter().map(|shard| shard.count).all_equal_value().is_ok();
    require(
        one_campaign && shards.iter().all(in_range) && shards.iter().map(|shard| shard.index).all_unique(),
        "`shards` does not list distinct shards of one campaign",
    )?;
    in_seconds(report.seconds)?;
    in_tally(&report.tally)
}
