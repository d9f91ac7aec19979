//! Declares the tables that hold running sums.

use serde_json::json;

use super::Context;
use super::declarations::Section;
use crate::flow::terms::{Term, Var};
use crate::spec::graph::TableId;

impl Context<'_> {
    /// A table whose entry `k` is the sum of `amount` as `index` goes from 0 to `k`.
    pub fn running_sum(&mut self, index: Var, amount: Term, length: i32) -> TableId {
        let (table, name) = self.names.new_table("running_sum");
        let (show, names) = self.printer(&[amount], [index].into_iter());
        let lambda = format!("cumsum(lambda {}: {})", names[&index], show.text(amount));
        let computed = [vec![lambda], show.lets].concat();
        self.declarations.add(Section::Tables, &name, json!({ "name": name, "shape": [length], "computed": computed }));
        self.sums.push(amount);
        table
    }
}
