//! Specs whose tables are computed from others, and whose maps have the long sums and chains of grouped kernels.
//!
//! The array is fitted to the block indices that really occur, or is one short of them. So a proof needs the exact
//! range, and a lemma that is wrong by one gives a wrong verdict.

use gridproof::reference::blocks::Layout;
use gridproof::reference::{self, Budget};
use gridproof::rules::Rule;
use gridproof::spec::{RuleId, Subject, to_toml};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Case, Dice};

pub const RULES: [RuleId; 4] = [RuleId::BlockBounds, RuleId::Revisit, RuleId::Injective, RuleId::Coverage];
const FITTING: u64 = 1 << 18;

#[derive(Clone)]
struct Row {
    name: String,
    length: i128,
}

struct Chain<'d, 'b> {
    dice: &'d mut Dice<'b>,
    tables: Vec<Value>,
    rows: Vec<Row>,
    assume: Vec<String>,
}

/// `None` if nothing meets the assumptions that were drawn.
pub fn case(dice: &mut Dice, rule: &'static Rule) -> Option<Case> {
    let mut chain = Chain { dice, tables: vec![], rows: vec![], assume: vec![] };
    chain.given();
    for _ in 0..chain.dice.int(0..=3) {
        chain.computed();
    }
    let (index, steps) = chain.index();
    let case = |shift: i128, blocks: i128| {
        let map = format!("lambda i: {index} + {shift}");
        let operand = json!({ "name": "o", "shape": [blocks], "block_shape": ["None"], "index_map": map });
        let keys = json!({ "grid": [steps], "assume": chain.assume, "tables": chain.tables, "outputs": [operand] });
        Case {
            text: to_toml(keys.as_object().expect("an object")),
            focus: Some(rule),
            planted: None,
            bit_vectors: false,
        }
    };
    let (low, high) = extremes(&case(0, 1))?;
    let [below, above] = chain.dice.pick(&[[0, 0], [0, 0], [1, 0], [0, 1]]);
    Some(case(-low - below, (high - low + 1 - below - above).max(1)))
        .filter(|_| high - low < 1 << 30 && low > -(1 << 30))
}

fn extremes(case: &Case) -> Option<(i128, i128)> {
    let (spec, mut seen) = (case.spec().ok()?, Vec::new());
    let budget = &mut Budget { left: FITTING, cancel: &Default::default() };
    let _ = reference::each_instance(&spec, budget, |world, _| {
        let layout = Layout::new(world, Subject::Operand(0));
        seen.extend((0..world.steps().min(32)).map(|step| i128::from(layout.window_at(&[step])[0])));
        Ok(None::<()>)
    });
    seen.into_iter().minmax().into_option()
}

impl Chain<'_, '_> {
    fn add(&mut self, length: i128, mut keys: Value) -> Row {
        let name = format!("t{}", self.rows.len());
        (keys["name"], keys["shape"]) = (name.clone().into(), json!([length]));
        self.tables.push(keys);
        self.rows.push(Row { name, length });
        self.newest()
    }

    fn made(&mut self, length: i128, how: String) -> Row {
        self.add(length, json!({ "computed": how }))
    }

    fn newest(&self) -> Row {
        self.rows.last().expect("one table is given").clone()
    }

    fn any(&mut self) -> Row {
        if self.dice.one_in(3) { self.dice.pick(&self.rows) } else { self.newest() }
    }

    fn given(&mut self) {
        let (length, width) = self.dice.pick(&[(3, 3), (4, 2), (2, 6), (5, 1), (3, 4), (1, 5), (9, 1)]);
        let min = self.dice.pick(&[0, 0, 0, 0, 1, -1, 1 << 30]);
        let name = self.add(length, json!({ "min": min, "max": min + width })).name;
        let (sign, total) =
            (self.dice.pick(&["==", "<=", "==", ">="]), min * length + self.dice.int(1..=width * length - 1));
        self.assume.extend(match self.dice.below(8) {
            0..=3 => Some(format!("sum({name}) {sign} {total}")),
            4 => Some(format!(
                "sum({name}[{}:{}]) {sign} {}",
                self.dice.int(0..=1),
                self.dice.pick(&["", "-1", "2"]),
                total / 2
            )),
            5 => Some(format!("{}({name})", self.dice.pick(&["is_sorted", "is_distinct"]))),
            _ => None,
        });
    }

