//! Races between different programs' stores to one array, on a GPU.

use num_integer::Integer;

use super::eval::advance;
use super::view::View;
use super::{Budget, Eval, Fault, Walked, World, points, tuple};
use gridproof_model::spec::{Point, RuleId, Subject};

/// The positions `start`, `start + step` and so on, on one axis of the array.
#[derive(Clone, Copy)]
struct Stripe {
    start: i128,
    step: i128,
    count: i128,
}

struct Write {
    point: Point,
    atomic: bool,
    stripes: Vec<Stripe>,
}

/// Keeps the memory of a walk in bounds.
const WRITE_COST: u64 = 1024;

pub fn walk(world: &World, subject: Subject, budget: &mut Budget) -> Walked {
    let mut program = Eval::new(world).point().clone();
    let mut earlier: Vec<Write> = Vec::new();
    while world.steps() > 0 {
        let mut own = Vec::new();
        for site in world.spec.writers(subject, RuleId::ParallelRace) {
            let allowed = (budget.left / WRITE_COST) as usize;
            points::visit_program(world, site, &program, budget, |eval| {
                own.extend((own.len() <= allowed).then(|| Write::new(eval, site)))
            })?;
        }
        budget.spend(own.len() as u64 * (WRITE_COST + earlier.len() as u64))?;
        if let Some((a, b)) = itertools::iproduct!(&earlier, &own).find(|(a, b)| a.meets(b).is_some()) {
            return Ok(race(world, subject, &a.point, &b.point));
        }
        earlier.extend(own);
        if !advance(&mut program.cluster, &world.cluster) && !advance(&mut program.step, &world.grid) {
            break;
        }
    }
    Ok(None)
}

pub fn race(world: &World, subject: Subject, a: &Point, b: &Point) -> Option<Fault> {
    let spec = world.spec;
    ((&a.step, &a.cluster) < (&b.step, &b.cluster)).then_some(())?;
    let [first, second] = [a, b].map(|point| {
        let site = point.site.filter(|&site| {
            spec.writers(subject, RuleId::ParallelRace).contains(&site) && points::runs_at(world, site, point)
        })?;
        let point = Point { loops: point.loops[..spec.sites[site].loops.len()].to_vec(), ..point.clone() };
        Some((&spec.sites[site], Write::new(&mut Eval::at(world, &point), site)))
    });
    let ((other, first), (site, second)) = (first?, second?);
    let element = first.meets(&second)?;
    let program = |point: &Point| tuple(point.step.iter().chain(&point.cluster));
    let array = &site.store.as_ref()?.array;
    let message = format!(
        "programs {} and {} can run at once, and both write element {} of `{array}`",
        program(a),
        program(b),
        tuple(&element)
    );
    let label = format!("program {} writes it here, and program {} in `{}`", program(b), program(a), other.label.name);
    Some(Fault {
        points: vec![first.point, second.point],
        block: Some(element),
        ..Fault::new(site.index_span, message, label)
    })
}

impl Write {
    fn new(eval: &mut Eval, site: usize) -> Self {
        let written = &eval.spec().sites[site];
        let view = View::new(eval, written);
        let mut stripes: Vec<Stripe> =
            view.origin().into_iter().map(|start| Stripe { start, step: 1, count: 1 }).collect();
        for ((axis, step), &count) in view.axes().into_iter().zip(&view.shape) {
            (stripes[axis].step, stripes[axis].count) = (step, count);
        }
        if !written.must_stay_in_bounds(eval.spec().target) {
            stripes.iter_mut().zip(&view.array).for_each(|(stripe, &length)| stripe.clip(length));
        }
        let atomic = written.store.as_ref().is_some_and(|store| store.atomic);
        Write { point: Point { site: Some(site), ..eval.point().clone() }, atomic, stripes }
    }

    /// The first element that both write, unless both do so atomically.
    fn meets(&self, other: &Write) -> Option<Vec<i128>> {
        (!(self.atomic && other.atomic)).then_some(())?;
        self.stripes.iter().zip(&other.stripes).map(|(a, b)| a.first_shared(*b)).collect()
    }
}

impl Stripe {
    /// TMA writes nothing outside the array.
    fn clip(&mut self, length: i128) {
        let before = |end: i128| match self.step {
            0 => self.count.max(0) * i128::from(self.start < end),
            step => Integer::div_ceil(&end.saturating_sub(self.start), &step).clamp(0, self.count.max(0)),
        };
        let (skipped, last) = (before(0), before(length));
        (self.start, self.count) = (self.start.saturating_add(skipped.saturating_mul(self.step)), last - skipped);
    }

    fn first_shared(self, other: Stripe) -> Option<i128> {
        let (coarse, fine) = if self.step >= other.step { (self, other) } else { (other, self) };
        let (step, fine_step) = (coarse.step.max(1), fine.step.max(1));
        let last = |stripe: Stripe| stripe.start.saturating_add((stripe.count - 1).saturating_mul(stripe.step));
        let (low, high) = (self.start.max(other.start), last(self).min(last(other)));
        let first = low + (coarse.start - low).rem_euclid(step);
        // Remainders by the finer step repeat after that many tries.
        let tries =
            (0..fine_step).map(|n| first + n * step).take_while(|&at| at <= high && self.count > 0 && other.count > 0);
        tries.into_iter().find(|at| (at - fine.start) % fine_step == 0)
    }
}
