//! A bad spec gets an error with its place and cause, and a messy good one reads like a clean one.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use std::sync::Arc;

use common::{outcome, try_check};
use gridproof::check::{self, Options};
use gridproof::spec::Source;
use gridproof_report::{Style, text};

fn with_map(map: &str) -> String {
    format!("grid = [4]\n[[inputs]]\nshape = [4096]\nblock_shape = [1024]\nindex_map = \"{map}\"")
}

fn with_top(top: &str) -> String {
    format!("{top}\n[[inputs]]\nshape = [1024]")
}

fn error(spec: &str) -> String {
    let error = try_check(spec, &Options::default()).err().unwrap_or_else(|| panic!("accepted:\n{spec}"));
    text::input_error("kernel.toml", Some(&Source::new("kernel.toml", spec)), &error, Style::Plain)
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let specs = [
        with_top("gird = [4]"),
        with_top("grid = [4"),
        with_top("grid =\u{a0}[4]"),
        with_top("name = “matmul”"),
        with_top("```toml"),
        with_top("grid = [4.0]"),
        with_top("grid = [-1]"),
        with_top("grid = ['8 // 0']"),
        with_top("grid = ['2**100']"),
        with_top("allow = ['revist']"),
        with_top("format = 3\nfuture = true"),
        with_top("cluster = [2]"),
        with_top("grid = [4]\ndimension_semantics = []"),
        with_top("[params]\nA = 'B'\nB = 'A'"),
        with_top("[params]\nN = { min = 4, max = 2 }"),
        with_top("assume = ['N % 2 == 0', 'N % 4 == 1']\n[params]\nN = { min = 1, max = 1000000 }"),
        with_top("assume = ['is_distinct(t)']\n[[tables]]\nname = 't'\nshape = [1000]\nmin = 0\nmax = 998"),
        with_top("[[tables]]\nname = 't'\nshape = [2]\nmin = 3\nmax = 2"),
        with_top("[[tables]]\nname = 't'\nshape = [2]\nvalues = [1, 2, 3]"),
        with_top("[params]\nB = { min = 0, max = 8 }") + "\nblock_shape = ['B']",
        with_top("") + "\nassume = ['1']",
        with_map("lambda i, j: (i,)"),
        with_map("lambda i: (i, 0)"),
        with_map("lambda i: (i / 2,)"),
        with_map("lambda\\ti: (\\u0069 + k,)"),
        with_map("lambda i: (jnp.minimun(i, 3),)"),
        with_map("lambda i: (where(i, 3),)"),
        with_map("lambda i: (i + 2147483648,)"),
        "[[accesses]]\nshape = [4]\nindex = '[0][0]'".into(),
        "[[accesses]]\nshape = [4]\nloops = ['a in range(b)', 'b in range(2)']".into(),
        "{\"grid\": [1], \"grid\": [2]}".into(),
        "grid = [4]".into(),
        with_map("lambda i: (min(i, N * N // 1024),)") + "\n[params]\nN = 65536",
        with_top("[params]\nB = { min = 0, max = 4 }\nN = '4 // B'"),
        with_top("target = 'triton'\npipeline = true"),
        with_top("target = 'mosaic_gpu'\ncluster = ['2**32', '2**32']"),
        "[[tables]]\nname = 't'\nshape = [4]\n[[accesses]]\nshape = [4]\nindex = 't[0]'".into(),
        "[[accesses]]\nshape = [4]\nloops = ['v in unknown(4, 4)']".into(),
        with_top("assume = ['is_distinct(t)']\n[[tables]]\nname = 't'\nshape = ['2**64', '2**64']"),
        "target = 'triton'\n[[outputs]]\nname = 'out'\nshape = [4]\n[[accesses]]\nshape = [4]\nwrites = 'otu'".into(),
    ];
    insta::assert_snapshot!(specs.map(|spec| error(&spec)).join("\n"));
}

#[test]
fn limits_are_refused_and_everything_within_them_works() {
    let nested = |levels| with_map(&format!("lambda i: {}i{}", "(".repeat(levels), ")".repeat(levels)));
    let sum = |terms| with_map(&format!("lambda i: i{}", "+0".repeat(terms)));
    let lets = (0..20_000).map(|n| format!("'v{} = min(v{n} ^ 1, v{n} + 3) % 4',", n + 1)).collect::<String>();
    for fine in [nested(256), sum(30_000), with_map("lambda v0: v20000") + &format!("\nlet = [{lets}]")] {
        assert_eq!(outcome(&try_check(&fine, &Options::default()).unwrap()), "proved");
    }
    assert!(error(&nested(257)).contains("limit of 256 levels"));
    assert!(error(&with_map(&format!("lambda i: {}i", "-".repeat(10_000)))).contains("limit of 256 levels"));
    assert!(error(&sum(33_000)).contains("limit of 64 KiB"));
    assert!(Source::decode("big.toml", &vec![b' '; (64 << 20) + 1]).unwrap_err().message.contains("64 MiB"));
}

#[test]
fn files_as_people_save_them() {
    let clean = "grid = [5]\n[[inputs]]\nshape = [4096]\nblock_shape = [1024]\nindex_map = \"\"\"\nlambda i: (  # rows\n    i,\n)\"\"\"\n";
    let report = |bytes: &[u8]| {
        let spec = check::load(Arc::new(Source::decode("kernel.toml", bytes).unwrap()), &[]).unwrap();
        text::kernel(&check::check(spec, &Options::default()).unwrap(), Style::Plain)
    };
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert!(report(clean.as_bytes()).contains("kernel.toml:7:5"));
    assert_eq!(report(windows.as_bytes()), report(clean.as_bytes()));
    assert_eq!(
        report(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        report(clean.as_bytes())
    );
    assert!(Source::decode("kernel.toml", b"# ok\n# caf\xe9").unwrap_err().message.contains("line 2"));
}