    /// A value at position `k`, made from `row`.
    fn entry(&mut self, row: &Row) -> String {
        let (t, other, by) = (&row.name, self.dice.pick(&self.rows).name, self.dice.int(2..=3));
        let before = format!("where(k == 0, 0, {t}[max(k - 1, 0)])");
        match self.dice.below(14) {
            0..=2 => format!("{t}[k]"),
            3 => before,
            4 => format!("cdiv({t}[k], {by})"),
            5 => format!("{t}[k] // {by} * {by}"),
            // The tiles that a group touches, if `row` has the ends of the groups.
            6 => format!("cdiv({t}[k], {by}) - {before} // {by}"),
            7 => format!("where({other}[k] == 0, 0, cdiv({t}[k], {by}) - {before} // {by})"),
            8 => format!("{t}[k] - {other}[k]"),
            9 => format!("{t}[{other}[k] {}]", self.dice.pick(&["", "- 1", "+ 1"])),
            10 => format!("int32({t}[k] {} {})", self.dice.pick(&[">", "==", "%"]), by - 1),
            11 => format!("{}({t}[k], {})", self.dice.pick(&["min", "max"]), self.dice.pick(&["k", "1", "2"])),
            12 => format!("{t}[{} - k]", row.length - 1),
            _ => format!("{t}[k] {} k", self.dice.pick(&["+", "-", "*"])),
        }
    }

    fn computed(&mut self) {
        let (row, length) = (self.any(), self.dice.int(2..=7));
        let (keys, entry) = (&row.name, self.entry(&row));
        let limits = |chain: &mut Self| match chain.dice.below(4) {
            0 => chain.any(),
            scale => chain.made(length, format!("lambda k: {}", ["k", "2 * k", "k - 1"][scale - 1])),
        };
        match self.dice.below(12) {
            0..=3 => self.made(row.length, format!("cumsum(lambda k: {entry})")),
            4 | 5 => self.made(row.length, format!("lambda k: {entry}")),
            6 => self.made(row.length, format!("argsort({keys})")),
            7 => self.made(length, format!("writer({keys})")),
            kind => {
                let (limits, alike) = (limits(self), self.rows.iter().filter(|it| it.length == row.length));
                let amounts = self.dice.pick(&alike.collect_vec()).name.clone();
                let how = match kind {
                    8 | 9 => format!("bisect({keys}, {})", limits.name),
                    10 => format!("tally({keys}, {})", limits.name),
                    _ => format!("tally({keys}, {}, {amounts})", limits.name),
                };
                self.made(limits.length, how)
            }
        };
    }

    /// A block index at step `i`, and the size of the grid.
    fn index(&mut self) -> (String, Value) {
        let (Row { name, length }, other) = (self.newest(), self.dice.pick(&self.rows));
        let (entries, last) =
            ((0..length).map(|k| format!("{name}[{k}]")), format!("{}[{}]", other.name, other.length - 1));
        let mut steps = json!(length);
        let index = match self.dice.below(12) {
            0..=2 => format!("{name}[i]"),
            3 => {
                steps = format!("max(0, min({last}, {length}))").into();
                format!("{name}[i]")
            }
            4 => format!("{name}[i] - {}[min(i, {})]", other.name, other.length - 1),
            5 => format!("{name}[i] - {}", self.dice.pick(&["i".into(), format!("{name}[max(i - 1, 0)]"), last])),
            6 => format!("{}[clip({name}[i], 0, {})] - i", other.name, other.length - 1),
            7 => format!("{name}[i] // {}", self.dice.int(2..=3)),
            8 => format!("({} + i) // 2", entries.format(" + ")),
            9 => entries.map(|entry| format!("int32(i >= {entry})")).join(" + "),
            // An unrolled search for the group that a step is in.
            _ => {
                let start = |k: i128| (0..k).map(|k| format!("{name}[{k}]")).chain(["0".into()]).join(" + ");
                let found = |k: i128| if length % 2 == 0 { k.to_string() } else { format!("i - ({})", start(k)) };
                (0..length)
                    .rev()
                    .fold("0".to_owned(), |rest, k| format!("where(i < {}, {}, {rest})", start(k + 1), found(k)))
            }
        };
        (format!("({index})"), steps)
    }
}
