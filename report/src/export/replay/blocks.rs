//! Replays about an operand's blocks, which JAX's TPU interpreter runs.

use indoc::formatdoc;
use itertools::Itertools;

use super::lowering::{block_shape, pallas_call};
use super::python::Function;
use super::{Finding, LARGEST_ARRAY};
use gridproof::check;
use gridproof::reference::blocks::{BlockRule, Layout};
use gridproof::reference::tuple;
use gridproof::spec::{Block, Point, RuleId};

/// The interpreter takes some milliseconds a step.
const LONGEST_RUN: usize = 256;
/// How many steps are searched for one that writes a block.
const LONGEST_SEARCH: i128 = 1 << 20;
const INTERPRET: &str = "interpret=pltpu.InterpretParams()";

struct Replay<'a> {
    finding: &'a Finding<'a>,
    layout: Layout<'a>,
    map: Function<'a>,
}

pub fn run(finding: &Finding, rule: BlockRule) -> Option<String> {
    let (layout, step) = (Layout::new(finding.world, finding.subject), vec![0; finding.world.grid.len()]);
    let map = Function::new(finding, &Point { step, ..Point::default() }, layout.operand.map());
    let definition = map.define("index_map", &tuple(layout.operand.map().into_iter().map(|expr| map.value(expr))));
    let replay = Replay { finding, layout, map };
    let body = match rule {
        BlockRule::Bounds => replay.starts() + &replay.out_of_bounds()?,
        BlockRule::Revisit => replay.starts() + &replay.revisit(),
        BlockRule::Coverage => replay.hole()?,
        BlockRule::Injective | BlockRule::Race | BlockRule::Overlap => replay.starts() + &replay.overwrite(rule),
    };
    Some(definition + &body)
}

