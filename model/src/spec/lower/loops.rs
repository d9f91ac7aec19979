use super::expression::literal;
use super::{Lowering, Meaning, Scope};
use crate::spec::graph::{Arithmetic, Var};
use crate::spec::syntax::{Ast, Binding, Kind, Name};
use crate::spec::{Error, Loop, Result, Span, limits};

const EXPECTED: &str = "expected `range(stop)` or `range(start, stop[, step])`";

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
        let (function, args) = match &value.kind {
            Kind::Call { function, args, keywords } if keywords.is_empty() => (function.text.as_str(), &args[..]),
            _ => ("", &[][..]),
        };
        let lowered = match function {
            "range" => self.counted(name, args, span)?,
            "unknown" => self.unknown(name, args, span)?,
            _ => return Err(Error::at(span, EXPECTED)),
        };
        if self.builder.graph.uses(lowered.bounds()).loops >> depth != 0 {
            return Err(Error::at(span, format!("the range of `{}` uses itself or an inner loop", name.text))
                .help("list loops outermost first"));
        }
        Ok(lowered)
    }

    /// `unknown(start, stop, 'reason')`. Both the bounds and the reason are optional.
    fn unknown(&mut self, name: &Name, args: &[Ast], span: Span) -> Result<Loop> {
        let (bounds, reason) = match args {
            [bounds @ .., Ast { kind: Kind::Str(reason), .. }] => (bounds, reason.clone()),
            _ => (args, format!("the result depends on `{}`, whose value is not known", name.text)),
        };
        let (start, stop) = match bounds {
            // One past the greatest int32 is not an int32.
            [] => (self.constant(i32::MIN.into(), span)?, self.builder.constant(1 << 31, Arithmetic::Exact, span)?),
            [start, stop] => (self.integer(start)?, self.integer(stop)?),
            _ => return Err(Error::at(span, "expected `unknown()` or `unknown(start, stop)`")),
        };
        if let [Some(start), Some(stop)] = [start, stop].map(|end| self.builder.graph.constant(end))
            && start >= stop
        {
            return Err(Error::at(span, "no value lies in this range").help("as in `range`, `stop` is left out"));
        }
        Ok(Loop {
            name: name.text.clone(),
            start,
            stop,
            step: self.constant(1, span)?,
            descending: false,
            unknown: Some(reason),
        })
    }

    fn counted(&mut self, name: &Name, args: &[Ast], span: Span) -> Result<Loop> {
        let (start, stop, step) = match args {
            [stop] => (None, stop, None),
            [start, stop] => (Some(start), stop, None),
            [start, stop, step] => (Some(start), stop, Some(step)),
            _ => return Err(Error::at(span, EXPECTED)),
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
        let stop = self.integer(stop)?;
        Ok(Loop { name: name.text.clone(), start, stop, step, descending: backwards.is_some(), unknown: None })
    }
}
