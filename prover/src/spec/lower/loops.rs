use super::expression::literal;
use super::{Lowering, Meaning, Scope, pallas_name};
use crate::spec::graph::Var;
use crate::spec::syntax::{Binding, Kind};
use crate::spec::{Error, Loop, Result, limits};

impl Scope<'_> {
    pub fn declare_loops(&mut self, headers: &[Binding]) -> Result<()> {
        for (depth, Binding { name, .. }) in headers.iter().enumerate() {
            if depth == limits::LOOPS {
                return Err(Error::at(name.span, format!("more than the limit of {} nested loops", limits::LOOPS)));
            }
            self.declare(&name.text, name.span, Meaning::Var(Var::Loop(depth)))?;
        }
        Ok(())
    }
}

impl Lowering<'_> {
    /// The loops' variables must be in scope already.
    pub fn loops(&mut self, headers: &[Binding]) -> Result<Vec<Loop>> {
        headers.iter().enumerate().map(|(depth, header)| self.one_loop(header, depth)).collect()
    }

    fn one_loop(&mut self, Binding { name, value }: &Binding, depth: usize) -> Result<Loop> {
        let span = value.span;
        let args = match &value.kind {
            Kind::Call { function, args, keywords }
                if pallas_name(&function.text) == "range" && keywords.is_empty() =>
            {
                &args[..]
            }
            _ => &[],
        };
        let (start, stop, step) = match args {
            [stop] => (None, stop, None),
            [start, stop] => (Some(start), stop, None),
            [start, stop, step] => (Some(start), stop, Some(step)),
            _ => return Err(Error::at(span, "expected `range(stop)` or `range(start, stop[, step])`")),
        };
        let start = match start {
            Some(start) => self.integer(start)?,
            None => self.constant(0, span)?,
        };
        let backwards = step.and_then(literal).filter(|&n| n < 0);
        let step = match (step, backwards) {
            (Some(step), Some(n)) => self.constant(-n, step.span)?,
            (Some(step), None) => self.integer(step)?,
            (None, _) => self.constant(1, span)?,
        };
        let step = self.builder.require(step, 1, "the size of a loop's step")?;
        let lowered =
            Loop { name: name.text.clone(), start, stop: self.integer(stop)?, step, descending: backwards.is_some() };
        if self.builder.graph.uses(lowered.bounds()).loops >> depth != 0 {
            return Err(Error::at(span, format!("the range of `{}` uses itself or an inner loop", name.text))
                .help("list loops outermost first"));
        }
        Ok(lowered)
    }
}
