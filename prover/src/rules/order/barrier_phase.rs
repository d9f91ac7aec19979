use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::BarrierPhase,
    finds: "A Mosaic GPU barrier that can complete twice before a thread that waits on it has seen the first of them.",
    why: "A thread keeps one bit for each barrier. After two completions it sees none, and hangs or goes on too early.",
    help: "set `num_arrivals` to the arrivals of one phase, and hold the producer back until the phase is consumed",
    bad: r#"
format = 2
target = "mosaic_gpu"
body = '''
copy(x[0], rows[0], arrive=full)
copy(x[1], rows[1], arrive=full)
wait_phase(full)
both = rows[...]
'''
refs = [
    { name = "x", shape = [2, 128], space = "global", contents = "given" },
    { name = "rows", shape = [2, 128] },
    { name = "full", shape = [1], kind = "barrier", arrivals = 1 },
]
"#,
    good: r#"
format = 2
target = "mosaic_gpu"
body = '''
copy(x[0], rows[0], arrive=full)
copy(x[1], rows[1], arrive=full)
wait_phase(full)
both = rows[...]
'''
refs = [
    { name = "x", shape = [2, 128], space = "global", contents = "given" },
    { name = "rows", shape = [2, 128] },
    { name = "full", shape = [1], kind = "barrier", arrivals = 2 },
]
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
