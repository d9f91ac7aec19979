//! The part of a large grid or array that a picture shows.

use std::collections::BTreeSet;

use gridproof::reference::{advance, tuple};

/// Positions laid flat: the last axis runs across, and the others down. `None` stands for those left out.
pub struct Window {
    pub rows: Vec<Option<Vec<i128>>>,
    pub columns: Vec<Option<Vec<i128>>>,
}

impl Window {
    /// Shows `focus`, the earlier ones if not all fit, and then what is near. A focus may lie outside `sizes`.
    pub fn around(sizes: &[i128], focus: &[Vec<i128>], rows: usize, columns: usize) -> Self {
        let split = sizes.len().saturating_sub(1);
        Window {
            rows: line(&sizes[..split], focus.iter().map(|at| &at[..split]), rows),
            columns: line(&sizes[split..], focus.iter().map(|at| &at[split..]), columns),
        }
    }

    /// Each position shown, in order, with its row and column.
    pub fn cells(&self) -> impl Iterator<Item = (Vec<i128>, usize, usize)> {
        let pairs = itertools::iproduct!(self.rows.iter().enumerate(), self.columns.iter().enumerate());
        pairs.filter_map(|((y, row), (x, column))| Some(([&row.as_ref()?[..], column.as_ref()?].concat(), y, x)))
    }

    /// `(1, 0, *)`. A single axis has one row, with no name.
    pub fn row_name(row: &[impl ToString]) -> String {
        if row.is_empty() { String::new() } else { tuple(row.iter().map(ToString::to_string).chain(["*".into()])) }
    }
}

fn line<'a>(sizes: &[i128], focus: impl Iterator<Item = &'a [i128]>, most: usize) -> Vec<Option<Vec<i128>>> {
    let (first, last): (Vec<i128>, Vec<i128>) = sizes.iter().map(|size| (0, size - 1)).unzip();
    let inside = |at: &Vec<i128>| at.iter().zip(sizes).all(|(at, &size)| (0..size).contains(at));
    let next = |at: &Vec<i128>| Some(at.clone()).and_then(|mut at| advance(&mut at, sizes).then_some(at));
    let mirror = |at: &Vec<i128>| at.iter().zip(&last).map(|(at, last)| last - at).collect::<Vec<_>>();
    let mut waiting: std::collections::VecDeque<Vec<i128>> = focus.map(<[_]>::to_vec).collect();
    waiting.extend(Some(first.clone()).filter(|first| waiting.is_empty() && inside(first)));
    let mut shown = BTreeSet::new();
    while let Some(at) = waiting.pop_front().filter(|_| shown.len() < most) {
        if !shown.insert(at.clone()) {
        } else if inside(&at) {
            waiting.extend(next(&mirror(&at)).map(|before| mirror(&before)).into_iter().chain(next(&at)));
        } else {
            waiting.extend(Some(at.iter().zip(&last).map(|(&at, &last)| at.min(last).max(0)).collect()).filter(inside));
        }
    }
    let mut line = Vec::new();
    let mut previous: Option<&Vec<i128>> = None;
    for at in &shown {
        let skips = match previous {
            None => *at > first,
            Some(before) if inside(before) && inside(at) => next(before).as_ref() != Some(at),
            Some(before) => before.iter().zip(at).map(|(a, b)| (a - b).abs()).sum::<i128>() > 1,
        };
        line.extend(skips.then_some(None).into_iter().chain([Some(at.clone())]));
        previous = Some(at);
    }
    line.extend(previous.is_some_and(|at| *at < last).then_some(None));
    line
}
