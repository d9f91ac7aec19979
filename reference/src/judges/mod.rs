//! The rules that look at one point, or at none.

pub mod alignment;
pub mod barrier;
pub mod block_shape;
pub mod collective;
pub mod evaluation;
pub mod launch;
pub mod memory;
pub mod slice;
pub mod tma;
pub mod tpu;
pub mod triton;

use super::{Eval, Fault, tuple};
use gridproof_model::spec::{Site, Subject};

/// For a rule that is only about evaluation.
pub fn nothing_more(_: &mut Eval, _: Subject) -> Option<Fault> {
    None
}

fn site<'a>(eval: &Eval<'a>, subject: Subject) -> &'a Site {
    eval.spec().site(subject)
}

/// " at step (1, 0) with t = 3", or as much of it as there is to say.
fn moment(eval: &Eval, subject: Subject) -> String {
    let point = eval.point();
    let mut text = if point.step.is_empty() || subject == Subject::Grid {
        String::new()
    } else {
        format!(" at step {}", tuple(&point.step))
    };
    if let Subject::Site(n) = subject {
        // The author of a program never named its unknowns, and the fault is there whatever they are.
        let (spec, mut variables) = (eval.spec(), eval.spec().variables(n, point));
        let unknowns = || spec.sites[point.site.unwrap_or(n)].loops.iter().filter(|each| each.unknown.is_some());
        variables.retain(|(name, _)| !spec.source.derived || unknowns().all(|each| each.name != *name));
        for (at, (name, value)) in variables.into_iter().enumerate() {
            text += &format!("{} {name} = {value}", if at == 0 { " with" } else { "," });
        }
    }
    text
}
