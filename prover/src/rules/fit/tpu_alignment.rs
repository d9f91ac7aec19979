use crate::logic::{FALSE, ONE, TRUE, Term, Terms, ZERO};
use crate::prove::symbolic::memory::{Estimate, packing};
use crate::prove::symbolic::tiles::{Taken, is_multiple, truth};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{Dtype, RuleId, Spec, Subject, TpuMemory};

pub static RULE: Rule = Rule {
    id: RuleId::TpuAlignment,
    finds: "A TPU DMA that starts or ends inside a tile, or a load or store whose dynamic offset is inside one. A \
        tile has 128 lanes and up to 8 rows, and narrow types pack several rows into each word. An offset that \
        is aligned is refused too if the compiler cannot see that, as when it is loaded or carried.",
    why: "The compiler moves whole tiles, and refuses what it cannot show to be made of them.",
    help: "use offsets and sizes that are whole tiles; if an offset is, say so with `pl.multiple_of`",
    bad: r#"
device = "TPU v6e"
grid = [2]
grid_names = ["i"]

[[copies]]
name = "x"
shape = [8, 256]
index = "[:, ds(i * 64, 128)]"
"#,
    good: r#"
device = "TPU v6e"
grid = [2]
grid_names = ["i"]

[[copies]]
name = "x"
shape = [8, 256]
index = "[:, ds(i * 128, 128)]"
"#,
    applies,
    obligation,
};

pub static MARGIN: Rule = Rule::hidden(RuleId::AlignmentMargin, |s, it| s.everywhere(it, |s| is_accepted(s, it)));
/// With what the compiler sees given, no value matters, and nor does whether the site ever runs.
pub static VISIBLE_MARGIN: Rule = Rule::hidden(RuleId::VisibleMargin, |s, it| s.once(it, |s| is_accepted(s, it)));

const LANES: i128 = 128;

fn applies(spec: &Spec, subject: Subject) -> Applies {
    let Some(placed) = spec.placed(subject) else { return Applies::No };
    let rank = match subject {
        Subject::Site(n) => spec.sites[n].shape.len() * usize::from(!spec.sites[n].gathers()),
        _ => spec.operand(subject).dims.len(),
    };
    Applies::when(rank > 0 && (usage(spec, subject).1 || placed.memory == TpuMemory::Vmem))
}

