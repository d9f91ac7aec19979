//! Replays everything that is stored in `corpus/`, and the shipped specs.

use std::fs;
use std::path::{Path, PathBuf};

use gridproof::prove::smt::with_shared_solver;
use gridproof_fuzzer::{Case, generate, oracle, programs, survives_bytes};
use rayon::prelude::*;

fn entries(folder: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let listed = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
    let entries: Vec<_> =
        listed.map(|entry| entry.unwrap().path()).map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    assert!(!entries.is_empty(), "{folder} is empty");
    entries
}

fn all_agree(folder: &str, case: impl Fn(&[u8]) -> Case + Sync) {
    entries(folder).par_chunks(64).for_each(|chunk| {
        with_shared_solver(|| {
            for (path, bytes) in chunk {
                assert_eq!(oracle::examine(&case(bytes)).err(), None, "{}", path.display());
            }
        });
    });
}

#[test]
fn saved_specs_agree() {
    for folder in ["corpus/specs", "specs/examples"] {
        all_agree(folder, |bytes| Case::from_file(str::from_utf8(bytes).unwrap()));
    }
}

#[test]
fn the_generator_seeds_agree() {
    all_agree("corpus/engines_agree", |bytes| generate::case(bytes, &[]));
    all_agree("corpus/programs_agree", programs::case);
}

#[test]
fn the_parser_survives_its_seeds_and_their_prefixes() {
    let seeds = entries("corpus/parser_survives");
    let accepted = seeds.iter().filter(|(_, bytes)| survives_bytes(bytes).is_some()).count();
    assert!(0 < accepted && accepted < seeds.len());
    seeds.iter().for_each(|(_, bytes)| _ = survives_bytes(&bytes[..bytes.len() / 2]));
}

#[test]
fn the_corpus_is_small() {
    let folders = ["corpus/specs", "corpus/engines_agree", "corpus/programs_agree", "corpus/parser_survives"];
    assert!(folders.into_iter().flat_map(entries).map(|(_, bytes)| bytes.len()).sum::<usize>() < 2_000_000);
}
