//! The last step of a violation as a spec of its own: the numbers that a run arrived at, and what they were used for.
//!
//! The judges of format 1 refute it, so reports can draw and replay it as they do any other finding.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::check::{self, Engine, Kernel, Options, Status};
use crate::reference::execute::{Cause, Escape};
use crate::rules;
use crate::spec::{RuleId, Source};

/// `None` if the numbers do not fit a spec.
pub fn kernel(name: &str, rule: RuleId, cause: &Cause) -> Option<Kernel> {
    let spec = check::load(Source::new("run.json", &keys(name, rule, cause)?.to_string()).into(), &[]).ok()?;
    let options = Options { engine: Engine::Reference, only: vec![rules::find(rule.name())?], ..Options::default() };
    let mut kernel = check::check(spec, &options).ok()?;
    kernel.checks.retain(|check| check.verdict.status() == Status::Refuted);
    (!kernel.checks.is_empty()).then_some(kernel)
}

fn keys(name: &str, rule: RuleId, cause: &Cause) -> Option<Value> {
    // The value comes from a loop, since JAX would refuse it earlier if it were a constant.
    let site = |shape: Vec<i128>, index: String, value: i128| {
        let (shape, loops) =
            (shape.iter().map(i128::to_string).collect_vec(), [format!("v in range({value}, {})", value + 1)]);
        let sites = json!([{ "name": name, "shape": shape, "index": format!("[{index}]"), "loops": loops }]);
        match rule {
            RuleId::BarrierBounds => json!({ "target": "mosaic_gpu", "barriers": sites }),
            _ => json!({ "accesses": sites }),
        }
    };
    let output = |steps: u8, blocks: i128, block: String, index: String| {
        let (shape, map) = ([blocks.to_string(), "1".into()], format!("lambda i: ({index}, 0)"));
        json!({ "grid": [steps], "outputs": [{ "name": name, "shape": shape, "block_shape": [block, 1], "index_map": map }] })
    };
    Some(match cause {
        Cause::Escape(Escape { axis, shape, reach, .. })
        | Cause::Lost(Escape { axis, shape, reach, .. })
        | Cause::Read { escape: Escape { axis, shape, reach, .. }, .. } => {
            let (low, high) = reach[*axis];
            let index =
                if low == high { "v".into() } else { format!("ds(v, {})", high.checked_sub(low)?.checked_add(1)?) };
            site(shape[..=*axis].to_vec(), "0, ".repeat(*axis) + &index, i32::try_from(low).ok()?.into())
        }
        Cause::NegativeSize(size) => site(vec![1], "ds(0, v)".into(), *size),
        Cause::Undefined { right: 0, .. } => site(vec![1], "1 // v".into(), 0),
        Cause::Undefined { right, .. } => site(vec![1], "1 << v".into(), *right),
        Cause::Promise { value, divisor, .. } => site(vec![1], format!("multiple_of(v, {divisor})"), *value),
        Cause::Block { block, axis, limit, length: None, .. } => {
            output(1, *limit, "1".into(), block[*axis].to_string())
        }
        Cause::Block { block, axis, limit, size, length: Some(length) } => {
            output(1, *limit, format!("BoundedSlice({size})"), format!("ds({}, {length})", block[*axis]))
        }
        Cause::Garbage { .. } | Cause::Unstored { .. } | Cause::Order(_) => return None,
        Cause::Revisit { block, other, .. } | Cause::Stale { block, other, .. } => {
            let (back, away) = block.iter().zip(other).find(|(back, away)| back != away)?;
            output(3, *back.max(away).max(&0) + 1, "1".into(), format!("where(i == 1, {away}, {back})"))
        }
        Cause::Race { element, .. } => {
            let shape = element.iter().map(|at| (at + 1).to_string()).collect_vec();
            let index = if element.is_empty() { "[...]".into() } else { format!("[{}]", element.iter().join(", ")) };
            let store = json!({ "name": name, "shape": shape, "index": index, "writes": name });
            json!({ "target": "mosaic_gpu", "grid": [2], "accesses": [store] })
        }
    })
}
