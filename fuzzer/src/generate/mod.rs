//! Valid specs over the whole language, drawn from bytes.
//!
//! Random specs are nearly always unsafe, so most are built safe and then given one small mutation. Each
//! case is about one rule, and is drawn a few times until the reference engine gives it the verdict that a
//! coin chose. That keeps proofs and refutations about equally common for every rule.

mod blocks;
mod computed;
mod copies;
mod digits;
mod expression;
mod fit;
mod inexact;
mod mutate;
mod sites;
mod sketch;

use gridproof::check;
use gridproof::reference::{self, Budget};
use gridproof::rules::{self, Rule};
use gridproof::spec::{RuleId, to_toml};

use self::inexact::make_inexact;
use self::sketch::Sketch;
use crate::{Case, Dice, document, seeded_bytes};

const BYTES: usize = 4096;
const DRAWS: usize = 8;
/// One case in this many gets inexact tables or unknown values.
const INEXACT: usize = 5;
/// One case in this many, of the rules about blocks, has computed tables.
const COMPUTED: usize = 6;
const QUICK_LOOK: u64 = 1 << 12;

/// The rules with the most ways to go wrong, and how many more turns each gets.
const FAVOURED: &[(RuleId, usize)] = &[
    (RuleId::Revisit, 16),
    (RuleId::BlockBounds, 16),
    (RuleId::RefBounds, 14),
    (RuleId::Coverage, 8),
    (RuleId::ParallelRace, 8),
    (RuleId::Injective, 6),
    (RuleId::BarrierBounds, 6),
    (RuleId::Arithmetic, 5),
    (RuleId::WindowOverlap, 3),
    (RuleId::Multicast, 2),
    (RuleId::Partition, 2),
    (RuleId::TmaBox, 1),
];

/// Case number `index` of a campaign. With `only` empty, it may be about any rule.
pub fn nth(seed: u64, index: u64, only: &[&'static Rule]) -> Case {
    case(&seeded_bytes(seed, index, BYTES), only)
}

pub fn case(bytes: &[u8], only: &[&'static Rule]) -> Case {
    let dice = &mut Dice::new(bytes);
    let case = exact_case(dice, only);
    // These choices come last, so that stored bytes which end before them keep their meaning.
    if case.planted.is_some() || case.focus.is_some_and(|rule| rule.id.needs_a_program()) {
        return case;
    } else if !dice.one_in(INEXACT) {
        let rule = case.focus.filter(|rule| computed::RULES.contains(&rule.id) && dice.one_in(COMPUTED));
        return rule.and_then(|rule| computed::case(dice, rule)).unwrap_or(case);
    }
    let keys = document::keys(&case.text).expect("a generated spec is TOML");
    let mut edited = (0..DRAWS).map(|_| Case { text: to_toml(&make_inexact(keys.clone(), dice)), ..case.clone() });
    edited.find(has_instance).unwrap_or(case)
}

/// Whether the spec is valid, and a quick look does not show its assumptions to be contradictory.
fn has_instance(case: &Case) -> bool {
    let budget = &mut Budget { left: QUICK_LOOK, cancel: &Default::default() };
    case.spec().is_ok_and(|spec| reference::each_instance(&spec, budget, |_, _| Ok(Some(()))) != Ok(None))
}

fn exact_case(dice: &mut Dice, only: &[&'static Rule]) -> Case {
    let favoured = FAVOURED.iter().flat_map(|&(id, turns)| std::iter::repeat_n(rules::get(id), turns));
    let turns: Vec<&'static Rule> = if only.is_empty() {
        // Later rules have turns of their own in a campaign, so that stored bytes keep their meaning.
        let is_first = |rule: &&Rule| !rule.id.needs_a_program() && !rule.id.needs_a_device();
        favoured.chain(rules::ALL.iter().copied().filter(is_first)).collect()
    } else {
        only.to_vec()
    };
    // Two draws, since one byte would favour the first rules.
    let rule = turns[dice.int(0..=0xffff) as usize % turns.len()];
    if rule.id.needs_a_program() {
        return crate::programs::about(dice, rule);
    }
    let (want_fault, bit_vectors) = (dice.one_in(2), dice.one_in(16));
    let mut drawn = None;
    for _ in 0..DRAWS {
        let mut sketch = Sketch::new(dice, rule.id);
        let planted = sketch.build();
        let case = Case { text: to_toml(&sketch.finish()), focus: Some(rule), planted, bit_vectors };
        match if case.planted.is_some() { Some(want_fault) } else { has_fault(&case) } {
            Some(faulty) if faulty == want_fault => return case,
            None if drawn.is_some() => {}
            _ => drawn = Some(case),
        }
    }
    drawn.expect("there was at least one draw")
}

/// Whether a quick walk finds a fault. `None` if the rule does not apply, or no instance turns up.
fn has_fault(case: &Case) -> Option<bool> {
    let (spec, options) = (case.spec().ok()?, case.options());
    let planned: Vec<_> = check::plan(&spec, &options).into_iter().filter(|planned| planned.waived.is_none()).collect();
    let (budget, mut met) = (&mut Budget { left: QUICK_LOOK, cancel: &options.cancel }, false);
    let found = reference::each_instance(&spec, budget, |world, budget| {
        met = true;
        planned
            .iter()
            .map(|each| check::walk(world, each.rule, each.subject, budget))
            .find_map(Result::transpose)
            .transpose()
    });
    (!planned.is_empty() && (met || found.is_err())).then_some(matches!(found, Ok(Some(_))))
}

/// A map on a grid of about `2**bits` steps, safe by construction or with one mutation, for benchmarks.
pub fn large_map(seed: u64, index: u64, bits: u32) -> String {
    let bytes = seeded_bytes(seed, index, BYTES);
    let dice = &mut Dice::new(&bytes);
    let mut sketch = Sketch::new(dice, RuleId::Revisit);
    sketch.large_map(bits, index % 2 == 1);
    to_toml(&sketch.finish())
}
