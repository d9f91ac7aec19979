//! Slices and indices that leave their ref.

use super::{moment, site};
use crate::view::{Escape, Pick, View};
use crate::{Eval, Fault};
use gridproof_model::spec::{IndexKind, Site, Subject};

/// A static slice that JAX refuses while tracing, even if only part of it is used.
fn refused<'a, 'v>(eval: &Eval, site: &Site, view: &'v View<'a>) -> Option<Escape<'a, 'v>> {
    let graph = &eval.spec().graph;
    site.has_static_shape(graph).then_some(())?;
    let is_static_slice = |pick: &Pick| pick.index.step().is_some() && graph.uses(pick.index.exprs()).is_static();
    view.indexers.iter().enumerate().find_map(|(depth, picks)| {
        picks.iter().enumerate().find_map(|(axis, pick)| {
            let high = pick.start + (pick.size - 1).max(0) * pick.step;
            let outside = high >= pick.extent && (pick.start, pick.size) != (0, 0);
            (outside && is_static_slice(pick)).then_some(Escape { pick, depth, axis, low: pick.start, high })
        })
    })
}

/// Where the site's elements, or for a barrier its first, leave a view or the array.
pub(super) fn stray(eval: &Eval, subject: Subject, view: &View) -> Option<Fault> {
    let (site, name) = (site(eval, subject), &site(eval, subject).label.name);
    let empty = !site.is_barrier() && view.shape.contains(&0);
    if let Some(pick) = view.picks().find(|pick| pick.size < 0) {
        let message = format!("`{name}` takes a slice of negative size{}", moment(eval, subject));
        return Some(Fault::new(pick.index.span, message, format!("the size is {}", pick.size)));
    }
    let Escape { pick, depth, axis, low, high } =
        refused(eval, site, view).or_else(|| view.escape(site.is_barrier()).filter(|_| !empty))?;
    let whole = if depth == 0 { "array" } else { "view" };
    let taken = if low == high { format!("this is {low}") } else { format!("this runs from {low} to {high}") };
    let message = format!("`{name}` goes outside axis {axis} of its {whole}{}", moment(eval, subject));
    Some(Fault::new(pick.index.span, message, format!("{taken}, and the axis has length {}", pick.extent)))
}

pub fn ref_bounds(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let Subject::Site(n) = subject else { return None };
    let site = Some(&eval.spec().sites[n]).filter(|site| site.must_stay_in_bounds(eval.spec().target))?;
    let view = View::new(eval, site);
    stray(eval, subject, &view)
}

pub fn accumulator(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let (graph, view) = (&eval.spec().graph, View::new(eval, site));
    let mut is_whole = |pick: &&Pick| {
        // JAX compares a slice as it is written, before clipping.
        let mut unclipped = || match pick.index.kind {
            IndexKind::Clipped { start, stop, .. } => {
                start.is_none_or(|start| eval.value(start) == 0)
                    && stop.is_none_or(|stop| eval.value(stop) == pick.extent)
            }
            _ => true,
        };
        pick.index.step().is_some()
            && graph.uses(pick.index.exprs()).is_static()
            && (pick.start, pick.size, pick.step) == (0, pick.extent, 1)
            && unclipped()
    };
    let part = view.picks().find(|pick| !is_whole(pick))?;
    Some(Fault::new(
        part.index.span,
        format!("`{}` stores to part of an accumulator", site.label.name),
        "this must be `:`",
    ))
}
