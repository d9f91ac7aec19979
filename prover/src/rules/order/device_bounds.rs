use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::DeviceBounds,
    finds: "A remote copy or signal to a coordinate outside its axis of the mesh, or to a core that does not exist.",
    why: "JAX adds up the coordinates with no check, so it goes to the wrong device or to none.",
    help: "wrap the neighbour with `%`: `lax.rem(me - 1, n)` is -1 on device 0",
    bad: r#"
format = 2
params = { me = { min = 0, max = 3 } }
devices = ["me"]
body = '''
signal(ready, 1, device=[me + 1])
wait(ready, 1)
'''
refs = [{ name = "ready", shape = [], kind = "semaphore" }]
"#,
    good: r#"
format = 2
params = { me = { min = 0, max = 3 } }
devices = ["me"]
body = '''
signal(ready, 1, device=[(me + 1) % 4])
wait(ready, 1)
'''
refs = [{ name = "ready", shape = [], kind = "semaphore" }]
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
