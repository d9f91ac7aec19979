//! Replays of what JAX refuses while it compiles a `pallas_call`, which it can do for an accelerator on a CPU.

use indoc::formatdoc;
use itertools::Itertools;

use super::Finding;
use super::python::Function;
use gridproof::reference::blocks::Layout;
use gridproof::reference::view::{Pick, View};
use gridproof::reference::{Eval, tuple};
use gridproof::spec::{Block, Dtype, IndexKind, MemorySpace, Point, RuleId, Subject, Target};

const SMALL_ARRAY: &str = "jax.ShapeDtypeStruct((8, 128), jnp.float32)";

/// Sets `call` to a launch of `kernel` with one `spec`. It is for the output `array`, or else for the one input.
pub fn pallas_call(grid: &str, tables: usize, array: &str, spec: &str, output: bool, options: &[&str]) -> String {
    let (array, inputs, outputs) = if output { (array, "", spec) } else { (SMALL_ARRAY, spec, "pl.BlockSpec()") };
    let mut arguments = vec![format!("grid={grid}"), format!("in_specs=[{inputs}]"), format!("out_specs={outputs}")];
    if tables > 0 {
        let inside = arguments.iter().map(|argument| format!("        {argument},\n")).join("");
        arguments = vec![format!("grid_spec=pltpu.PrefetchScalarGridSpec(\n        {tables},\n{inside}    )")];
    }
    let all = ["kernel", array].into_iter().chain(arguments.iter().map(String::as_str)).chain(options.iter().copied());
    format!("call = pl.pallas_call(\n{})\n", all.map(|argument| format!("    {argument},\n")).join(""))
}

pub fn block_shape(layout: &Layout) -> String {
    let mut eval = Eval::new(layout.world);
    tuple(layout.operand.dims.iter().zip(&layout.dims).map(|(written, dim)| match written.block {
        Block::Whole | Block::Blocked(_) => dim.size.to_string(),
        Block::Squeezed => "None".into(),
        Block::Element { .. } if dim.count == dim.extent => format!("pl.Element({})", dim.size),
        Block::Element { low, high, .. } => format!("pl.Element({}, {})", dim.size, tuple(eval.values(&[low, high]))),
        Block::Bounded { .. } => format!("pl.BoundedSlice({})", dim.size),
    }))
}

pub fn array(shape: impl IntoIterator<Item = i128>, dtype: Dtype) -> String {
    format!("jax.ShapeDtypeStruct({}, jnp.dtype({:?}))", tuple(shape), dtype.name)
}

/// Each indexer in brackets. No rule that is judged while compiling depends on a run-time offset, so those are 0.
pub fn indexers(finding: &Finding, view: &View, zero: &str) -> Vec<String> {
    let item = |pick: &Pick| {
        let Pick { start, size, step, extent, .. } = pick;
        // A copy may overrun its array, but JAX refuses one that it sees doing so.
        let fixed =
            finding.spec.graph.uses(pick.index.exprs()).is_static() && start + (size - 1).max(0) * step < *extent;
        let start = if fixed { start.to_string() } else { zero.into() };
        match pick.index.kind {
            IndexKind::At(_) => start,
            IndexKind::Float(_) => format!("{}.0", pick.start),
            IndexKind::Gather(_) => format!("jnp.arange({size})"),
            IndexKind::Clipped { start, stop, .. } => {
                let ends =
                    [start, stop].map(|end| end.map_or(String::new(), |end| finding.eval().value(end).to_string()));
                ends.into_iter().chain((*step != 1).then(|| step.to_string())).join(":")
            }
            _ if *step == 1 => format!("pl.ds({start}, {size})"),
            _ => format!("pl.ds({start}, {size}, {step})"),
        }
    };
    let indexer = |picks: &Vec<Pick>| if picks.is_empty() { "...".into() } else { picks.iter().map(item).join(", ") };
    view.indexers.iter().map(|picks| format!("[{}]", indexer(picks))).collect()
}

