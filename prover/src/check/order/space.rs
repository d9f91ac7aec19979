//! Every choice of the parameters and of the small tables that steer a kernel, if there are few.
//!
//! The other tables are left unfollowed, and assumptions about them are dropped. So each real instance agrees with
//! one of these on all that its run can know.

use std::sync::Arc;

use itertools::Itertools;

use crate::reference::{self, Budget, Eval, World};
use crate::spec::graph::TableId;
use crate::spec::{Instance, Program, Spec, Table};

const MOST_INSTANCES: usize = 1 << 13;
/// Before the assumptions are applied.
const MOST_CHOICES: i128 = 1 << 16;

pub struct Space {
    /// The smallest first. A table that is left out has no entries.
    pub instances: Vec<Instance>,
    pub tables: Vec<bool>,
    /// Nothing is left out.
    pub is_whole: bool,
}

impl Space {
    pub fn of(program: &Program, read: &[TableId], budget: &mut Budget) -> Option<Space> {
        let mut launch = program.launch.clone();
        // A run gives each device its own coordinates, and would give them all the same of anything else.
        program.devices.iter().for_each(|id| launch.params[id.0].max = launch.params[id.0].min);
        let differs = |name: &String| !program.devices.is_empty() && program.per_device.contains(name);
        launch.params.iter().all(|param| !differs(&param.name) || param.min == param.max).then_some(())?;
        let mut choices =
            launch.params.iter().fold(1i128, |count, param| count.saturating_mul(param.max - param.min + 1));
        (choices <= MOST_CHOICES).then_some(())?;

        let (needed, counts) = (launch.with_sources(read.iter().copied()), counts(&launch));
        let mut tables: Vec<bool> =
            launch.tables.iter().map(|table| table.values.is_some() && table.inexact.is_none()).collect();
        for TableId(n) in needed.iter().copied().sorted_by_key(|id| counts[id.0]) {
            let own = &launch.tables[n];
            if own.is_free()
                && own.inexact.is_none()
                && !differs(&own.name)
                && choices.saturating_mul(counts[n]) <= MOST_CHOICES
            {
                (tables[n], choices) = (true, choices * counts[n]);
            }
        }
        for &id in
            needed.iter().filter(|id| launch.tables[id.0].computed.is_some() && launch.tables[id.0].inexact.is_none())
        {
            tables[id.0] = launch.with_sources([id]).into_iter().all(|source| source == id || tables[source.0]);
        }
        let sizes = launch.grid.iter().chain(&launch.cluster).map(|axis| axis.size);
        launch.tables_in(sizes).all(|id| tables[id.0]).then_some(())?;

        let whole = &program.launch;
        launch.assumptions.retain(|assumption| whole.tables_of(&assumption.fact).all(|id| tables[id.0]));
        for (own, _) in launch.tables.iter_mut().zip(&tables).filter(|(_, is_kept)| !**is_kept) {
            *own =
                Table { shape: vec![], min: None, max: None, values: Some([0].into()), computed: None, ..own.clone() };
        }
        let mut instances = Vec::new();
        let listed = reference::each_instance(&launch, budget, |world, _| {
            let own = world
                .instance
                .tables
                .iter()
                .zip(&tables)
                .map(|(own, &is_kept)| if is_kept { own.clone() } else { Arc::default() });
            instances.push(Instance { params: world.instance.params.clone(), tables: own.collect() });
            Ok((instances.len() > MOST_INSTANCES).then_some(()))
        });
        // With no instance at all, the assumptions are at fault, and other checks say so.
        (listed == Ok(None) && !instances.is_empty()).then(|| Space {
            instances,
            is_whole: !tables.contains(&false),
            tables,
        })
    }
}

/// How many values each table can have, when the parameters are at their greatest.
fn counts(launch: &Spec) -> Vec<i128> {
    let bare = Instance { params: launch.params.iter().map(|param| param.max).collect(), tables: vec![] };
    let world = World::new(launch, &bare);
    let mut eval = Eval::new(&world);
    let counts = launch.tables.iter().zip(&world.table_shapes).map(|(table, shape)| {
        let entries = shape.iter().fold(1i128, |count, &size| count.saturating_mul(size.max(0)));
        let values = table
            .min
            .zip(table.max)
            .map_or(i128::MAX, |(min, max)| eval.value(max).saturating_sub(eval.value(min)).saturating_add(1));
        values.max(1).saturating_pow(entries.min(128) as u32)
    });
    counts.collect()
}
