//! Makes a finished spec depend on values that it does not know exactly: inexact tables and `unknown` loops.

use gridproof::spec::syntax::{Ast, Kind};
use serde_json::{Value, json};

use crate::Dice;
use crate::document::{self, Keys, each_node, parse};

const REASON: &str = "not followed";
const COMPARISONS: &[&str] = &["<", "<=", "!=", ">=", "==", ">"];

/// The result may not be a valid spec, as when an inexact value lands where JAX wants a static one.
pub fn make_inexact(mut keys: Keys, dice: &mut Dice) -> Keys {
    let mut editor = Editor { dice, values: vec![] };
    editor.mark_tables(&mut keys);
    let has_sites = ["accesses", "copies", "barriers"].iter().any(|key| keys.contains_key(*key));
    if !has_sites || editor.dice.one_in(2) {
        editor.add_table(&mut keys);
        editor.grid(&mut keys);
    }
    let rank = list(&mut keys, "grid").len();
    let axes: Vec<String> =
        list(&mut keys, "grid_names").iter().filter_map(|name| Some(name.as_str()?.into())).collect();
    for key in ["inputs", "outputs"] {
        list(&mut keys, key).iter_mut().for_each(|operand| editor.operand(operand, rank));
    }
    for key in ["accesses", "copies", "barriers"] {
        list(&mut keys, key).iter_mut().for_each(|site| editor.site(site, &axes));
    }
    keys.retain(|_, value| *value != json!([]));
    keys
}

fn list<'k>(keys: &'k mut Keys, key: &str) -> &'k mut Vec<Value> {
    keys.entry(key).or_insert(json!([])).as_array_mut().expect("a list")
}

/// An integer or an expression, as text.
fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

struct Editor<'d, 'b> {
    dice: &'d mut Dice<'b>,
    /// Small values that are inexact, or tied to something inexact.
    values: Vec<String>,
}

impl Editor<'_, '_> {
    fn mark_tables(&mut self, keys: &mut Keys) {
        for table in list(keys, "tables") {
            if self.dice.one_in(2) {
                table["inexact"] = REASON.into();
            }
        }
    }

    /// The inexact table `w`, and often an exact value that it limits.
    fn add_table(&mut self, keys: &mut Keys) {
        let (min, width) = (self.dice.int(-1..=1) as i64, self.dice.int(1..=2) as i64);
        let mut table = json!({"name": "w", "shape": [self.dice.pick(&[1, 1, 2])], "min": min, "max": min + width, "inexact": REASON});
        let mut exact: Vec<String> =
            keys.get("params").and_then(Value::as_object).into_iter().flat_map(Keys::keys).cloned().collect();
        let mut facts = Vec::new();
        self.values.push("w[0]".into());
        if self.dice.one_in(2) {
            keys.entry("params").or_insert(json!({}))["Q"] = json!({"min": 1, "max": 3});
            exact.push("Q".into());
            self.values.push("(Q - 1)".into());
            match self.dice.below(6) {
                0 => table["max"] = "Q - 1".into(),
                1 => table["min"] = "Q - 2".into(),
                2 => table["shape"] = json!(["Q"]),
                3 => facts.push(format!("all(w[a] {} 0 for a in range(min(Q - 1, 1)))", self.dice.pick(COMPARISONS))),
                _ => {}
            }
        }
        if self.dice.one_in(3) {
            let ranged = exact.last().is_some_and(|name| name == "Q");
            let [shape, max] =
                [1, 2].map(|fixed| if ranged && self.dice.one_in(3) { json!("Q") } else { json!(fixed) });
            list(keys, "tables").push(json!({"name": "e", "shape": [shape], "min": 0, "max": max}));
            facts.extend(self.dice.one_in(3).then(|| self.dice.pick(&["is_distinct(e)", "e <= w[0]"]).to_owned()));
            exact.push("e[0]".into());
            self.values.push("e[0]".into());
        }
        for _ in 0..self.dice.pick(&[0, 1, 1, 2]) {
            let (op, c) = (self.dice.pick(COMPARISONS), self.dice.int(0..=2));
            facts.push(match self.dice.below(6) {
                0..=2 if !exact.is_empty() => format!("{} {op} w[0] + {c}", self.dice.pick(&exact)),
                3 if exact.len() > 1 => format!("{} {op} {}", exact[0], exact[exact.len() - 1]),
                4 => self.dice.pick(&["is_sorted(w)", "is_distinct(w)"]).to_owned(),
                _ => format!("w {op} {c}"),
            });
        }
        list(keys, "tables").push(table);
        list(keys, "assume").extend(facts.into_iter().map(Value::from));
    }

