//! Suggests the missing initialisation, mask or rounding, or a statement of what matters.
//!
//! Each is tried as an edit of the program's text, and is given only if the check is then proved and no other gets worse.

use std::cell::Cell;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::check::{self, Check, Effort, Kernel, Options, Status};
use crate::reference::execute::{Cause, Source as Garbage, Spot};
use crate::spec::graph::{Op, Var};
use crate::spec::program::{Action, RefId};
use crate::spec::{self, Block, Input, Keys, Program, RuleId, Setting, Source, Subject, Target};

const MOST_TRIES: usize = 6;
const NODES_TO_TRY: usize = 3000;
const LONGEST_SUM: i128 = 64;

/// What to tell the author, and the program with that done.
type Remedy = (String, Keys);

/// `kernels` are the program's, and the first gets the advice.
pub fn suggest(program: &Program, settings: &[Setting], kernels: &mut [Kernel], options: &Options) {
    let refuted = |kernels: &[Kernel]| {
        kernels.iter().flat_map(|it| &it.checks).filter(|it| it.verdict.status() > Status::Proved).count()
    };
    let (before, kernel) = (refuted(kernels), &kernels[0]);
    let quick = Options { effort: Effort::Quick, ..options.clone() };
    // Each try checks the whole program again.
    let tries = (NODES_TO_TRY / program.graph.size().max(1)).min(MOST_TRIES);
    let left = Cell::new(2 * tries);
    let may_try = || left.replace(left.get().saturating_sub(1)) > 0;
    let found = kernel.checks.iter().enumerate().filter(|_| options.effort == Effort::Full).find_map(|(at, check)| {
        let name = &kernel.spec.label(check.subject).name;
        let mends = |keys: &Keys| {
            let source = Source { text: spec::to_toml(keys), ..Source::clone(&program.launch.source) };
            let Ok(input @ Input::Program(_)) = spec::read_any(Arc::new(source), settings) else { return false };
            let Ok(mended) = check::check_input(input, settings, &quick) else { return false };
            let own = mended[0]
                .checks
                .iter()
                .filter(|it| it.rule.id == check.rule.id && mended[0].spec.label(it.subject).name == *name);
            own.map(|it| it.verdict.status()).max() == Some(Status::Proved) && refuted(&mended) < before
        };
        let works = |remedies: Vec<Remedy>| {
            remedies.into_iter().take(tries).take_while(|_| may_try()).find(|it| mends(&it.1)).map(|it| it.0)
        };
        (left.get() > 0).then_some(())?;
        let all = candidates(program, kernel, check)?.map(works).into_iter().flatten().collect_vec();
        (!all.is_empty()).then_some((at, all))
    });
    kernels[0].advice.remedies.extend(found);
}

/// Changes to the kernel, and statements of what matters.
fn candidates(program: &Program, kernel: &Kernel, check: &Check) -> Option<[Vec<Remedy>; 2]> {
    let (found, rule) = (check.verdict.counterexample()?, check.rule.id);
    (rule.needs_a_program() || rule == RuleId::Coverage).then_some(())?;
    let Value::Object(keys) = spec::document::parse(&program.launch.source).ok()?.to_json() else { return None };
    let output = program.results().find(|&of| program[of].label == kernel.spec.label(check.subject).name);
    let on_any_axis = |spot: Option<&Spot>| {
        let cut = spot.and_then(|it| it.region.iter().position(|ends| ends.0 > 0));
        output.map(|of| what_matters(program, &keys, of, cut.unwrap_or(0))).unwrap_or_default()
    };
    Some(match found.executed.as_ref().map(|run| &run.cause) {
        Some(Cause::Garbage { trail, spot }) => match trail.source {
            Garbage::Fresh | Garbage::Taken => [zeroed(program, &keys, trail.from, output), on_any_axis(spot.as_ref())],
            Garbage::Padding(axis) => [masked(program, &keys, trail.from, axis).into_iter().collect(), vec![]],
            Garbage::MaskedOff => return None,
        },
        Some(Cause::Unstored { spot, .. }) => [rounded_up(program, &keys), on_any_axis(Some(spot))],
        None if matches!(check.subject, Subject::Operand(_)) => [vec![], on_any_axis(None)],
        _ => return None,
    })
}

