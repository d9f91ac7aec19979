use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::BufferRace,
    finds: "Two accesses to one byte that nothing puts in order, of which one writes. A copy or a product uses its \
        memory from its start until a wait that cannot return without it. Copies end in any order, so a wait for part \
        of the bytes on a semaphore says nothing of any one of them.",
    why: "The result depends on timing. It is usually right, so tests pass.",
    help: "wait before the memory is used again, and give each copy in flight a semaphore or barrier of its own",
    bad: r#"
format = 2
body = '''
n = count[0]
if n > 0:
    copy(x[0], buffers[0], signal=done[0])
for i in range(n):
    if i + 1 < n:
        copy(x[i + 1], buffers[(i + 1) % 2], signal=done[0])
    wait(done[0], like=buffers[0])
    tile = buffers[i % 2]
'''
tables = [{ name = "count", shape = [1], min = 0, max = 4 }]
refs = [
    { name = "x", shape = [4, 8, 128], space = "global", contents = "given" },
    { name = "buffers", shape = [2, 8, 128] },
    { name = "done", shape = [2], kind = "dma_semaphore" },
]
"#,
    good: r#"
format = 2
body = '''
n = count[0]
if n > 0:
    copy(x[0], buffers[0], signal=done[0])
for i in range(n):
    if i + 1 < n:
        copy(x[i + 1], buffers[(i + 1) % 2], signal=done[(i + 1) % 2])
    wait(done[i % 2], like=buffers[0])
    tile = buffers[i % 2]
'''
tables = [{ name = "count", shape = [1], min = 0, max = 4 }]
refs = [
    { name = "x", shape = [4, 8, 128], space = "global", contents = "given" },
    { name = "buffers", shape = [2, 8, 128] },
    { name = "done", shape = [2], kind = "dma_semaphore" },
]
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
