//! From syntax trees to the expression graph: names are resolved and types checked here.

mod assumption;
mod builder;
mod expression;
mod function;
mod index;
mod loops;
mod scope;
mod sum;

pub use builder::Builder;
pub use expression::Lowering;
pub use function::{arguments, pallas_name};
pub use scope::{Meaning, Scope};