/// The entry that declares a ref, which is its operand's if it has one.
fn entry<'k>(program: &Program, keys: &'k mut Keys, of: RefId) -> Option<&'k mut Value> {
    let Some(own) = program.operand_of(of) else { return keys.get_mut("refs")?.get_mut(of.0) };
    let alike = program.operands.iter().filter(|it| it.operand.output == own.operand.output);
    let at = alike.take_while(|it| it.block != of).count();
    keys.get_mut(if own.operand.output { "outputs" } else { "inputs" })?.get_mut(at)
}

/// An accumulator is set at the first of the last axes, along which its output's block stays the same.
fn zeroed(program: &Program, keys: &Keys, of: RefId, output: Option<RefId>) -> Vec<Remedy> {
    let (launch, label) = (&program.launch, &program[of].label);
    let used = output.and_then(|of| program.operand_of(of)).map_or(0, |it| program.graph.uses(it.operand.map()).axes);
    let summed = (0..launch.grid.len()).rev().take_while(|&axis| used >> axis & 1 == 0 && !launch.grid[axis].parallel);
    let summed = summed.filter(|&axis| launch.graph.constant(launch.grid[axis].size) != Some(1)).sorted().collect_vec();
    let is_scoped =
        program.statements().any(|it| matches!(&it.action, Action::Scope { refs, .. } if refs.contains(&of)));
    let (Some(name), Some(body)) =
        (program.locals.iter().find(|it| it.of_ref == Some(of)), keys.get("body").and_then(Value::as_str))
    else {
        return vec![];
    };
    // A GPU pipeline's output buffers take turns, so no setting of them would give a sum.
    if program.statements().any(|it| matches!(&it.action, Action::Pipeline(own) if own.inlined && own.operands.iter().any(|it| it.operand.output))) {
        return vec![];
    }
    let store = format!("{}[...] = 0", name.name);
    let (words, body) = if is_scoped {
        let mut lines = body.lines().map(str::to_owned).collect_vec();
        let is_its_scope = |line: &String| {
            line.trim_start().starts_with("scope ") && line.split([' ', ',', ':']).contains(&&*name.name)
        };
        let Some(at) = lines.iter().position(is_its_scope).filter(|at| at + 1 < lines.len()) else { return vec![] };
        lines.insert(at + 1, lines[at + 1].chars().take_while(|&c| c == ' ').collect::<String>() + &store);
        (format!("set `{label}` to zeros, or to what its sum starts from, before it is first read"), lines.join("\n"))
    } else if summed.is_empty() || launch.target != Target::Tpu {
        (
            format!("set `{label}` to zeros, or to what its sum starts from, before it is first read"),
            format!("{store}\n{body}"),
        )
    } else {
        let Some(names) = summed.iter().map(|&axis| launch.grid[axis].name.as_ref()).collect::<Option<Vec<_>>>() else {
            return vec![];
        };
        let firsts =
            summed.iter().map(|axis| format!("pl.program_id({}) == 0", axis - launch.vmapped.min(*axis))).collect_vec();
        let test =
            if let [only] = &firsts[..] { only.clone() } else { firsts.iter().map(|it| format!("({it})")).join(" & ") };
        let own = names.iter().map(|name| format!("{name} == 0")).join(" and ");
        (
            format!("set `{label}` to zeros, or to what its sum starts from, under `pl.when({test})`"),
            format!("if {own}:\n    {store}\n{body}"),
        )
    };
    let mut keys = keys.clone();
    keys.insert("body".into(), body.into());
    vec![(words, keys)]
}

