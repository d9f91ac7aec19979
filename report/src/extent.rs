//! How far a kernel's proofs reach: what they rest on, and what no rule looked at.

use itertools::Itertools;

use super::phrases::{SHOWN_WIDTH, entries, shorten};
use gridproof::spec::{Activity, RuleId, SiteKind, Spec, Target};

/// A pipeline's spec marks the variables that it has from the kernel around it, and the author did not.
pub fn own_name<'n>(spec: &Spec, name: &'n str) -> &'n str {
    name.strip_prefix("outer_").filter(|_| spec.pipeline && spec.is_from_python()).unwrap_or(name)
}

/// The parameters and tables that the proofs range over.
pub fn ranges(spec: &Spec) -> Vec<String> {
    let written = |span| shorten(spec.source.slice(span).trim_matches(['"', '\'']), SHOWN_WIDTH);
    let params = spec.params.iter().filter(|param| param.min < param.max).map(|param| {
        match spec.assumptions.iter().any(|assumption| assumption.span == param.span) {
            true => format!("{} = {}", param.name, written(param.span)),
            false => format!("{} <= {} <= {}", param.min, own_name(spec, &param.name), param.max),
        }
    });
    let tables = spec.tables.iter().filter(|table| table.is_free()).map(|table| {
        let [min, max] = [table.min, table.max].map(|end| end.map(|end| written(spec.graph[end].span)));
        let (min, max) = (min.map(|min| min + " <= "), max.map(|max| format!(" <= {max}")));
        format!("{}{}[...]{}", min.unwrap_or_default(), table.name, max.unwrap_or_default())
    });
    params.chain(tables).collect()
}

pub fn assumptions(spec: &Spec) -> Vec<String> {
    spec.assumptions.iter().map(|each| spec.source.slice(each.span).split_whitespace().join(" ")).unique().collect()
}

/// The tables that were taken at their values, each with a short description of those.
pub fn concrete(spec: &Spec) -> Vec<(String, String)> {
    let listed = spec.tables.iter().filter_map(|table| {
        let values = table.values.as_ref()?;
        Some((table.name.clone(), shorten(&format!("[{}]", entries(values)), SHOWN_WIDTH / 2)))
    });
    spec.remarks.concrete.iter().cloned().chain(listed).unique_by(|(name, _)| name.clone()).collect()
}

/// What the kernel does that no rule examined.
pub fn unexamined(spec: &Spec) -> Vec<&'static str> {
    let evident = spec.sites.iter().flat_map(|site| match site.kind {
        SiteKind::Copy(_) if spec.target == Target::Tpu => &[Activity::Copies, Activity::Semaphores][..],
        SiteKind::Copy(_) => &[Activity::Copies],
        SiteKind::Barrier(_) => &[Activity::Barriers],
        _ => &[],
    });
    let stores = spec.operands.iter().any(|operand| operand.output).then_some(Activity::Stores);
    let activities = spec.remarks.does.iter().chain(evident).copied().chain(stores).sorted().dedup();
    // A spec that was made from a program has that program's rules about contents and order beside it.
    let is_examined = |activity: &Activity| match activity {
        Activity::Atomics => false,
        Activity::Threads => spec.notes.iter().any(|note| note.rule == RuleId::BufferRace),
        _ => true,
    };
    let activities = activities.filter(|activity| !(spec.source.derived && is_examined(activity)));
    let open = activities.map(|activity| match activity {
        Activity::Semaphores => "whether semaphore waits match signals",
        Activity::Copies => "whether each copy is awaited before its buffers are used",
        Activity::Barriers => "whether barrier waits match arrivals",
        Activity::Products => "waits and fences around matrix products",
        Activity::Atomics => "what atomics and locks protect",
        Activity::Threads => "races between threads or cores",
        Activity::Devices => "device ids and races between devices",
        Activity::Scratch => "whether scratch is written before it is read",
        Activity::Stores => "whether every output element is stored and no padding or garbage reaches one",
    });
    let fit =
        (spec.target == Target::Tpu && !spec.pipeline && spec.subjects().count() > 1 + spec.notes.len()).then(|| {
            match &spec.fit {
                None => "on-chip memory and alignment",
                Some(fit) if fit.device.is_none() => {
                    "the compiler's own temporaries in VMEM and SMEM; TPUs before v4 or after 7x"
                }
                Some(_) => "the compiler's own temporaries in VMEM and SMEM",
            }
        });
    open.chain(fit).collect()
}
