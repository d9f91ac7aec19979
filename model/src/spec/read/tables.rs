use std::sync::Arc;

use super::Reader;
use super::fields::{Fields, identifier};
use crate::spec::document::{Kind, Value};
use crate::spec::graph::{Arithmetic, TableId};
use crate::spec::lower::{Meaning, Scope};
use crate::spec::{Error, Result, Table, limits};

const KEYS: &[&str] = &["name", "shape", "min", "max", "values", "inexact", "computed"];

impl Reader<'_> {
    pub(super) fn tables(&mut self, list: &[Value], scope: &mut Scope) -> Result<()> {
        for value in list {
            let table = self.table(&Fields::new(value, KEYS)?, scope)?;
            scope.declare(
                &table.name,
                table.span,
                Meaning::Table { id: TableId(self.tables.len()), rank: table.shape.len() },
            )?;
            self.tables.push(table);
        }
        Ok(())
    }

    fn table(&mut self, fields: &Fields, scope: &Scope) -> Result<Table> {
        let name = fields.require("name")?;
        identifier(name.text()?, name.span)?;
        let [min, max] = ["min", "max"].map(|key| {
            fields.get(key).map(|end| self.size(end, scope, -(1 << limits::EXACT_BITS), "a table's bound")).transpose()
        });
        let shape = match (fields.get("shape"), fields.get("values")) {
            (None, Some(values)) => {
                let sizes = nesting(values).into_iter();
                sizes.map(|n| self.builder.constant(n, Arithmetic::Exact, values.span)).collect::<Result<_>>()?
            }
            _ => self.shape(fields.require("shape")?, scope)?,
        };
        let inexact = fields.get("inexact").map(|reason| reason.text().map(str::to_owned)).transpose()?;
        let mut table = Table {
            name: name.text()?.to_owned(),
            shape,
            min: min?,
            max: max?,
            values: None,
            inexact,
            computed: None,
            span: name.span,
        };
        if fields.get("computed").is_some() {
            if let Some(other) = ["min", "max", "values", "inexact"].into_iter().find_map(|key| fields.get(key)) {
                return Err(Error::at(other.span, "a computed table takes only `name` and `shape`"));
            }
            table.computed = Some(self.computation(fields.one_or_more("computed"), &table, scope)?);
        }
        table.values = fields.get("values").map(|values| self.known_values(values, &table, scope)).transpose()?;
        Ok(table)
    }

    /// Values nested as the shape is, or flat in row-major order.
    fn known_values(&mut self, values: &Value, table: &Table, scope: &Scope) -> Result<Arc<[i32]>> {
        if values.entries().is_ok() && !self.source.attached.is_empty() {
            let position = self.constant(Fields::new(values, &["attached"])?.require("attached")?, scope)?;
            return Ok(self.source.attached[position as usize].clone());
        }
        let graph = &self.builder.graph;
        let shape: Option<Vec<i128>> = table.shape.iter().map(|&size| graph.constant(size)).collect();
        let shape = shape.ok_or_else(|| Error::at(values.span, "a table with `values` needs a constant shape"))?;
        let [min, max] = [table.min, table.max].map(|end| end.and_then(|end| graph.constant(end)));
        let flat = [shape.iter().fold(1i128, |count, &size| count.saturating_mul(size))];
        let mut leaves = Vec::new();
        flatten(values, if nesting(values).len() == 1 { &flat } else { &shape }, &mut leaves)?;
        let entries = leaves.into_iter().map(|leaf| {
            let n = match leaf.kind {
                Kind::Int(n) => n,
                _ => self.constant(leaf, scope)?,
            };
            if min.is_some_and(|min| n < min) || max.is_some_and(|max| n > max) {
                return Err(Error::at(leaf.span, format!("{n} is outside the `min` and `max` of `{}`", table.name)));
            }
            i32::try_from(n).map_err(|_| Error::at(leaf.span, format!("{n} does not fit int32")))
        });
        entries.collect()
    }
}

/// The lengths of a list, of its first item, and so on down.
fn nesting(value: &Value) -> Vec<i128> {
    let lists = std::iter::successors(value.list().ok(), |items| items.first()?.list().ok());
    lists.map(|items| items.len() as i128).collect()
}

fn flatten<'a>(value: &'a Value, shape: &[i128], leaves: &mut Vec<&'a Value>) -> Result<()> {
    let Some((&size, inner)) = shape.split_first() else {
        leaves.push(value);
        return Ok(());
    };
    let items = value.list()?;
    if items.len() as i128 != size {
        return Err(Error::at(
            value.span,
            format!("the shape calls for {size} values here, but there are {}", items.len()),
        ));
    }
    items.iter().try_for_each(|item| flatten(item, inner, leaves))
}