/// A mask makes zeros of the padding, as a longer array would.
fn masked(program: &Program, keys: &Keys, of: RefId, axis: usize) -> Option<Remedy> {
    let (blocked, mut keys) = (program.operand_of(of)?, keys.clone());
    let (graph, own) = (&program.graph, blocked.operand.dims.get(axis)?.extent);
    // The other side of a contraction has the same padding.
    let mut names = Vec::new();
    for other in program.operands.iter().filter(|it| !it.operand.output && it.contents.is_none()) {
        for (at, dim) in other.operand.dims.iter().enumerate() {
            let index = |dim: &spec::Dim| if let Op::Var(Var::Axis(n)) = graph[dim.index].op { Some(n) } else { None };
            let is_alike =
                graph.constant(dim.extent) == graph.constant(own) && index(dim) == index(&blocked.operand.dims[axis]);
            if let Block::Blocked(size) = dim.block
                && (is_alike && index(dim).is_some() || (other.block, at) == (of, axis))
            {
                let (extent, size) = (&mut entry(program, &mut keys, other.block)?["shape"][at], graph.constant(size)?);
                *extent =
                    format!("cdiv({}, {size}) * {size}", extent.as_str().map_or(extent.to_string(), str::to_owned))
                        .into();
                names.push(format!("`{}` on axis {at}", other.operand.label.name));
            }
        }
    }
    Some((
        format!(
            "replace the padding of {} with `jnp.where(position < length, x, 0)`; a product with 0 keeps a NaN",
            names.join(" and ")
        ),
        keys,
    ))
}

fn rounded_up(program: &Program, keys: &Keys) -> Vec<Remedy> {
    let sizes = keys.get("grid").and_then(Value::as_array).into_iter().flatten().enumerate();
    let remedies = sizes.filter_map(|(axis, size)| {
        let larger = match size.as_str().and_then(|text| text.rsplit_once(" // ")) {
            Some((length, block)) => json!(format!("cdiv({length}, {block})")),
            None => json!(size.as_i64()? + 1),
        };
        let (mut keys, name) = (keys.clone(), program.launch.grid[axis].name.clone().unwrap_or(axis.to_string()));
        let words =
            format!("round the grid's axis `{name}` up with `pl.cdiv`, to {}", larger.to_string().trim_matches('"'));
        keys["grid"][axis] = larger;
        Some((words, keys))
    });
    remedies.collect()
}

/// That only the elements before some end matter, on one axis. The likeliest ends come first.
fn what_matters(program: &Program, keys: &Keys, of: RefId, axis: usize) -> Vec<Remedy> {
    let launch = &program.launch;
    let rows = launch.tables.iter().filter(|table| table.is_free() && table.inexact.is_none());
    let rows =
        rows.filter_map(|table| Some((&table.name, launch.graph.constant(*table.shape.iter().exactly_one().ok()?)?)));
    let (counts, lists): (Vec<_>, Vec<_>) = rows.partition(|row| row.1 == 1);
    let mut ends = Vec::new();
    for (name, length) in lists {
        let entries = (0..length.min(LONGEST_SUM)).map(|at| format!("{name}[{at}]"));
        ends.extend((length <= LONGEST_SUM).then(|| (format!("sum({name})"), entries.format(" + ").to_string())));
        let places = counts.iter().map(|count| format!("{}[0]", count.0)).chain([(length - 1).to_string()]);
        ends.extend(places.map(|at| format!("{name}[{at}]")).map(|end| (end.clone(), end)));
    }
    ends.extend(counts.iter().map(|count| format!("{}[0]", count.0)).map(|end| (end.clone(), end)));
    let rank = program.operand_of(of).map_or(program[of].shape.len(), |blocked| blocked.operand.dims.len());
    let remedies =
        ends.into_iter().filter(|_| axis < rank && program[of].matters.is_none()).filter_map(|(shown, end)| {
            let (mut keys, indices) = (keys.clone(), (0..rank).map(|at| format!("index__{at}")).join(", "));
            entry(program, &mut keys, of)?["matters"] = format!("lambda {indices}: index__{axis} < {end}").into();
            let slices = format!("{}[{}:{shown}]", program[of].label, ":, ".repeat(axis));
            Some((
                format!("if the rest is garbage by design, pass `matters=[\"{slices}\"]` to `gridproof.check`"),
                keys,
            ))
        });
    remedies.collect()
}
