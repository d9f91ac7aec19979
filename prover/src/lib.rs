//! Proves or refutes Pallas kernel specs over the whole grid.
//!
//! Data flows one way: text, [`spec`], [`rules`], obligations in [`prove`], verdicts confirmed by the
//! [`mod@reference`] engine in [`check`], then [`advice`]. `docs/architecture.md` has the tour.
//!
//! This crate is the inside of the `gridproof` command and Python package. Their interfaces are stable;
//! its Rust items are not.

pub mod advice;
pub mod check;
pub mod flow;
mod logic;
mod meter;
pub mod prove;
pub mod rules;

use gridproof_model::deep;
pub use gridproof_model::{Cancel, spec};
pub use gridproof_reference as reference;
pub use meter::Meter;
pub fn show(s: &prove::Symbolic, x: logic::Term) -> String { use logic::Node::*; let f = |x: &logic::Term| show(s, *x); match s.terms.node(x) { Var(_) => format!("v{}", x.index()), Read(t, i, _) => format!("{}[{}]", s.spec.tables[t.0].name, i.iter().map(f).collect::<Vec<_>>().join(",")), Sum(c, p) => format!("({c}{})", p.iter().map(|(x, k)| format!("{k:+}*{}", f(x))).collect::<String>()), n => { let mut o = vec![]; n.each_operand(|x| o.push(f(&x))); format!("{}({})", format!("{n:?}").split('(').next().unwrap(), o.join(",")) } } } //TRACE