/// The type of its elements, and whether a DMA moves them.
fn usage(spec: &Spec, subject: Subject) -> (Dtype, bool) {
    match subject {
        Subject::Site(n) => (spec.sites[n].dtype, spec.sites[n].transfer().is_some()),
        _ => (spec.operand(subject).dtype, true),
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.everywhere(subject, |s| may_be_accepted(s, subject))
}

fn may_be_copied(t: &mut Terms, axis: Taken, tile: i128) -> Term {
    let is_promised = truth(axis.visible.is_some_and(|it| it.at_least % tile == 0));
    let visible = [truth(axis.may_be_seen_to_start_at(tile)), t.eq(axis.size, axis.extent)];
    let aligned = [is_multiple(t, axis.offset, tile), t.any(visible)];
    let (starts, end) = ([is_promised, t.all(aligned)], t.add(axis.offset, axis.size));
    let ends = [is_multiple(t, axis.size, tile), axis.is_seen_to_take(t, tile), t.le(axis.extent, end)];
    let both = [t.any(starts), t.any(ends)];
    t.all(both)
}

fn may_be_accessed(t: &mut Terms, axis: Taken, tile: i128) -> Term {
    let aligned = match axis.visible {
        Some(_) => truth(axis.may_be_seen_to_start_at(tile)),
        None if axis.is_static => TRUE,
        None => is_multiple(t, axis.offset, tile),
    };
    let ways = [aligned, t.eq(axis.size, axis.extent)];
    t.any(ways)
}

/// `claim` at the tile that an array with these rows has.
fn at_its_tile(s: &mut Symbolic, rows: Taken, heights: &[i128], claim: impl Fn(&mut Terms, i128) -> Term) -> Term {
    let holds = s.by_tile(rows.extent, heights, |s, tile| {
        let own = claim(&mut s.terms, tile);
        s.terms.flag(own)
    });
    s.terms.eq(holds, ONE)
}

fn may_be_accepted(s: &mut Symbolic, subject: Subject) -> Term {
    let ((dtype, is_copied), axes) = (usage(s.spec, subject), s.taken(subject));
    let placed = s.spec.placed(subject).expect("the rule applies");
    if s.fit().sparse_core || placed.tiled_axes == 0 || !matches!(placed.memory, TpuMemory::Hbm | TpuMemory::Vmem) {
        return TRUE;
    }
    let (allowed, lanes) = (if is_copied { may_be_copied } else { may_be_accessed }, axes[axes.len() - 1]);
    let mut claims = vec![allowed(&mut s.terms, lanes, LANES)];
    if let ([.., rows, _], 2) = (&axes[..], placed.tiled_axes) {
        let (rows, heights) = (*rows, Estimate::Low.tile_heights(s.fit(), dtype));
        claims.push(allowed(&mut s.terms, rows, packing(dtype)));
        // Within 128 lanes, or within one tile, rows are evenly spaced in memory and need no more than whole words.
        claims.push(at_its_tile(s, rows, &heights, |t, tile| {
            let [width, sublanes, height] = [LANES, 8, tile].map(|size| t.int(size));
            let first = t.modulo(rows.offset, height);
            let end = t.add(first, rows.size);
            let in_one_tile = [t.lt(rows.size, height), t.le(end, height)];
            let is_short = if is_copied { t.all(in_one_tile) } else { t.lt(rows.size, sublanes) };
            let ways = [t.le(lanes.size, width), is_short, allowed(t, rows, tile)];
            t.any(ways)
        }));
    }
    let plain: Vec<Term> = axes.iter().flat_map(|axis| [axis.is_dense, s.terms.lt(ZERO, axis.size)]).collect();
    let (plain, claims) = (s.terms.all(plain), s.terms.all(claims));
    s.terms.implies(plain, claims)
}

fn is_accepted(s: &mut Symbolic, subject: Subject) -> Term {
    let ((dtype, is_copied), axes, fit) = (usage(s.spec, subject), s.taken(subject), s.fit());
    let (placed, packing) = (s.spec.placed(subject).expect("the rule applies"), packing(dtype));
    let (last, lanes, t) = (&axes[axes.len().saturating_sub(2)..], axes[axes.len() - 1], &mut s.terms);
    let untouched: Vec<Term> = axes.iter().flat_map(|axis| [axis.is_whole(t), axis.is_dense]).collect();
    let (untouched, all_lanes, width) = (t.all(untouched), lanes.is_whole(t), t.int(LANES));
    let one_column = [truth(packing == 1), all_lanes, t.eq(lanes.extent, width)];
    let (one_column, dense) = (t.all(one_column), t.all(last.iter().map(|axis| axis.is_dense)));
    let aligned = |t: &mut Terms, axis: Taken, [start, size]: [i128; 2]| {
        let both = [axis.is_seen_to_start_at(t, start), axis.is_seen_to_take(t, size)];
        if is_copied { t.all(both) } else { t.any([both[0], truth(axis.is_seen_constant())]) }
    };
    let strides = [dense, t.all([one_column, lanes.is_dense])];
    let claims = match last {
        _ if fit.sparse_core || placed.memory == TpuMemory::Smem || placed.tiled_axes == 0 => {
            let cut = last.iter().filter(|axis| is_copied || !axis.is_seen_constant());
            cut.map(|axis| axis.is_whole(t)).chain([dense]).collect()
        }
        &[rows, _] if placed.tiled_axes == 2 => {
            let (chips, heights) = (fit.likely_tpus(), Estimate::High.tile_heights(fit, dtype));
            let tallest = chips.iter().map(|chip| chip.sublanes).max().unwrap_or(8) * packing;
            // XLA may give a narrow type a tile of as many words as a 32-bit type has.
            let may_be_tall = packing > 2 || chips.iter().any(|chip| chip.generation >= 6);
            let (height, one_row) = (t.int(tallest), truth(packing == 1 && !is_copied && rows.has_a_static_size()));
            let is_tall = if may_be_tall { t.le(height, rows.extent) } else { FALSE };
            let (one_row, if_tall) = ([one_row, all_lanes, t.eq(rows.size, ONE)], aligned(t, rows, [tallest, 1]));
            let (one_row, if_tall) = (t.all(one_row), t.implies(is_tall, if_tall));
            let usual = at_its_tile(s, rows, &heights, |t, tile| aligned(t, rows, [tile; 2]));
            let t = &mut s.terms;
            let on_rows = [one_column, one_row, t.all([usual, if_tall])];
            vec![t.any(strides), aligned(t, lanes, [LANES; 2]), t.any(on_rows)]
        }
        _ => {
            let ways = [all_lanes, aligned(t, lanes, [LANES * 8 * packing; 2])];
            vec![t.any(strides), t.any(ways)]
        }
    };
    let claims = s.terms.all(claims);
    s.terms.any([untouched, claims])
}
