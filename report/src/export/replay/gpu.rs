//! Replays of what Mosaic GPU refuses while it compiles: copies, barriers and the launch itself.

use indoc::formatdoc;
use itertools::Itertools;

use super::Finding;
use super::lowering::{array, indexers, lower};
use gridproof::reference::tuple;
use gridproof::reference::view::View;
use gridproof::spec::{Barrier, Direction, Dtype, RuleId, Site, SiteKind, Space, Subject, Target, Transfer};

/// A larger buffer would be refused for its size, before the copy itself is looked at.
const ROOMY_BITS: i128 = 8 * 200_000;
const ROOM: &str = "
# The buffer's size is not the point here, so the device is given room for it.
with mock.patch(\"jax.local_devices\", return_value=[mock.Mock(shared_memory_per_block_optin=2**60)]):
";
/// JAX must not know it while tracing, but must see that it is aligned to any tile.
const ZERO: &str = "lax.axis_index(\"step\") * 1024";

/// What a kernel needs to do one thing.
#[derive(Default)]
struct Parts {
    /// Whether it takes more shared memory than a device has, though that is not the finding.
    needs_room: bool,
    /// The type of `gmem`, a second output that a copy reads or writes.
    gmem: Option<String>,
    /// The name and the type of each scratch ref.
    scratch: Vec<(&'static str, String)>,
    statement: String,
    options: String,
}

pub fn kernel(finding: &Finding) -> String {
    let (spec, rule) = (finding.spec, finding.check.rule.id);
    let parts = match finding.subject {
        Subject::Site(n) => {
            let (site, view) = (&spec.sites[n], View::new(&mut finding.eval(), &spec.sites[n]));
            let indexers = indexers(finding, &view, ZERO);
            let path: String = indexers.iter().map(|each| format!(".at{each}")).collect();
            match &site.kind {
                SiteKind::Copy(transfer) => copy(finding, site, transfer, &view, &path),
                SiteKind::Barrier(barrier) => use_barrier(finding, barrier, &view, &path),
                _ => store_to_accumulator(&view, &indexers),
            }
        }
        _ => resources(finding),
    };
    let Parts { needs_room, gmem, scratch, statement, options } = parts;
    let refs =
        ["out"].into_iter().chain(gmem.iter().map(|_| "gmem")).chain(scratch.iter().map(|each| each.0)).join(", ");
    let outputs = std::iter::once(array([128], Dtype::FLOAT32)).chain(gmem).join(", ");
    let scratch = scratch.iter().map(|each| &each.1).join(", ");
    // Warpgroup lowering drops a slice's step, and a prefetch's collective axes, with no error.
    let lane = spec.lane_lowering || rule == RuleId::TmaStep || statement.contains("async_prefetch");
    let lowering = if lane { "Lane" } else { "Warpgroup" };
    let cluster = if rule == RuleId::ClusterRank || statement.contains("collective_axes") {
        &finding.world.cluster[..]
    } else {
        &[]
    };
    let (names, cluster) = (tuple((0..cluster.len()).map(axis_name)), tuple(cluster));
    let kernel = formatdoc! {r#"

        def kernel({refs}):
            {statement}
            out[...] = jnp.zeros(128)  # JAX would drop a kernel that has no result.


        # The names of these keywords depend on the release.
        typed = "out_type" in inspect.signature(plgpu.kernel).parameters
        outputs, scratch = ("out_type", "scratch_types") if typed else ("out_shape", "scratch_shapes")
        call = plgpu.kernel(
            kernel,
            **{{outputs: [{outputs}]}},
            **{{scratch: [{scratch}]}},
            grid=(1,),
            grid_names=("step",),
            cluster={cluster},
            cluster_names={names},
            compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.{lowering}),
        {options})
    "#};
    let (kernel, compile) = (kernel.replace("\n    \n", "\n"), lower(Target::MosaicGpu, ""));
    if needs_room { kernel + ROOM + &textwrap::indent(compile.trim_start(), "    ") } else { kernel + &compile }
}

fn axis_name(n: usize) -> String {
    format!("\"c{n}\"")
}

fn resources(finding: &Finding) -> Parts {
    let (launch, mut parts) = (finding.spec.launch, Parts::default());
    let amount = |written: Option<_>| written.map_or(0, |written| finding.eval().value(written));
    match finding.check.rule.id {
        RuleId::Threads => {
            parts.options = format!("    num_threads={},\n    thread_name=\"thread\",\n", amount(launch.num_threads))
        }
        RuleId::Smem => parts.scratch.push(("smem", format!("plgpu.SMEM(({},), jnp.int8)", amount(launch.smem_bytes)))),
        RuleId::Tmem => {
            parts.scratch.push(("tmem", format!("plgpu.TMEM((128, {}), jnp.float32)", amount(launch.tmem_columns))))
        }
        _ => {}
    }
    parts
}

/// JAX judges the index of a plain store, so each link of a chain gets one. Those before the fault take everything.
fn store_to_accumulator(view: &View, indexers: &[String]) -> Parts {
    let store = |(n, indexer)| {
        let shape = if n + 1 == indexers.len() { &view.shape } else { &view.array };
        format!("acc{indexer} = jnp.zeros({})", tuple(shape))
    };
    Parts {
        scratch: vec![("acc", format!("plgpu.ACC({}, jnp.float32)", tuple(&view.array)))],
        statement: indexers.iter().enumerate().map(store).join("\n    "),
        ..Parts::default()
    }
}

fn use_barrier(finding: &Finding, barrier: &Barrier, view: &View, path: &str) -> Parts {
    let rule = finding.check.rule.id;
    let arrivals =
        barrier.num_arrivals.filter(|_| rule == RuleId::BarrierArrivals).map_or(1, |n| finding.eval().value(n));
    // Every release takes an integer, and only some take a shape.
    let count = if let [count] = view.array[..] { count.to_string() } else { tuple(&view.array) };
    let operation = if rule == RuleId::MmaBarrier { "tcgen05_commit_arrive" } else { "barrier_arrive" };
    Parts {
        scratch: vec![("barriers", format!("plgpu.Barrier(num_barriers={count}, num_arrivals={arrivals})"))],
        statement: format!("plgpu.{operation}(barriers{path})"),
        ..Parts::default()
    }
}

fn copy(finding: &Finding, site: &Site, transfer: &Transfer, view: &View, path: &str) -> Parts {
    let (rule, mut shape) = (finding.check.rule.id, view.shape.clone());
    match (&transfer.smem_shape, transfer.valid_axis(site)) {
        (Some((written, _)), _) if rule == RuleId::PartitionShape => shape = finding.eval().values(written),
        (_, Some(axis)) => transfer.collective.iter().for_each(|&at| shape[axis] /= finding.world.cluster[at]),
        _ => {}
    }
    let tiling = (!transfer.tiling.is_empty()).then(|| format!("plgpu.TilingTransform({})", tuple(&transfer.tiling)));
    let swizzle = transfer.swizzle.map(|bytes| format!("plgpu.SwizzleTransform({bytes})"));
    // JAX looks at these first, so they are left out where they cannot matter.
    let unaffected =
        rule.is_about_partitions() || matches!(rule, RuleId::CopySpace | RuleId::TmaStep | RuleId::TmaBytes);
    let transforms = tiling.into_iter().chain(swizzle).filter(|_| !unaffected).collect_vec();
    let needs_buffer = !transforms.is_empty() || matches!(rule, RuleId::CopySpace | RuleId::PartitionShape);
    let transforms = tuple(transforms);
    let smem = format!("plgpu.SMEM({}, jnp.dtype({:?}), transforms={transforms})", tuple(&shape), site.dtype.name);
    let barrier =
        format!("plgpu.Barrier(orders_tensor_core={})", if transfer.orders_tensor_core { "True" } else { "False" });

    let mut shared = String::new();
    if !transfer.collective.is_empty() {
        shared += &format!(", collective_axes={}", tuple(transfer.collective.iter().copied().map(axis_name)));
    }
    shared.extend(
        transfer.partitioned_axis.map(|(axis, _)| format!(", leader_tracked=plgpu.CopyPartition.PARTITIONED({axis})")),
    );
    let usual =
        if transfer.direction == Direction::Store { [Space::Smem, Space::Gmem] } else { [Space::Gmem, Space::Smem] };
    let spaces = transfer.spaces.filter(|_| rule == RuleId::CopySpace).map_or(usual, |given| given.0);
    // A memory that no copy takes is refused just as the other of these two is.
    let end = |at: usize| {
        if (spaces[at] == usual[at]) == (usual[at] == Space::Gmem) { format!("gmem{path}") } else { "smem".into() }
    };
    let route = format!("{}, {}", end(0), end(1));
    let (statement, scratch) = match transfer.direction {
        Direction::Prefetch if !needs_buffer => (format!("plgpu.async_prefetch(gmem{path}{shared})"), vec![]),
        Direction::Store => {
            let reduction = if transfer.reduction { ", reduction_op=\"add\"" } else { "" };
            (format!("plgpu.copy_smem_to_gmem({route}{reduction})"), vec![("smem", smem)])
        }
        Direction::Load | Direction::Prefetch => {
            let fill = if transfer.zero_fill { "" } else { ", oob_mode=plgpu.OOBFillMode.UNDEFINED" };
            (
                format!("plgpu.copy_gmem_to_smem({route}, barrier{shared}{fill})"),
                vec![("smem", smem), ("barrier", barrier)],
            )
        }
    };
    let needs_room = shape.iter().fold(site.dtype.bits, |bits, &size| bits.saturating_mul(size)) > ROOMY_BITS;
    let gmem = Some(array(view.array.iter().copied(), site.dtype));
    Parts { needs_room, gmem, scratch, statement, ..Parts::default() }
}