    fn grid(&mut self, keys: &mut Keys) {
        for size in list(keys, "grid") {
            if self.dice.one_in(5) {
                *size = self.blend(&written(size), &self.values.clone()).into();
            }
        }
    }

    fn operand(&mut self, operand: &mut Value, rank: usize) {
        let Some(mut map) = operand["index_map"].as_str().and_then(parse) else { return };
        let Kind::Lambda { params, body, .. } = &mut map.kind else { return };
        // A map takes all of the tables or none, and there may be more of them now.
        params.truncate(rank);
        if !self.dice.one_in(3) {
            self.blend_into(body, &self.values.clone());
        }
        operand["index_map"] = map.to_string().into();
    }

    fn site(&mut self, site: &mut Value, axes: &[String]) {
        let site = site.as_object_mut().expect("an object");
        let (mut inexact, mut loops) = (self.values.clone(), std::mem::take(list(site, "loops")));
        let mut at = 0;
        for name in ["y", "z"].into_iter().take(self.dice.pick(&[0, 1, 1, 2])) {
            at += self.dice.below(loops.len() - at + 1);
            let outer = loops[..at].iter().filter_map(|header| Some(header.as_str()?.split_once(' ')?.0.to_owned()));
            let scope: Vec<String> = outer.chain(axes.iter().chain(&self.values).cloned()).collect();
            loops.insert(at, format!("{name} in {}", self.unknown(&scope)).into());
            inexact.push(name.into());
            at += 1;
        }
        if inexact.is_empty() {
            site.insert("loops".into(), loops.into());
            return;
        }
        if self.dice.one_in(4) {
            let (bound, c) = (self.dice.pick(&inexact), self.dice.int(0..=2));
            let range = self.dice.pick(&[format!("{bound} % 3 + {c}"), format!("{bound} % 3, {c} + 1")]);
            loops.push(format!("r in range({range})").into());
            inexact.push("r".into());
        }
        site.insert("loops".into(), loops.into());
        if self.dice.one_in(3) {
            let guard =
                format!("{} {} {}", self.dice.pick(&inexact), self.dice.pick(COMPARISONS), self.dice.int(-1..=2));
            let when =
                site.get("when").map(|when| format!("({guard}) {} {}", self.dice.pick(&["and", "or"]), written(when)));
            site.insert("when".into(), when.unwrap_or(guard).into());
        }
        if let Some(index) = site.get("index").filter(|_| !self.dice.one_in(3)) {
            let mut index = Keys::from_iter([("index".into(), index.clone())]);
            document::rewrite(&mut index, &mut |indexer| self.blend_into(indexer, &inexact));
            site.extend(index);
        }
    }

    /// A short range, which may be empty or follow something in `scope`. Now and then it is all of int32.
    fn unknown(&mut self, scope: &[String]) -> String {
        let (start, length) = (self.dice.int(-1..=1), self.dice.int(1..=3));
        match self.dice.below(12) {
            0 => "unknown()".into(),
            1..=2 if !scope.is_empty() => format!("unknown({start}, {} % 3 + {length} - 1)", self.dice.pick(scope)),
            3..=4 if !scope.is_empty() => format!("unknown({} % 3, {length})", self.dice.pick(scope)),
            5 if !scope.is_empty() => format!("unknown({0} % 4, {0} % 4 + {length})", self.dice.pick(scope)),
            _ => format!("unknown({start}, {}, '{REASON}')", start + length),
        }
    }

    /// Blends one of `values` into a name or a number somewhere in `ast`.
    fn blend_into(&mut self, ast: &mut Ast, values: &[String]) {
        let is_leaf = |node: &Ast| {
            matches!(&node.kind, Kind::Int(_)) || matches!(&node.kind, Kind::Name(name) if name.len() == 1)
        };
        let mut count = 0;
        each_node(ast, &mut |node| count += usize::from(is_leaf(node)));
        let mut countdown = self.dice.below(count) as i64;
        each_node(ast, &mut |node| {
            if is_leaf(node) {
                if countdown == 0 && !values.is_empty() {
                    *node = parse(&self.blend(&node.to_string(), values)).expect("this parses");
                }
                countdown -= 1;
            }
        });
    }

    /// An expression that equals `plain` for some of an inexact value's range, or for all of it.
    fn blend(&mut self, plain: &str, values: &[String]) -> String {
        let (value, c) = (self.dice.pick(values), self.dice.int(0..=2));
        match self.dice.below(6) {
            0 | 1 => format!("({plain} + {value})"),
            2 => format!("({plain} - {value})"),
            3 => format!("({plain} * {value})"),
            4 => format!("min({plain}, {value} + {c})"),
            _ => format!("where({value} == {c}, 0, {plain})"),
        }
    }
}
