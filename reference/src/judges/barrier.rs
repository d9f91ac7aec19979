//! Barrier arrays and the views that pick one barrier from them.

use super::{site, slice};
use crate::eval::product;
use crate::view::View;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{IndexKind, Subject};

fn with_base(view: &View, mut fault: Fault) -> Fault {
    fault.message += &format!(" (base index {})", view.base());
    Fault { base: Some(view.base()), ..fault }
}

pub fn stride(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let view = View::new(eval, site);
    let pick = view.picks().find(|pick| pick.step != 1)?;
    let message = format!("barrier `{}` is sliced with step {}", site.label.name, pick.step);
    Some(with_base(&view, Fault::new(pick.index.span, message, "the step must be 1")))
}

pub fn bounds(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let view = View::new(eval, site(eval, subject));
    let mut fault = slice::stray(eval, subject, &view)?;
    fault.message.insert_str(0, "barrier ");
    Some(with_base(&view, fault))
}

pub fn index(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let (index, what) = site.indices().find_map(|index| match index.kind {
        IndexKind::Float(_) => Some((index, "a float")),
        IndexKind::Gather(_) => Some((index, "an array")),
        _ => None,
    })?;
    let message = format!("barrier `{}` is indexed with {what}", site.label.name);
    Some(with_base(&View::new(eval, site), Fault::new(index.span, message, "this must be an integer or a slice")))
}

pub fn count(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let shape = eval.values(&site.shape);
    let message =
        format!("barrier array `{}` of shape {} holds {} barriers", site.label.name, tuple(&shape), product(&shape));
    (product(&shape) > 32).then(|| Fault::new(site.shape_span, message, "at most 32 are allowed"))
}

pub fn single(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let count = product(&eval.values(&site.shape));
    let message = format!("barrier array `{}` is used with no index", site.label.name);
    (site.indexers.is_empty() && count != 1)
        .then(|| Fault::new(site.shape_span, message, format!("this holds {count} barriers")))
}

pub fn arrivals(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let written = site.barrier()?.num_arrivals?;
    let message = format!("barrier `{}` expects {} arrivals", site.label.name, eval.value(written));
    (eval.value(written) < 1).then(|| Fault::new(eval.spec().graph[written].span, message, "this must be at least 1"))
}

pub fn mma(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let message = format!("barrier `{}` is given to a `tcgen05` operation", site.label.name);
    (!site.barrier()?.orders_tensor_core)
        .then(|| Fault::new(site.label.span, message, "it does not have `orders_tensor_core`"))
}
