//! Makes a disagreement as small as it can be, one deletion or simplification at a time.

use gridproof::spec::syntax::{Ast, Kind};
use gridproof::spec::to_toml;
use serde_json::Value;

use crate::Case;
use crate::document::{self, Keys};

const MOST_TRIALS: usize = 3000;

/// The smallest case found on which `still_fails` holds.
pub fn shrink(case: &Case, mut still_fails: impl FnMut(&Case) -> bool) -> Case {
    // What was planted is true only of the spec as generated.
    let Some(mut keys) = document::keys(&case.text).filter(|_| case.planted.is_none()) else { return case.clone() };
    // A program takes some ten times as long to judge.
    let most_trials = if keys.contains_key("body") { MOST_TRIALS / 5 } else { MOST_TRIALS };
    let (mut best, mut trials, mut skip) = (case.clone(), 0, 0);
    // Simpler expressions are slow to list, so they wait until nothing more can be deleted.
    let mut simplifying = false;
    loop {
        let mut candidates = smaller(&keys);
        if simplifying {
            candidates.extend(simpler(&keys));
        }
        // Going on from the last success avoids retrying the same failures first.
        let order = (0..candidates.len()).map(|at| (at + skip) % candidates.len());
        let found = order.take(most_trials - trials).find_map(|at| {
            trials += 1;
            let candidate = Case { text: to_toml(&candidates[at]), ..best.clone() };
            (weight(&candidate.text) < weight(&best.text) && still_fails(&candidate)).then_some((at, candidate))
        });
        match found {
            Some((at, smaller)) => (keys, best, skip) = (candidates[at].clone(), smaller, at),
            None if simplifying => return best,
            None => simplifying = true,
        }
    }
}

/// Shorter is smaller, and then lower digits are.
fn weight(text: &str) -> (usize, u32) {
    (text.len(), text.chars().filter_map(|c| c.to_digit(10)).sum())
}

fn smaller(keys: &Keys) -> Vec<Keys> {
    smaller_values(&Value::Object(keys.clone())).into_iter().filter_map(|value| value.as_object().cloned()).collect()
}

fn simpler(keys: &Keys) -> Vec<Keys> {
    let (mut found, mut nodes) = (Vec::new(), 0);
    document::rewrite(&mut keys.clone(), &mut |ast| document::each_node(ast, &mut |_| nodes += 1));
    for (node, way) in itertools::iproduct!(0..nodes, 0..5) {
        let (mut changed, mut at, mut done) = (keys.clone(), 0, false);
        document::rewrite(&mut changed, &mut |ast| {
            document::each_node(ast, &mut |ast| {
                done |= at == node && simplify(ast, way);
                at += 1;
            });
        });
        found.extend(done.then_some(changed));
    }
    found
}

fn simplify(ast: &mut Ast, way: usize) -> bool {
    let simpler = match (way, &ast.kind) {
        _ if !document::is_integer(ast) => None,
        (0, _) => Some(Kind::Int(0)),
        (1, Kind::Int(value)) => Some(Kind::Int(value / 2)),
        (1, _) => Some(Kind::Int(1)),
        _ => ast.children_mut().get(way - 2).map(|child| child.kind.clone()),
    };
    simpler.map(|kind| ast.kind = kind).is_some()
}

/// Every value that is one deletion, or one smaller number, away.
fn smaller_values(value: &Value) -> Vec<Value> {
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut copy = value.clone();
        edit(&mut copy);
        copy
    };
    let mut found = Vec::new();
    match value {
        Value::Number(number) => {
            found.extend(number.as_i64().into_iter().flat_map(|n| [1, n / 2, n - n.signum()]).map(Value::from))
        }
        Value::String(body) if body.contains('\n') => found.extend(shorter_bodies(body).into_iter().map(Value::from)),
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                found.push(edited(&|copy| _ = copy.as_array_mut().map(|items| items.remove(at))));
                found.extend(smaller_values(item).iter().map(|smaller| edited(&|copy| copy[at] = smaller.clone())));
            }
        }
        Value::Object(entries) => {
            for (key, item) in entries {
                found.push(edited(&|copy| _ = copy.as_object_mut().map(|entries| entries.shift_remove(key))));
                found.extend(smaller_values(item).iter().map(|smaller| edited(&|copy| copy[key] = smaller.clone())));
            }
        }
        _ => {}
    }
    found
}

/// The body with one statement deleted, or made `pass`, or replaced by the block that it opens.
fn shorter_bodies(body: &str) -> Vec<String> {
    let (lines, mut found) = (body.lines().map(document::indented).collect::<Vec<_>>(), Vec::new());
    for (at, &(indent, _)) in lines.iter().enumerate() {
        let end = (at + 1..lines.len()).find(|&next| lines[next].0.len() <= indent.len()).unwrap_or(lines.len());
        let block = &lines[at + 1..end];
        let lifted =
            block.iter().map(|&(deeper, code)| (deeper.get(block[0].0.len() - indent.len()..).unwrap_or(""), code));
        for instead in [vec![], vec![(indent, "pass")]].into_iter().chain((end > at + 1).then(|| lifted.collect())) {
            let kept = lines[..at].iter().chain(&instead).chain(&lines[end..]);
            found.push(kept.map(|(indent, code)| format!("{indent}{code}\n")).collect());
        }
    }
    found
}
