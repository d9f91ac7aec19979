//! Replays about one value: JAX computes it at the point of the fault, and then uses it if it can.

use indoc::formatdoc;
use itertools::Itertools;

use super::lowering::pallas_call;
use super::python::{Function, call};
use super::{Finding, LARGEST_ARRAY};
use gridproof::reference::view::{Pick, View};
use gridproof::reference::{Eval, tuple};
use gridproof::spec::graph::{Binary, Op};
use gridproof::spec::{Expr, IndexKind, Point, RuleId, Site, Subject};

impl Finding<'_> {
    /// The operations that the fault underlines.
    fn underlined(&self) -> impl Iterator<Item = &Op> {
        let nodes = self.spec.graph.cone(self.spec.exprs(self.subject)).into_iter().map(|expr| &self.spec.graph[expr]);
        nodes.filter(|node| node.span == self.fault.span).map(|node| &node.op)
    }

    /// Sets `values` to those of `exprs` at the fault.
    fn compute(&self, exprs: &[Expr]) -> String {
        let point = self.fault.points.last().cloned().unwrap_or_default();
        let function = Function::new(self, &point, exprs.iter().copied());
        let definition = function.define("compute", &tuple(exprs.iter().map(|&expr| function.value(expr))));
        format!("{definition}values = [int(value) for value in {}]\n", call("compute", &point))
    }
}

/// A division, a shift or a promise.
pub fn operation(finding: &Finding) -> Option<String> {
    let promise = finding.check.rule.id == RuleId::MultipleOf;
    let (operands, claim) = finding.underlined().find_map(|op| {
        let &Op::Binary(op, a, b) = op else { return None };
        let claim = match (op, finding.eval().value(b)) {
            (Binary::MultipleOf, _) if promise => r#"a % b == 0, f"{a} is promised to be a multiple of {b}""#,
            (_, 0) if op.divides() && !promise => r#"b != 0, f"{a} is divided by zero""#,
            (_, ..0 | 32..) if op.shifts() && !promise => r#"0 <= b < 32, f"{a} is shifted by {b}""#,
            _ => return None,
        };
        Some(([a, b], claim))
    })?;
    Some(finding.compute(&operands) + &format!("a, b = values\n\n# JAX does not check this.\nassert {claim}\n"))
}

