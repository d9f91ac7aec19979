//! Each rule's explanation, for the terminal and for the manual.

use itertools::Itertools;

use gridproof::rules::{self, Rule};
use gridproof::spec::RuleId;
use gridproof::spec::family::FAMILIES;

const WIDTH: usize = 100;

pub(super) fn first_sentence(text: &str) -> &str {
    text.split_once(". ").map_or(text, |(first, _)| first).trim_end_matches('.')
}

pub fn list() -> String {
    let width = RuleId::names().map(str::len).max().unwrap_or(0);
    let lines: String =
        rules::ALL.iter().map(|rule| format!("{:width$}  {}\n", rule.id, first_sentence(rule.finds))).collect();
    let families: String = FAMILIES.iter().map(|it| format!("  {}: {}\n", it.name, it.about)).collect();
    lines
        + "\nThese families can be named in place of a rule:\n"
        + &families
        + "\nRun `gridproof explain RULE` for more.\n"
}

pub fn rule(rule: &Rule) -> String {
    let paragraph = |text: &str| textwrap::fill(text, WIDTH);
    let example = |spec: &str| spec.trim().lines().map(|line| format!("    {line}").trim_end().to_owned()).join("\n");
    format!(
        "## {}\n\n{}\n\n{}\n\n{}\n\nBad:\n\n{}\n\nGood:\n\n{}\n",
        rule.id,
        paragraph(&format!("What it finds: {}", rule.finds)),
        paragraph(&format!("Why it hurts: {}", rule.why)),
        paragraph(&format!("What to do: {}.", rule.help)),
        example(rule.bad),
        example(rule.good),
    )
}

/// The text of `docs/rules.md`.
pub fn manual() -> String {
    let index: String = rules::ALL
        .iter()
        .map(|rule| format!("| [`{0}`](#{0}) | {1} |\n", rule.id, first_sentence(rule.finds)))
        .collect();
    let preface =
        "`gridproof explain RULE` prints the same text. This page is generated from the rules by `make docs`.";
    let families = FAMILIES.iter().map(|family| {
        let ids = family.rules().iter().map(|id| format!("`{id}`")).join(", ");
        format!("| `{}` | {} | {} |\n", family.name, family.about, if family.name == "fit" { "" } else { &ids })
    });
    let families = format!(
        "Wherever a rule can be waived, selected or required, so can a family:\n\n| Family | About | Rules |\n|---|---|---|\n{}",
        families.format("")
    );
    format!(
        "# Rules\n\n{preface}\n\n{families}\n| Rule | Finds |\n|---|---|\n{index}\n{}",
        rules::ALL.iter().map(|each| rule(each)).join("\n")
    )
}
