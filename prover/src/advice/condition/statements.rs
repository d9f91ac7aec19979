//! The statements that a condition is made of. Of two that fit equally well, the earlier is preferred.

use itertools::Itertools;

use super::landmarks::Landmarks;
use super::samples::{ALIGNMENTS, Outcome, Quantity, Samples};
use crate::advice::draft::{Draft, enclosed};
use crate::reference::{Eval, World};

pub struct Statement {
    /// As it goes into `assume`.
    pub text: String,
    pub holds: Box<dyn Fn(&World) -> bool>,
}

/// Bounds are tried at this many of the failing values on each side of a safe one.
const NEAREST_FAILURES: usize = 3;

pub fn all(draft: &Draft, landmarks: &Landmarks, samples: &Samples) -> Vec<Statement> {
    let (spec, mut all) = (draft.spec, Vec::new());
    let mut add = |text: String, holds: Box<dyn Fn(&World) -> bool>| all.push(Statement { text, holds });
    for &quantity in &samples.quantities {
        let name = quantity.name(spec);
        let within = move |world: &World, low: i128, high: i128| {
            quantity.extremes(world.instance).is_none_or(|(least, greatest)| low <= least && greatest <= high)
        };
        if let Quantity::Param(n) = quantity {
            for divisor in landmarks.divisors.iter().cloned() {
                let text = format!("{name} % {} == 0", enclosed(&divisor.text));
                add(text, Box::new(move |world| world.instance.params[n].checked_rem(divisor.value(world)) == Some(0)));
            }
        }
        let (above, below) = failing_values(quantity, samples);
        for low in below.into_iter().map(|value| value + 1) {
            add(format!("{name} >= {low}"), Box::new(move |world| within(world, low, i128::MAX)));
        }
        for limit in landmarks.limits.iter().filter(|limit| limit.text.parse::<i128>().is_err() && limit.text != name) {
            for (sign, slack, limit) in [("<", 1, limit.clone()), ("<=", 0, limit.clone())] {
                let text = format!("{name} {sign} {}", limit.text);
                add(text, Box::new(move |world| within(world, i128::MIN, limit.value(world) - slack)));
            }
        }
        for high in above {
            add(format!("{name} < {high}"), Box::new(move |world| within(world, i128::MIN, high - 1)));
        }
        for &other in samples.quantities.iter().filter(|&&other| other != quantity) {
            let Quantity::Param(n) = other else { continue };
            let text = format!("{name} <= {}", other.name(spec));
            add(text, Box::new(move |world| within(world, i128::MIN, world.instance.params[n])));
        }
        // A quantity that is divided may be as many times greater.
        for (limit, divisor) in landmarks.limits.iter().cloned().cartesian_product(landmarks.divisors.iter().cloned()) {
            if limit.text.parse::<i128>().is_err() && limit.text != name && divisor.text != "1" {
                let text = format!("{name} <= {} * {}", enclosed(&limit.text), enclosed(&divisor.text));
                add(
                    text,
                    Box::new(move |world| {
                        within(world, i128::MIN, limit.value(world).saturating_mul(divisor.value(world)))
                    }),
                );
            }
        }
        let n = match quantity {
            Quantity::Table(n) => n,
            Quantity::Total(_) => continue,
            Quantity::Param(n) => {
                for by in ALIGNMENTS {
                    add(format!("{name} % {by} == 0"), Box::new(move |world| world.instance.params[n] % by == 0));
                }
                continue;
            }
        };
        if spec.tables[n].shape.len() == 1 {
            // Entries past a dynamic grid bound often mean nothing.
            for bound in spec.grid.iter().map(|axis| axis.size).filter(|&size| spec.graph[size].uses.tables) {
                let live = move |world: &World| Eval::new(world).value(bound).max(0) as usize;
                let text = format!("is_sorted({name}[:{}])", draft.size(bound));
                add(text, Box::new(move |world| world.instance.tables[n].iter().take(live(world)).is_sorted()));
            }
            add(format!("is_sorted({name})"), Box::new(move |world| world.instance.tables[n].is_sorted()));
        }
        add(format!("is_distinct({name})"), Box::new(move |world| world.instance.tables[n].iter().all_unique()));
    }
    // Past this, an index wraps.
    for limit in landmarks.limits.iter().filter(|limit| limit.text.parse::<i128>().is_err()).cloned() {
        add(format!("{} <= 2**31", limit.text), Box::new(move |world| limit.value(world) <= 1 << 31));
    }
    let is_made_up = |word: &str| spec.source.made_up.iter().any(|name| name == word);
    all.retain(|each| !each.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_made_up));
    all
}

/// Values of a quantity in failing samples that make good bounds: first upper ones, then lower ones.
fn failing_values(quantity: Quantity, samples: &Samples) -> (Vec<i128>, Vec<i128>) {
    let extremes = |outcome| -> (Vec<i128>, Vec<i128>) {
        let own = samples.list.iter().filter(|sample| sample.outcome == outcome);
        own.filter_map(|sample| quantity.extremes(&sample.instance)).unzip()
    };
    let [safe, unclear, failing] = [Outcome::Safe, Outcome::Unclear, Outcome::Failing].map(extremes);
    let beyond = |values: &[i128], safe: &[i128], unclear: &[i128], sign: i128| {
        let sorted = values.iter().map(|value| sign * value).sorted().dedup();
        let ends = safe.iter().map(|value| sign * value).minmax().into_option().map_or(vec![], |(a, b)| vec![b, a]);
        let nearest = ends.into_iter().flat_map(|end| sorted.clone().filter(move |&v| v > end).take(NEAREST_FAILURES));
        let edges = sorted.clone().filter(|value| safe.iter().chain(unclear).contains(&(sign * (value - 1))));
        // A sliver at the far end of int32 is safe only because it wraps.
        let bounds = nearest.chain(edges).filter(|&value| value > -(1 << 30));
        bounds.sorted().rev().dedup().map(|value| sign * value).collect()
    };
    (beyond(&failing.1, &safe.1, &unclear.1, 1), beyond(&failing.0, &safe.0, &unclear.0, -1))
}
