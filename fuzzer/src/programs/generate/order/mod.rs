//! Programs for the six rules about order: a sound pattern, perhaps with a slip or two.
//!
//! Most slips break no rule, or another than the one that a case is about. So a case that is meant to be faulty is
//! drawn again until its own rule is broken.

mod gpu;
mod mesh;
mod one_core;
mod random;
mod sketch;
mod slips;

use gridproof::spec::RuleId;

use self::sketch::Sketch;
use crate::Dice;
use crate::programs::{order, runs};

const SKETCHES: usize = 3;
const DRAWS: usize = 8;

type Patterns = &'static [fn(&mut Sketch)];

/// Each family of patterns that can break the rule, once for each turn that it gets.
fn families(rule: RuleId) -> &'static [Patterns] {
    const CORE: Patterns = one_core::PATTERNS;
    const ANY: Patterns = &[random::on_a_core, random::on_a_core, random::on_a_mesh, random::on_a_gpu];
    match rule {
        RuleId::BarrierPhase => &[gpu::WITH_BARRIERS, gpu::WITH_BARRIERS, &[random::on_a_gpu]],
        RuleId::MissingFence => &[gpu::WITH_FENCES, gpu::WITH_FENCES, gpu::WITH_BARRIERS, &[random::on_a_gpu]],
        RuleId::DeviceBounds => &[mesh::PATTERNS, mesh::PATTERNS, mesh::PATTERNS, &[random::on_a_mesh]],
        RuleId::BufferRace => &[
            CORE,
            CORE,
            CORE,
            gpu::WITH_BARRIERS,
            gpu::OTHERS,
            mesh::PATTERNS,
            ANY,
            &[one_core::independent, gpu::blocks],
        ],
        _ => &[CORE, CORE, CORE, gpu::WITH_BARRIERS, gpu::OTHERS, mesh::PATTERNS, ANY],
    }
}

pub fn text(dice: &mut Dice, rule: RuleId) -> String {
    let (wants_a_fault, mut drawn) = (dice.below(5) >= 3, None);
    for _ in 0..SKETCHES {
        let family = dice.pick(families(rule));
        let pattern = dice.pick(family);
        let sketch = &mut Sketch::new(dice);
        pattern(sketch);
        for _ in 0..DRAWS {
            let count = sketch.dice.pick(if wants_a_fault { &[1, 1, 1, 2] } else { &[0, 0, 1, 1] });
            let text = slips::text(sketch, count);
            // A statement that has moved may have left its variables behind.
            match runs::load(&text) {
                Ok(program) if !wants_a_fault || order::seems_to_break(&program, rule) => return text,
                Ok(_) => drawn = Some(text),
                Err(_) if count == 0 => return text,
                Err(_) => {}
            }
        }
    }
    drawn.unwrap_or_else(|| text(&mut Dice::new(&[]), rule))
}
