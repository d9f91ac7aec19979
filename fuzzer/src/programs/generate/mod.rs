//! Small valid programs, drawn from bytes.
//!
//! A program is first drafted with no regard for safety, with [`probes`] of its values. The executor then shows which
//! values each probe meets, and [`fit`] gives it an array that just holds them, or that is one short. So a proof needs
//! the exact range of a value, and a belief that is wrong by one becomes a wrong verdict.

mod carries;
mod contents;
mod control;
mod draft;
mod expression;
mod fit;
mod memory;
mod order;
mod probes;
mod travel;

use gridproof::rules::{self, Rule};
use gridproof::spec::{RuleId, Target};

use self::draft::Draft;
use crate::{Case, Dice, seeded_bytes};

const BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Whole,
    /// What `python/tests/oracle/bodies.py` can build: scalars on a TPU, all of them followed and defined.
    Pallas,
}

/// Program number `index` of a campaign.
pub fn nth(seed: u64, index: u64) -> Case {
    case(&seeded_bytes(seed, index, BYTES))
}

pub fn case(bytes: &[u8]) -> Case {
    // The last byte is one that no other choice is likely to reach.
    let rule = match bytes.last().map(|&last| (last % 4, usize::from(last / 4))) {
        Some((3, turn)) => [RuleId::Uninitialized, RuleId::Unwritten][turn % 2],
        Some((2, turn)) => RuleId::ORDER[turn % RuleId::ORDER.len()],
        _ => return Case { text: text(bytes, Dialect::Whole), focus: None, planted: None, bit_vectors: false },
    };
    about(&mut Dice::new(bytes), rules::get(rule))
}

/// For a rule that only a program can break.
pub fn about(dice: &mut Dice, rule: &'static Rule) -> Case {
    let text = if rule.id.is_about_order() { order::text(dice, rule.id) } else { contents::text(dice) };
    Case { text, focus: Some(rule), planted: None, bit_vectors: false }
}

pub fn for_pallas(seed: u64, index: u64) -> String {
    text(&seeded_bytes(seed, index, BYTES), Dialect::Pallas)
}

fn text(bytes: &[u8], dialect: Dialect) -> String {
    let dice = &mut Dice::new(bytes);
    let faulty = dice.below(5) >= 3;
    let mut draft = Draft::new(dice, dialect);
    if dialect == Dialect::Whole && draft.target != Target::Triton && draft.dice.one_in(4) {
        draft.travel();
    }
    draft.body();
    fit::fitted(&mut draft, faulty)
}
