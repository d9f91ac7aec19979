use super::Reader;
use super::fields::{Fields, axes, choice, identifier};
use crate::spec::document::Value;
use crate::spec::graph::{Arithmetic, Var};
use crate::spec::lower::{Meaning, Scope};
use crate::spec::{Axis, Error, Launch, Result, Target, limits};

pub const SEMANTICS: &[(&str, bool)] = &[
    ("parallel", true),
    ("arbitrary", false),
    ("sequential", false),
    ("core_parallel", true),
    ("subcore_parallel", true),
];

impl Reader<'_> {
    pub(super) fn grid_and_cluster(&mut self, fields: &Fields, scope: &Scope) -> Result<()> {
        let parallel = self.target != Target::Tpu;
        for value in fields.get("grid").map_or(Ok(&[][..]), axes)? {
            let size = self.integer(value, scope, Arithmetic::Exact)?;
            if self.builder.graph.constant(size).is_some() {
                self.builder.require(size, 0, "a grid size")?;
            }
            self.grid.push(Axis { name: None, size, parallel, span: value.span });
        }
        for (axis, value) in one_each(fields, "dimension_semantics", &mut self.grid, "grid")? {
            axis.parallel |= choice(value, "dimension semantics", SEMANTICS)?;
            axis.span = value.span;
        }
        let mut most_blocks = 1i128;
        for value in fields.get("cluster").map_or(Ok(&[][..]), axes)? {
            let size = self.size(value, scope, 1, "a cluster size")?;
            most_blocks = most_blocks.saturating_mul(self.builder.outer_bounds(size).1);
            if most_blocks > 1 << limits::CLUSTER_BITS {
                let message = format!("the cluster can exceed the limit of 2**{} blocks", limits::CLUSTER_BITS);
                return Err(Error::at(value.span, message));
            }
            self.cluster.push(Axis { name: None, size, parallel: true, span: value.span });
        }

        let mut taken = scope.inner();
        for (key, axes, of) in [("grid_names", &mut self.grid, "grid"), ("cluster_names", &mut self.cluster, "cluster")]
        {
            for (axis, value) in one_each(fields, key, axes, of)? {
                let name = value.text()?;
                identifier(name, value.span)?;
                if taken.get(name).is_some() && name != "_" {
                    return Err(Error::at(value.span, format!("duplicate name `{name}`")));
                }
                taken.bind(name, Meaning::Fixed(0));
                axis.name = Some(name.to_owned());
            }
        }
        Ok(())
    }

    pub(super) fn vmapped(&mut self, fields: &Fields, scope: &Scope) -> Result<usize> {
        let Some(value) = fields.get("vmapped") else { return Ok(0) };
        let count = usize::try_from(self.constant(value, scope)?).ok().filter(|&count| count <= self.grid.len());
        count.ok_or_else(|| Error::at(value.span, format!("expected a count of axes, from 0 to {}", self.grid.len())))
    }

    pub(super) fn launch(&mut self, fields: &Fields, scope: &Scope) -> Result<Launch> {
        let mut amount =
            |key, least, what| fields.get(key).map(|value| self.size(value, scope, least, what)).transpose();
        Ok(Launch {
            num_threads: amount("num_threads", 1, "`num_threads`")?,
            smem_bytes: amount("smem_bytes", 0, "`smem_bytes`")?,
            tmem_columns: amount("tmem_columns", 0, "`tmem_columns`")?,
        })
    }

    /// Brings `grid_names` and `cluster_names` into scope.
    pub(super) fn bind_axes(&self, scope: &mut Scope) {
        let grid = self.grid.iter().zip((0..).map(Var::Axis));
        for (axis, var) in grid.chain(self.cluster.iter().zip((0..).map(Var::Cluster))) {
            if let Some(name) = &axis.name {
                scope.bind(name, Meaning::Var(var));
            }
        }
    }
}

/// Pairs each axis with its entry under `key`, if the key is there.
fn one_each<'a, 'v>(
    fields: &Fields<'v>,
    key: &str,
    axes: &'a mut [Axis],
    of: &str,
) -> Result<Vec<(&'a mut Axis, &'v Value)>> {
    let Some(value) = fields.get(key) else { return Ok(vec![]) };
    let items = value.list()?;
    if items.len() != axes.len() {
        return Err(Error::at(
            value.span,
            format!("`{key}` has {} entries, but the {of} has rank {}", items.len(), axes.len()),
        ));
    }
    Ok(axes.iter_mut().zip(items).collect())
}
