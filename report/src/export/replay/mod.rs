//! A small Pallas script for each finding, with which JAX shows the fault on a CPU.
//!
//! A script has the one part of the kernel that is at fault, at the counterexample's sizes. It fails with JAX's own
//! error or, where JAX is silent, with an assertion about values that JAX computed. Nothing of the user's is in it
//! but numbers, plain names and comments.

mod blocks;
mod contents;
mod fit;
mod gpu;
mod indices;
mod lowering;
mod order;
mod python;

use itertools::Itertools;

use super::MARK;
use crate::{printable, text};
use gridproof::check::{Check, Kernel, Status};
use gridproof::reference::{Eval, Fault, Judge, World};
use gridproof::spec::{RuleId, Spec, Subject, Target};

/// The most elements that a script puts in an array.
const LARGEST_ARRAY: i128 = 1 << 24;

const FROM_A_RUN: &str =
    "# gridproof ran the kernel to get the numbers below. This script shows their use, and does not compute them.\n";

/// Each name that a script may use, with its import.
const IMPORTS: [(&str, &str); 16] = [
    ("contextlib.", "import contextlib"),
    ("inspect.", "import inspect"),
    ("io.", "import io"),
    ("os.", "import os"),
    ("sys.", "import sys"),
    ("threading.", "import threading"),
    ("time.", "import time"),
    ("mock.", "from unittest import mock"),
    ("jax.", "import jax"),
    ("jnp.", "import jax.numpy as jnp"),
    ("np.", "import numpy as np"),
    ("lax.", "from jax import lax"),
    ("pl.", "from jax.experimental import pallas as pl"),
    ("plgpu.", "from jax.experimental.pallas import mosaic_gpu as plgpu"),
    ("pltpu.", "from jax.experimental.pallas import tpu as pltpu"),
    ("pltriton.", "from jax.experimental.pallas import triton as pltriton"),
];

struct Finding<'a> {
    spec: &'a Spec,
    world: &'a World<'a>,
    check: &'a Check,
    subject: Subject,
    fault: &'a Fault,
    /// Whether every read of a table is proved to be in range.
    reads_are_safe: bool,
}

impl<'a> Finding<'a> {
    /// At the fault or, if every step has it, at the first step.
    fn eval(&self) -> Eval<'a> {
        self.fault.points.last().map_or_else(|| Eval::at_start(self.world, self.subject), |at| Eval::at(self.world, at))
    }
}

/// `None` unless the check is refuted.
pub fn script(kernel: &Kernel, check: &Check) -> Option<String> {
    let (spec, found) = (&kernel.spec, check.verdict.counterexample()?);
    let body = match &found.executed {
        Some(run) if check.rule.id.is_about_order() => {
            order::script(check.rule.id, spec.target, run.cause.order()?.rerun.as_ref()?)?
        }
        Some(run) => {
            let in_miniature = || {
                let miniature = run.miniature(&spec.label(check.subject).name)?;
                body(&miniature, &miniature.checks[0])
            };
            FROM_A_RUN.to_owned() + &contents::nan(&run.cause).or_else(in_miniature)?
        }
        None => body(kernel, check)?,
    };
    let chosen = text::inputs(spec, found);
    let about = [format!("{}: error[{}]: {}", spec.name, check.rule.id, found.fault.message)].into_iter().chain(chosen);
    let about = about.map(|line| textwrap::indent(&textwrap::fill(&printable(&line), 116), "# ")).join("\n");
    let uses = |name: &str| body.match_indices(name).any(|(at, _)| !body[..at].ends_with(char::is_alphanumeric));
    let imports = IMPORTS.iter().filter(|(name, _)| *name == "jax." || uses(name)).map(|each| each.1).join("\n");
    // Python reads an encoding from the first two lines, so none of the user's text is on them.
    Some(format!(
        "# {MARK}. Run it with Python: it needs only JAX and a CPU, and fails if the fault is real.\n#\n{about}\n\n\
         {imports}\n\njax.config.update(\"jax_platforms\", \"cpu\")\n\n{body}"
    ))
}

fn body(kernel: &Kernel, check: &Check) -> Option<String> {
    let (spec, subject, found) = (&kernel.spec, check.subject, check.verdict.replayable()?);
    let bounds = kernel.checks.iter().find(|other| (other.rule.id, other.subject) == (RuleId::RefBounds, subject));
    let reads_are_safe = bounds.is_some_and(|bounds| bounds.verdict.status() == Status::Proved);
    let world = &World::new(spec, &found.instance);
    let finding = &Finding { spec, world, check, subject, fault: &found.fault, reads_are_safe };
    match (check.rule.id, Judge::of(check.rule.id), subject) {
        (RuleId::Arithmetic | RuleId::MultipleOf, ..) => indices::operation(finding),
        (RuleId::RefBounds, ..) => indices::table_read(finding).or_else(|| indices::overrun(finding)),
        (RuleId::TpuAccess | RuleId::TpuDma, ..) => fit::site(finding),
        (RuleId::TpuTiling, _, Subject::Operand(_)) if spec.pipeline => Some(fit::pipeline(finding)),
        (RuleId::TpuFeatures, _, Subject::Operand(_)) => Some(lowering::operand(finding)),
        // A CPU shows neither what the TPU compiler refuses nor what goes wrong on the device.
        (rule, ..) if rule.needs_a_device() => None,
        (RuleId::BarrierBounds, ..) => indices::overrun(finding),
        (RuleId::PartitionShares, ..) => indices::shares(finding),
        (RuleId::ParallelPrefix, ..) => Some(blocks::parallel_prefix(finding)),
        (RuleId::BlockDivides, ..) => blocks::partial_block(finding),
        (_, Judge::Blocks(_), Subject::Site(_)) => indices::racing_stores(finding),
        (_, Judge::Blocks(rule), _) => blocks::run(finding, rule),
        (.., Subject::Operand(_)) => Some(lowering::operand(finding)),
        _ if spec.target == Target::MosaicGpu => Some(gpu::kernel(finding)),
        _ => Some(lowering::launch(finding)),
    }
}