/// Has the interpreter read from an array of this shape. `index` may use `at`, which holds `values`.
fn read(shape: &[i128], index: &str) -> String {
    if !(1..=LARGEST_ARRAY).contains(&shape.iter().fold(1i128, |count, &size| count.saturating_mul(size))) {
        return String::new();
    }
    let (call, shape) =
        (pallas_call("(1,)", 1, "", "pl.BlockSpec()", false, &["interpret=pltpu.InterpretParams()"]), tuple(shape));
    formatdoc! {"


        def kernel(at, ref, out):
            out[...] = jnp.full(out.shape, jnp.sum(ref[{index}]))


        {call}jax.block_until_ready(call(jnp.int32(values), jnp.zeros({shape})))

        # JAX misses some, such as a negative index that it counts from the end.
    "}
}

/// `None` if the fault is not in a read of a table.
pub fn table_read(finding: &Finding) -> Option<String> {
    let (indices, shape) = finding.underlined().find_map(|op| {
        let Op::Read(table, indices) = op else { return None };
        let (values, shape) = (finding.eval().values(indices), &finding.world.table_shapes[table.0]);
        values.iter().zip(shape).any(|(at, &size)| !(0..size).contains(at)).then_some((indices, shape))
    })?;
    let (compute, run) =
        (finding.compute(indices), read(shape, &(0..shape.len()).map(|n| format!("at[{n}]")).join(", ")));
    let shape = tuple(shape);
    Some(formatdoc! {r#"
        {compute}{run}assert all(0 <= at < size for at, size in zip(values, {shape})), f"{{values}} is out of bounds in {shape}"
    "#})
}

/// An index or a slice that leaves its axis, with the array cut down to that axis.
pub fn overrun(finding: &Finding) -> Option<String> {
    let site = finding.spec.site(finding.subject);
    let view = View::new(&mut finding.eval(), site);
    let strays = |pick: &&Pick| {
        let last = pick.start + (pick.size - 1).max(0) * pick.step;
        let inside = |at: &i128| (0..pick.extent).contains(at);
        pick.size < 0
            || !if pick.gathered.is_empty() {
                [pick.start, last].iter().all(inside)
            } else {
                pick.gathered.iter().all(inside)
            }
    };
    let pick @ Pick { extent, size, step, .. } =
        view.picks().filter(strays).find(|pick| pick.index.span == finding.fault.span)?;
    let (compute, ends, index) = match pick.index.kind {
        IndexKind::Gather(ref items) => {
            let stray = pick.gathered.iter().position(|at| !(0..*extent).contains(at))?;
            (finding.compute(&items[stray..=stray]), "values[0], values[0]".into(), "at[0]".into())
        }
        IndexKind::At(at) | IndexKind::Float(at) => {
            (finding.compute(&[at]), "values[0], values[0]".into(), "at[0]".into())
        }
        IndexKind::Ds { size, .. } if pick.size < 0 => {
            return Some(
                finding.compute(&[size]) + "assert values[0] >= 0, f\"a size of {values[0]} is out of bounds\"\n",
            );
        }
        ref kind => {
            let compute = match *kind {
                IndexKind::Ds { start, .. } => finding.compute(&[start]),
                _ => format!("values = [{}]\n", pick.start),
            };
            let reach = (size - 1).max(0) * step;
            (
                compute,
                format!("values[0], values[0] + {reach}"),
                format!("pl.ds(at[0], {})", (reach + 1).min(LARGEST_ARRAY + 1)),
            )
        }
    };
    let run =
        if site.is_barrier() { "\n# JAX does not check a barrier's index.\n".into() } else { read(&[*extent], &index) };
    Some(formatdoc! {r#"
        {compute}first, last = {ends}
        {run}assert 0 <= first <= last < {extent}, f"{{first}}..{{last}} is out of bounds on an axis of {extent}"
    "#})
}

/// Defines `name`, which gives the positions that a site touches on each axis of its array.
fn touched(finding: &Finding, name: &str, site: &Site, point: &Point) -> String {
    let function = Function::new(finding, point, site.indices().flat_map(|index| index.exprs()));
    let view = View::new(&mut Eval::at(finding.world, point), site);
    // Each axis as its start, its step and its size, from the last indexer back to the array.
    let mut axes = view.shape.iter().map(|size| (String::new(), 1, size.to_string())).collect_vec();
    for (depth, picks) in view.indexers.iter().enumerate().rev() {
        let mut kept = axes.into_iter();
        let outer = picks.iter().map(|pick| {
            let (offset, step, size) =
                pick.index.keeps_axis().then(|| kept.next()).flatten().unwrap_or((String::new(), 1, "1".into()));
            let (start, size) = match pick.index.kind {
                IndexKind::Ds { start, size, .. } if depth + 1 == view.indexers.len() => {
                    (function.value(start), function.value(size))
                }
                IndexKind::Ds { start, .. } | IndexKind::At(start) | IndexKind::Float(start) => {
                    (function.value(start), size)
                }
                _ => (pick.start.to_string(), size),
            };
            let start = if offset.is_empty() { start } else { format!("({start}) + ({offset}) * {}", pick.step) };
            (start, pick.step.saturating_mul(step), size)
        });
        axes = outer.collect();
    }
    let axes = axes
        .iter()
        .map(|(start, step, size)| format!("({}, {size}, {step})", if start.is_empty() { "0" } else { start }));
    function.define(name, &format!("[{}]", axes.format(", ")))
}

/// Sets `first` and `second` to the positions that are touched at two points.
fn two_slices(finding: &Finding, pair: [(usize, &Point); 2]) -> String {
    let each = pair.iter().zip(["first", "second"]).map(|(&(site, point), name)| {
        let (function, positions) = (format!("{name}_slice"), "range(int(at), int(at) + int(size) * step, step)");
        let definition = touched(finding, &function, &finding.spec.sites[site], point);
        format!("{definition}{name} = [{positions} for at, size, step in {}]\n\n", call(&function, point))
    });
    each.collect()
}

pub fn shares(finding: &Finding) -> Option<String> {
    let (Subject::Site(site), Some(own)) = (finding.subject, finding.fault.points.last()) else { return None };
    let mut leader = own.clone();
    finding.spec.copy(finding.subject).1.collective.iter().for_each(|&axis| leader.cluster[axis] = 0);
    let claim = formatdoc! {r#"
        # JAX does not check this. The copy gives each block one share of the slice that the block itself names.
        same = [(axis.start, axis.stop) for axis in first] == [(axis.start, axis.stop) for axis in second]
        assert same, f"the blocks name different slices: {{first}} and {{second}}"
    "#};
    Some(two_slices(finding, [(site, &leader), (site, own)]) + &claim)
}

pub fn racing_stores(finding: &Finding) -> Option<String> {
    let ([a, b], element) = (&finding.fault.points[..], tuple(finding.fault.block.as_ref()?)) else { return None };
    let claim = formatdoc! {r#"
        # JAX does not check this.
        shared = all(at in a and at in b for at, a, b in zip({element}, first, second))
        assert not shared, f"both programs write the same element, {element}: they store to {{first}} and {{second}}"
    "#};
    Some(two_slices(finding, [(a.site?, a), (b.site?, b)]) + &claim)
}