/// Compiles `call`, with these arguments, for the spec's target.
pub fn lower(target: Target, arguments: &str) -> String {
    let (kind, family, platform) =
        if target == Target::Tpu { ("TPU v5 lite", "tpu", "tpu") } else { ("NVIDIA H100", "gpu", "cuda") };
    formatdoc! {r#"

        # This compiles the kernel for an accelerator, and runs nothing.
        Device = jax.sharding.AbstractDevice
        device = Device(*["{kind}", 1, "{family}"][: len(inspect.signature(Device).parameters)])
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
            jax.jit(call).trace({arguments}).lower(lowering_platforms=("{platform}",))
        print("this version of JAX accepts the kernel")
    "#}
}

fn back_end(target: Target) -> &'static str {
    if target == Target::Tpu {
        "compiler_params=pltpu.CompilerParams()"
    } else {
        "compiler_params=pltriton.CompilerParams()"
    }
}

pub fn operand(finding: &Finding) -> String {
    let (layout, target) = (Layout::new(finding.world, finding.subject), finding.spec.target);
    let (operand, step) = (layout.operand, vec![0; finding.world.grid.len()]);
    let map = Function::new(finding, &Point { step, ..Point::default() }, operand.map());
    let results = operand.dims.iter().map(|dim| match dim.block {
        Block::Bounded { length, .. } => format!("pl.ds({}, {})", map.value(dim.index), map.value(length)),
        _ => map.value(dim.index),
    });
    let mut spec = format!("pl.BlockSpec({}, index_map", block_shape(&layout));
    spec += match operand.memory_space {
        MemorySpace::Default => "",
        MemorySpace::Smem => ", memory_space=pltpu.SMEM",
        MemorySpace::Any => ", memory_space=pl.ANY",
        MemorySpace::Gmem => ", memory_space=plgpu.GMEM",
        MemorySpace::Semaphore => ", memory_space=pltpu.SEMAPHORE",
    };
    let buffered = operand.buffers.is_some() || operand.lookahead || operand.revisit_any;
    if buffered && matches!(finding.check.rule.id, RuleId::TpuBuffering | RuleId::TritonFeatures) {
        let lookahead = if operand.lookahead { ", use_lookahead=True" } else { "" };
        let revisit = if operand.revisit_any { ", revisit=pl.RevisitMode.ANY" } else { "" };
        spec += &format!(", pipeline_mode=pl.Buffered({}{lookahead}{revisit})", operand.buffers.unwrap_or(2));
    }
    let (array, grid) = (array(layout.dims.iter().map(|dim| dim.extent), operand.dtype), tuple(&finding.world.grid));
    let call = pallas_call(&grid, map.table_count(), &array, &(spec + ")"), operand.output, &[back_end(target)]);
    let arguments = if operand.output { "*tables".into() } else { format!("*tables, {array}") };
    map.define("index_map", &tuple(results)) + "def kernel(*refs):\n    pass\n\n\n" + &call + &lower(target, &arguments)
}

/// The grid of a TPU or Triton kernel, or one store in its body.
pub fn launch(finding: &Finding) -> String {
    let (spec, mut eval) = (finding.spec, finding.eval());
    let (grid, array, body) = match finding.subject {
        Subject::Site(n) => {
            let view = View::new(&mut eval, &spec.sites[n]);
            // Triton takes no chain of indexers, and its rule is about the shape alone.
            let (shape, path) = match spec.target {
                Target::Triton => (view.shape.clone(), String::new()),
                _ => (
                    view.array.clone(),
                    indexers(finding, &view, "pl.program_id(0)").iter().map(|each| format!(".at{each}")).collect(),
                ),
            };
            let body = format!("part = ref{path}\n    part[...] = jnp.zeros(part.shape, part.dtype)");
            ("(1,)".into(), array(shape, spec.sites[n].dtype), body)
        }
        _ => {
            let dynamic = |size| finding.check.rule.id == RuleId::TritonFeatures && spec.graph[size].uses.tables;
            // The axes that `vmap` adds are launched last.
            let sizes = spec.grid.iter().zip(&finding.world.grid);
            let sizes = sizes.clone().skip(spec.vmapped).chain(sizes.take(spec.vmapped).rev());
            let sizes = sizes
                .map(|(axis, size)| if dynamic(axis.size) { format!("jnp.int32({size})") } else { size.to_string() });
            (tuple(sizes), SMALL_ARRAY.into(), "pass".into())
        }
    };
    let call = pallas_call(&grid, 0, &array, "pl.BlockSpec()", true, &[back_end(spec.target)]);
    format!("\ndef kernel(ref):\n    {body}\n\n\n{call}{}", lower(spec.target, ""))
}
