//! What a campaign has seen, and its report.

use std::collections::BTreeMap;

use gridproof::check::Status;
use gridproof::spec::RuleId;
use gridproof_report::printable;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Shard, damage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub runs: u64,
    pub disagreements: u64,
    /// Cases that no way of deciding could settle.
    pub unknown: u64,
    /// Cases that were rightly refused, such as those with contradictory assumptions.
    pub refused: u64,
    pub rules: BTreeMap<String, Verdicts>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    pub proved: u64,
    pub refuted: u64,
    pub unknown: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The case's number in the campaign.
    pub case: u64,
    pub message: String,
    pub path: String,
    /// The command that shows it again.
    pub replay: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub seed: u64,
    /// Every case was a program.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub programs: bool,
    pub shards: Vec<Shard>,
    pub seconds: f64,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Tally {
    /// What a replayed spec counts under, if it is not about one rule.
    pub const ALL_RULES: &str = "all";

    pub fn count(&mut self, rule: &str, status: Option<Status>) {
        self.runs += 1;
        let Some(status) = status else { return self.refused += 1 };
        let verdicts = self.rules.entry(rule.to_owned()).or_default();
        match status {
            Status::Proved | Status::Waived => verdicts.proved += 1,
            Status::Refuted => verdicts.refuted += 1,
            Status::Unknown => (verdicts.unknown, self.unknown) = (verdicts.unknown + 1, self.unknown + 1),
        }
    }

    pub fn record(&mut self, finding: Finding) {
        (self.runs, self.disagreements) = (self.runs + 1, self.disagreements + 1);
        self.findings.push(finding);
        self.findings.sort_by_key(|finding| finding.case);
    }

    pub fn absorb(&mut self, other: Tally) {
        self.runs += other.runs;
        self.disagreements += other.disagreements;
        self.unknown += other.unknown;
        self.refused += other.refused;
        for (rule, more) in other.rules {
            let own = self.rules.entry(rule).or_default();
            *own = Verdicts {
                proved: own.proved + more.proved,
                refuted: own.refuted + more.refuted,
                unknown: own.unknown + more.unknown,
            };
        }
        self.findings.extend(other.findings);
        self.findings.sort_by_key(|finding| finding.case);
    }
}

impl Report {
    pub const SCHEMA: u32 = 1;

    /// Reads what `fuzz --format json` printed.
    pub fn read(json: &str) -> Result<Report, String> {
        let report = serde_json::from_str(json).map_err(|error| error.to_string());
        let whole = report.and_then(|report| damage::in_report(&report).map(|()| report));
        whole.map_err(|cause| format!("not a report from `fuzz --format json`: {cause}"))
    }

    /// Joins the shards of one campaign. Their seconds add up.
    pub fn merge(mut self, other: Report) -> Result<Report, String> {
        if (self.seed, self.shards.first().map(|shard| shard.count))
            != (other.seed, other.shards.first().map(|shard| shard.count))
        {
            return Err("it is from another campaign: the seed or the number of shards differs".into());
        }
        if self.programs != other.programs {
            return Err("it is from another campaign: only one of them ran with --programs".into());
        }
        if let Some(Shard { index, count }) = other.shards.iter().find(|shard| self.shards.contains(shard)) {
            return Err(format!("shard {index}/{count} is already in the report"));
        }
        self.shards = self.shards.into_iter().chain(other.shards).sorted().collect();
        self.seconds += other.seconds;
        self.tally.absorb(other.tally);
        damage::in_report(&self).map(|()| self)
    }

    pub fn text(&self) -> String {
        let Tally { runs, disagreements, unknown, refused, rules, findings } = &self.tally;
        let mut text = format!("{:18}{:>10}{:>10}{:>10}\n", "rule", "proved", "refuted", "unknown");
        for (id, Verdicts { proved, refuted, unknown }) in RuleId::names().filter_map(|id| rules.get_key_value(id)) {
            text += &format!("{id:18}{proved:>10}{refuted:>10}{unknown:>10}\n");
        }
        text.extend(findings.iter().map(|finding| {
            let [message, replay] = [&finding.message, &finding.replay].map(|text| printable(text));
            format!("\ndisagreement in case {}: {message}\n  replay: {replay}\n", finding.case)
        }));
        let part = match self.shards.first() {
            Some(first) if first.count > self.shards.len() as u64 => {
                format!(", shard {} of {}", self.shards.iter().map(|shard| shard.index).join(", "), first.count)
            }
            _ => String::new(),
        };
        let cases = if self.programs { "programs" } else { "specs" };
        let rate = *runs as f64 / self.seconds.max(1e-3);
        text + &format!(
            "\nseed {}{part}: {runs} {cases} in {:.1} s ({rate:.0} a second), {disagreements} disagreements, {unknown} unknown, {refused} refused as input\n",
            self.seed, self.seconds
        )
    }
}
