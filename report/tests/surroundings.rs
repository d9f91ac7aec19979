//! The keys that say where a program runs are checked as they are read.

use std::sync::Arc;

use gridproof::spec::{self, Setting, Source};

const LAUNCH: &str = "
format = 2
grid = [2, 4, 3]
grid_names = ['core', 'subcore', 'step']
dimension_semantics = ['parallel', 'parallel', 'arbitrary']
params = { me = { min = 0, max = 3 }, size = { min = 1, max = 8 } }
body = 'pass'
";

fn refusal(keys: &str, settings: &[Setting]) -> Option<String> {
    let source = Arc::new(Source::new("kernel.toml", &format!("{LAUNCH}{keys}")));
    spec::read_any(source, settings).err().map(|error| error.message)
}

#[test]
fn cores_and_devices_must_make_sense() {
    let sound = "core_axes = ['core', 'subcore']\ndevices = ['me']\nper_device = ['size']\nentry_barrier = false";
    assert_eq!(refusal(sound, &[]), None);
    for (keys, words) in [
        ("core_axes = ['step']", "must be parallel"),
        ("core_axes = ['subcore', 'core']", "in the grid's order"),
        ("core_axes = ['chip']", "unknown grid axis"),
        ("devices = ['size']", "must start at 0"),
        ("devices = ['me', 'me']", "listed twice"),
        ("per_device = ['ids']", "unknown table or parameter"),
        ("refs = [{ name = 'b', shape = [], kind = 'barrier', named = true }]", "only for the target mosaic_gpu"),
    ] {
        let found = refusal(keys, &[]).unwrap_or_default();
        assert!(found.contains(words), "{keys}: {found}");
    }
}

#[test]
fn setting_a_coordinate_does_not_shrink_the_mesh() {
    let found = refusal("devices = ['me']", &["me=0".parse().unwrap()]);
    assert!(found.is_some_and(|message| message.contains("cannot be set")));
}
