//! Runs a subject at every step, block of the cluster and loop value, under its guard.

use super::eval::{advance, inside};
use super::{Budget, Eval, EvaluationTest, Fault, PointTest, Unfinished, Walked, World};
use gridproof_model::spec::{Evaluated, Expr, Loop, Point, Spec, Subject};

/// What one point costs against one step of a compiled index map, at the least, and for each operation in it.
const POINT_COST: u64 = 32;
const OPERATION_COST: u64 = 2;

struct Run<'a> {
    eval: Eval<'a>,
    subject: Subject,
    loops: &'a [Loop],
    when: Option<Expr>,
    body: Evaluated,
    cost: Option<u64>,
    each: Option<EvaluationTest>,
    test: &'a mut dyn FnMut(&mut Eval, Subject) -> Option<Fault>,
}

pub fn walk(
    world: &World,
    subject: Subject,
    each: Option<EvaluationTest>,
    mut test: PointTest,
    budget: &mut Budget,
) -> Walked {
    let mut run = Run::new(Eval::new(world), subject, each, &mut test);
    if subject == Subject::Grid {
        return Ok(run.innermost());
    }
    if world.steps() == 0 {
        return Ok(None);
    }
    let cluster = if matches!(subject, Subject::Site(_)) { &world.cluster[..] } else { &[] };
    loop {
        if let Some(fault) = run.each_block(cluster, budget)? {
            return Ok(Some(fault));
        }
        if !advance(&mut run.eval.point_mut().step, &world.grid) {
            return Ok(None);
        }
    }
}

/// The first fault of a site at one step.
pub fn walk_step(
    world: &World,
    subject: Subject,
    each: Option<EvaluationTest>,
    mut test: PointTest,
    step: &[i128],
    budget: &mut Budget,
) -> Walked {
    let mut run = Run::new(Eval::new(world), subject, each, &mut test);
    run.eval.point_mut().step = step.to_vec();
    run.each_block(&world.cluster, budget)
}

/// Calls `visit` at each point of one program where the site runs.
pub fn visit_program(
    world: &World,
    site: usize,
    program: &Point,
    budget: &mut Budget,
    mut visit: impl FnMut(&mut Eval),
) -> Result<(), Unfinished> {
    let mut test = |eval: &mut Eval, _| {
        visit(eval);
        None
    };
    Run::new(Eval::at(world, program), Subject::Site(site), None, &mut test).descend(budget).map(drop)
}

pub fn runs_at(world: &World, site: usize, point: &Point) -> bool {
    replay(world, Subject::Site(site), None, |_, _| Some(Fault::default()), point).is_some()
}

/// Follows one path through the loops, and gives up if the kernel would not take it.
pub fn replay(
    world: &World,
    subject: Subject,
    each: Option<EvaluationTest>,
    mut test: PointTest,
    point: &Point,
) -> Option<Fault> {
    let mut run = Run::new(Eval::new(world), subject, each, &mut test);
    if subject != Subject::Grid {
        world.has_step(&point.step).then_some(())?;
        run.eval.point_mut().step.clone_from(&point.step);
    }
    if matches!(subject, Subject::Site(_)) {
        inside(&point.cluster, &world.cluster).then_some(())?;
        run.eval.point_mut().cluster.clone_from(&point.cluster);
    }
    for (depth, each) in run.loops.iter().enumerate() {
        if let Some(fault) = run.compute(&each.bounds()) {
            return Some(fault);
        }
        let value = *point.loops.get(depth).filter(|&&value| run.eval.range(each).contains(value))?;
        run.eval.point_mut().loops.push(value);
    }
    run.innermost()
}

fn point_cost(spec: &Spec, subject: Subject) -> u64 {
    POINT_COST.max(OPERATION_COST * spec.graph.cone(spec.exprs(subject)).len() as u64)
}

impl<'a> Run<'a> {
    fn new(
        eval: Eval<'a>,
        subject: Subject,
        each: Option<EvaluationTest>,
        test: &'a mut dyn FnMut(&mut Eval, Subject) -> Option<Fault>,
    ) -> Self {
        let spec = eval.spec();
        let (loops, when) = match subject {
            Subject::Site(n) => (&spec.sites[n].loops[..], spec.sites[n].when),
            _ => (&[][..], None),
        };
        Run { eval, subject, loops, when, body: spec.evaluated(subject), cost: None, each, test }
    }

    /// The first fault at the current step, over the blocks of the cluster.
    fn each_block(&mut self, cluster: &[i128], budget: &mut Budget) -> Walked {
        loop {
            if let Some(fault) = self.descend(budget)? {
                return Ok(Some(fault));
            }
            if !advance(&mut self.eval.point_mut().cluster, cluster) {
                return Ok(None);
            }
        }
    }

    fn descend(&mut self, budget: &mut Budget) -> Walked {
        let cost = *self.cost.get_or_insert_with(|| point_cost(self.eval.spec(), self.subject));
        budget.spend(cost)?;
        let Some(each) = self.loops.get(self.eval.point().loops.len()) else { return Ok(self.innermost()) };
        if let Some(fault) = self.compute(&each.bounds()) {
            return Ok(Some(fault));
        }
        for value in self.eval.range(each).iter() {
            self.eval.point_mut().loops.push(value);
            if let Some(fault) = self.descend(budget)? {
                return Ok(Some(fault));
            }
            self.eval.point_mut().loops.pop();
        }
        Ok(None)
    }

    fn innermost(&mut self) -> Option<Fault> {
        if let Some(when) = self.when {
            if let Some(fault) = self.compute(&[when]) {
                return Some(fault);
            }
            (self.eval.value(when) != 0).then_some(())?;
        }
        let fault = self.each.and_then(|each| each(&mut self.eval, self.subject, &self.body));
        fault.or_else(|| (self.test)(&mut self.eval, self.subject)).map(|fault| self.locate(fault))
    }

    fn compute(&mut self, exprs: &[Expr]) -> Option<Fault> {
        let fault = self.each?(&mut self.eval, self.subject, &Evaluated { used: exprs.to_vec(), unused: vec![] })?;
        Some(self.locate(fault))
    }

    fn locate(&mut self, mut fault: Fault) -> Fault {
        let point = self.eval.point().clone();
        match self.subject {
            Subject::Grid | Subject::Note(_) => {}
            Subject::Operand(n) => {
                let dims = self.eval.spec().operands[n].dims.iter();
                fault.block = Some(dims.map(|dim| self.eval.value(dim.index)).collect());
                fault.points = vec![Point { step: point.step, ..Point::default() }];
            }
            Subject::Site(_) => fault.points = vec![point],
        }
        fault
    }
}