impl Replay<'_> {
    fn shape(&self) -> String {
        tuple(self.layout.dims.iter().map(|dim| dim.extent))
    }

    /// Whether the array can be held, and the interpreter gives its blocks their true meaning.
    fn fits(&self) -> bool {
        let elements = self.layout.dims.iter().fold(1i128, |count, dim| count.saturating_mul(dim.extent.max(dim.size)));
        let plain = self.layout.operand.dims.iter().zip(&self.layout.dims).all(|(written, dim)| match written.block {
            Block::Element { .. } => dim.count == dim.extent,
            block => block.is_tile(),
        });
        plain && elements <= LARGEST_ARRAY && self.layout.dims.iter().map(|dim| dim.extent).min() > Some(0)
    }

    /// Whether the real grid can be run up to the finding, or to its end, with no other fault on the way.
    fn can_run_the_grid(&self) -> bool {
        let (Finding { world, subject, fault, .. }, layout) = (self.finding, &self.layout);
        let steps = check::first_steps(world, LONGEST_RUN + 1);
        let end = match fault.points.last() {
            Some(last) => steps.iter().position(|step| *step == last.step),
            None => Some(steps.len()).filter(|count| (1..=LONGEST_RUN).contains(count)),
        };
        let revisit = layout.operand.output.then(|| gridproof::rules::get(RuleId::Revisit));
        let clean = |end: usize| {
            let visits = check::visits(world, *subject, &steps[..end], revisit.as_slice());
            visits.iter().all(|visit| visit.marks.is_empty() && layout.stray_dim(&visit.window).is_none())
        };
        self.fits() && layout.operand.is_tiled() && world.steps() <= i32::MAX.into() && end.is_some_and(clean)
    }

    fn run_the_grid(&self, output: bool, options: &[&str]) -> String {
        let (spec, grid) =
            (format!("pl.BlockSpec({}, index_map)", block_shape(&self.layout)), &self.finding.world.grid);
        let array = format!("jax.ShapeDtypeStruct({}, jnp.float32)", self.shape());
        pallas_call(&tuple(grid), self.map.table_count(), &array, &spec, output, options)
    }

    /// Sets `starts` to what the index map gives at the steps of the finding.
    fn starts(&self) -> String {
        let steps = self.finding.fault.points.iter().map(|point| tuple(&point.step)).join(", ");
        formatdoc! {r#"
            steps = [{steps}]
            starts = [tuple(map(int, index_map(*jnp.int32(step), *tables))) for step in steps]
            for step, start in zip(steps, starts):
                print("step", step, "takes block", start)

        "#}
    }

    /// Runs only the steps of the finding. Each writes its own number, from 1.
    fn run_the_steps(&self, shape: &str, block: &str, options: &[&str]) -> String {
        let (array, count) = (format!("jax.ShapeDtypeStruct({shape}, jnp.float32)"), self.finding.fault.points.len());
        let spec =
            format!("pl.BlockSpec({block}, lambda n, starts: tuple(starts[n, d] for d in range(starts.shape[1])))");
        let call = pallas_call(&format!("({count},)"), 1, &array, &spec, true, options);
        formatdoc! {"
            # Only these steps are run.
            def kernel(_, out):
                out[...] = jnp.full(out.shape, pl.program_id(0) + 1, out.dtype)


            {call}result = np.asarray(call(jnp.int32(starts)))
        "}
    }

    /// The same on a small array, which has one element for each distinct block.
    fn run_on_stand_ins(&self, options: &[&str]) -> String {
        let rank = self.layout.dims.len();
        let lengths = self.layout.operand.map().len() > rank;
        let trim = if lengths { format!("starts = [start[:{rank}] for start in starts]\n") } else { String::new() };
        format!(
            "# One element stands in for each block.\n{trim}starts = [(starts.index(start),) for start in starts]\n\n\n"
        ) + &self.run_the_steps("(len(starts),)", "(1,)", options)
    }

    fn out_of_bounds(&self) -> Option<String> {
        let window = self.layout.window_at(&self.finding.fault.points.last()?.step);
        let at = self.layout.stray_dim(&window)?;
        let (dim, output) = (&self.layout.dims[at], self.layout.operand.output);
        let (count, index) = (dim.count, format!("index = starts[0][{at}]\n"));
        if let Some(length) = dim.length_at {
            let (size, extent) = (dim.size, dim.extent);
            return Some(formatdoc! {r#"
                # JAX checks no `BoundedSlice` on a CPU.
                {index}length = starts[0][{length}]
                inside = 0 <= length <= {size} and 0 <= index <= {extent} - length
                assert inside, f"ds({{index}}, {{length}}) is out of bounds on an axis of {extent}, in blocks of up to {size}"
            "#});
        }
        let run = if self.can_run_the_grid() {
            // The interpreter has no message for a negative block of an output.
            let output = output && window[at] >= 0;
            let input = if output { String::new() } else { format!(", jnp.zeros({})", self.shape()) };
            format!("{FILL}{}jax.block_until_ready(call(*tables{input}))\n", self.run_the_grid(output, &[INTERPRET]))
        } else if count > 0 {
            let shift = if window[at] < 0 { 0 } else { count - 1 };
            let spec = format!("pl.BlockSpec((1,), lambda _: (max(-1, index - {shift}),))");
            let call = pallas_call("(1,)", 0, "", &spec, false, &[INTERPRET]);
            format!(
                "# Only this step is run, and one element stands in for block {shift} of axis {at}.\n\
                 {FILL}{call}jax.block_until_ready(call(jnp.zeros(1)))\n"
            )
        } else {
            String::new()
        };
        Some(formatdoc! {r#"
            {index}

            {run}
            # JAX misses some, such as a negative block that it counts from the end.
            assert 0 <= index < {count}, f"block {{index}} is out of bounds on axis {at}, which has {count}"
        "#})
    }

    fn revisit(&self) -> String {
        match self.can_run_the_grid() {
            true => format!("\n{FILL}{}jax.block_until_ready(call(*tables))\n", self.run_the_grid(true, &[INTERPRET])),
            false => self.run_on_stand_ins(&[INTERPRET]),
        }
    }

    /// How much a window covers on each axis, in the units of its start.
    fn lengths(&self, window: &str) -> String {
        tuple(self.layout.dims.iter().map(|dim| match dim.length_at {
            Some(at) => format!("{window}[{at}]"),
            None => (if dim.tile { 1 } else { dim.size }).to_string(),
        }))
    }

    fn overwrite(&self, rule: BlockRule) -> String {
        let racing = [
            "compiler_params=pltpu.CompilerParams(dimension_semantics=[\"parallel\"])",
            "interpret=pltpu.InterpretParams(detect_races=True, num_cores_or_threads=2)",
        ];
        let (options, layout) = (if rule == BlockRule::Race { &racing[..] } else { &[INTERPRET] }, &self.layout);
        let inside = |window: Vec<i32>| {
            let units = layout.units().into_iter().enumerate();
            units
                .map(|(at, count)| (layout.covered(&window, at), count))
                .all(|(span, count)| span.start >= 0 && span.end <= count)
        };
        let real = self.fits() && self.finding.fault.points.iter().all(|point| inside(layout.window_at(&point.step)));
        let (run, elements) = match () {
            _ if real => {
                let elements: i128 = layout.dims.iter().map(|dim| dim.size).product();
                ("\n".to_owned() + &self.run_the_steps(&self.shape(), &block_shape(layout), options), elements)
            }
            _ if layout.operand.is_tiled() || rule == BlockRule::Injective => (self.run_on_stand_ins(options), 1),
            _ => {
                let [first, second] = ["a", "b"].map(|window| self.lengths(window));
                return formatdoc! {r#"
                    # JAX cannot run these windows on a CPU.
                    a, b = starts
                    shared = [min(x + m, y + n) - max(x, y) for x, y, m, n in zip(a, b, {first}, {second})]
                    assert min(shared) <= 0, f"both steps write the same part of the output, of shape {{shared}}"
                "#};
            }
        };
        // A tiled block may overhang its array, so only the whole of it can be lost.
        let enough = if layout.operand.is_tiled() { 1 } else { elements };
        formatdoc! {r#"
            {run}kept = min(np.sum(result == 1), np.sum(result == 2))
            assert kept >= {enough}, f"both steps write the same part of the output: only {{kept}} of one's elements survive"
        "#}
    }

    fn hole(&self) -> Option<String> {
        let (world, hole) = (self.finding.world, self.finding.fault.block.as_ref()?);
        if self.can_run_the_grid() {
            let call = self.run_the_grid(true, &[INTERPRET]);
            return Some(formatdoc! {r#"
                {FILL}# JAX does not look for holes, but its interpreter starts an output as NaNs.
                {call}holes = np.argwhere(np.isnan(call(*tables)))
                assert not len(holes), f"{{len(holes)}} elements are never written, from {{holes[0]}} to {{holes[-1]}}"
            "#});
        }
        // The innermost axes are searched in full, and the others at their last steps.
        let mut room = LONGEST_SEARCH;
        let ranges = world.grid.iter().rev().map(|&size| {
            let count = size.min(room);
            room /= count.max(1);
            format!("np.arange({}, {size})", size - count)
        });
        let ranges = ranges.collect_vec().into_iter().rev().join(", ");
        let tests = self.layout.dims.iter().zip(hole).enumerate().map(|(at, (dim, position))| {
            let padding = -self.layout.covered(&vec![0; self.layout.operand.map().len()], at).start;
            match dim.tile {
                true => format!(" & (starts[{at}] == {})", position),
                false => format!(" & (starts[{at}] <= {0}) & ({0} < starts[{at}] + lengths[{at}])", position + padding),
            }
        });
        let lengths = if self.layout.operand.is_tiled() {
            String::new()
        } else {
            format!("lengths = {}\n", self.lengths("starts"))
        };
        let (tests, hole, total) = (tests.format(""), tuple(hole), world.steps());
        let which = if total > LONGEST_SEARCH {
            "the last steps of a grid that is too large to try in full"
        } else {
            "every step"
        };
        Some(formatdoc! {r#"
            # JAX does not look for holes. This has it compute the index map at {which}.
            steps = [jnp.int32(axis.ravel()) for axis in np.meshgrid({ranges})]
            starts = [np.int64(start) for start in index_map(*steps, *tables)]
            {lengths}writes = np.ones(len(steps[0]) if steps else 1, bool){tests}
            assert writes.any(), f"{hole} is never written by the {{writes.size}} steps that were tried, of {total}"
        "#})
    }
}

const FILL: &str = "def kernel(*refs):\n    refs[-1][...] = jnp.ones(refs[-1].shape)\n\n\n";

pub fn parallel_prefix(finding: &Finding) -> String {
    let semantics = finding.spec.grid.iter().map(|axis| if axis.parallel { "parallel" } else { "arbitrary" });
    let params = format!("compiler_params=pltpu.CompilerParams(dimension_semantics={:?})", semantics.collect_vec());
    let (grid, array) = (tuple(finding.spec.grid.iter().map(|_| 1)), "jax.ShapeDtypeStruct((8, 128), jnp.float32)");
    format!(
        "\n{FILL}{}jax.block_until_ready(call())\n",
        pallas_call(&grid, 0, array, "pl.BlockSpec()", true, &[&params, INTERPRET])
    )
}

pub fn partial_block(finding: &Finding) -> Option<String> {
    let layout = Layout::new(finding.world, finding.subject);
    let (_, dim) = layout
        .operand
        .dims
        .iter()
        .zip(&layout.dims)
        .find(|(written, dim)| matches!(written.block, Block::Blocked(_)) && dim.extent % dim.size != 0)?;
    let (extent, size) = (dim.extent, dim.size);
    let run = formatdoc! {"
        # The last block of the axis is read. The interpreter gives NaNs for what lies past the end.
        def kernel(block, out):
            out[...] = block[...]


        out = jax.ShapeDtypeStruct(({size},), jnp.float32)
        call = pl.pallas_call(kernel, out, in_specs=[pl.BlockSpec(({size},), lambda: (0,))], {INTERPRET})
        garbage = np.isnan(call(jnp.zeros(({extent} - 1) % {size} + 1))).sum()
    "};
    let run = if size <= LARGEST_ARRAY { format!("\n{run}") } else { format!("garbage = -{extent} % {size}\n") };
    Some(run + "assert not garbage, f\"{garbage} elements of the last block lie past the end\"\n")
}
