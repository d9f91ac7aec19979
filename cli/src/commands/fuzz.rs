use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gridproof::check::{Options, Status};
use gridproof::spec::{Input, Setting, Source};
use gridproof_fuzzer::campaign::{self, Finding, Plan, Report, Resources, Shard, Tally};
use gridproof_fuzzer::hunt::{Hunt, hunt};
use gridproof_fuzzer::{Case, oracle, programs};
use gridproof_report::{json, text};

use crate::inputs::{self, Refused, Rules};
use crate::{Exit, terminal};

const DEFAULT_RUNS: u64 = 10_000;
const DEFAULT_TRIES: u64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// Search these specs for a counterexample. With none, test gridproof itself on generated specs
    #[arg(value_name = "SPEC")]
    specs: Vec<PathBuf>,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Specs to generate, in all shards together [default: 10000]; or instances to try of each SPEC [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..campaign::MOST_RUNS))]
    runs: Option<u64>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// Run only part I of N of the campaign
    #[arg(long, value_name = "I/N", default_value = "1/1", conflicts_with = "specs")]
    shard: Shard,
    /// Only this rule or family
    #[arg(long, value_name = "RULE", value_parser = inputs::RulesParser, hide_possible_values = true)]
    #[arg(value_delimiter = ',')]
    only: Vec<Rules>,
    /// Generate only programs (format 2), and hold the prover against the executor
    #[arg(long, conflicts_with_all = ["specs", "only"])]
    programs: bool,
    /// Replace a parameter of each SPEC
    #[arg(long = "set", value_name = "NAME=VALUE", requires = "specs")]
    settings: Vec<Setting>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Where findings go, and the progress of an unfinished campaign
    #[arg(long, value_name = "DIR", default_value = "gridproof-fuzz")]
    out: PathBuf,
    /// Workers to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop at the first disagreement
    #[arg(long)]
    fail_fast: bool,
    /// Put saved findings, or any specs, to the oracles again
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["specs", "merge"])]
    replay: Vec<PathBuf>,
    /// Join the JSON reports of a campaign's shards
    #[arg(long, value_name = "REPORT", num_args = 1.., conflicts_with = "specs")]
    merge: Vec<PathBuf>,
    /// Print the generated specs, one JSON string a line, for the comparison with JAX
    #[arg(long, hide = true)]
    print: bool,
    /// Print programs that Pallas can express, with the executor's accesses, one JSON object a line
    #[arg(long, hide = true, requires = "programs")]
    print_runs: bool,
    #[arg(long, hide = true, default_value = "60", value_parser = seconds)]
    patience: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

/// `program` starts this same command line again, for the workers.
pub fn run(args: Args, program: &[OsString]) -> Result<Exit, String> {
    if !args.specs.is_empty() {
        return crate::in_pool(args.jobs, || search_specs(&args))?;
    }
    let runs = args.runs.or(args.time.is_none().then_some(DEFAULT_RUNS));
    let plan = Plan {
        seed: args.seed,
        runs,
        shard: args.shard,
        only: args.only.iter().flatten().map(|rule| rule.id.name().into()).collect(),
        programs: args.programs,
        folder: args.out.clone(),
    };
    if args.print || args.print_runs {
        let printed = |number| match args.print_runs {
            true => programs::trace::nth(args.seed, number),
            false => plan.case(number).to_file(&[]).into(),
        };
        let lines = (0..runs.unwrap_or(DEFAULT_RUNS)).map(|number| format!("{}\n", printed(number)));
        return terminal::say(&lines.collect::<String>()).map(|()| Exit::Clean);
    }
    let cancel = terminal::cancel_on_interrupt();
    let report = if !args.merge.is_empty() {
        merge(&args.merge)?
    } else if !args.replay.is_empty() {
        match crate::in_pool(args.jobs, || replay(&args.replay, args.shard))? {
            Ok(report) => report,
            Err(refused) => {
                terminal::complain(&refused.text());
                return Ok(Exit::BadInput);
            }
        }
    } else {
        let jobs = crate::jobs(args.jobs);
        let worker = [program, &["fuzz-worker".into()]].concat();
        let bar = terminal::progress(
            plan.own_runs().unwrap_or(0),
            "{spinner} {pos} specs, {per_sec:0}, {msg} {wide_bar} {elapsed}",
        );
        let resources =
            Resources { worker, jobs, time: args.time, patience: args.patience, stop_at_first: args.fail_fast };
        campaign::run(&plan, &resources, &cancel, &|tally| {
            bar.set_position(tally.runs);
            bar.set_message(format!("{} disagreements, {} unknown", tally.disagreements, tally.unknown));
        })?
    };
    terminal::say(&if args.format == Format::Text {
        report.text()
    } else {
        serde_json::to_string(&report).expect("plain data") + "\n"
    })?;
    if cancel.requested() {
        terminal::complain("interrupted; the same command resumes the campaign\n");
        return Ok(Exit::Interrupted);
    }
    Ok(if report.tally.disagreements > 0 { Exit::Refuted } else { Exit::Clean })
}

fn merge(paths: &[PathBuf]) -> Result<Report, String> {
    let mut merged: Option<Report> = None;
    for path in paths {
        let about = |cause| format!("{}: {cause}", path.display());
        let report = Report::read(&Source::open(path).map_err(|error| about(error.message))?.text).map_err(about)?;
        merged = Some(merged.map_or(Ok(report.clone()), |merged| merged.merge(report)).map_err(about)?);
    }
    Ok(merged.expect("clap wants at least one"))
}

fn replay(paths: &[PathBuf], shard: Shard) -> Result<Report, Box<Refused>> {
    let (began, mut tally) = (Instant::now(), Tally::default());
    for (number, file) in (0..).zip(inputs::expand(paths)) {
        let file = file?;
        let case = inputs::with_input(&file, &[], |input| match input {
            Input::Spec(spec) => Case::saved_as(&spec),
            Input::Program(program) => Case::saved_as(&program.launch),
        })?;
        let path = file.display().to_string();
        match oracle::examine(&case) {
            Ok(status) => tally.count(case.focus.map_or(Tally::ALL_RULES, |rule| rule.id.name()), status),
            Err(disagreement) => tally.record(Finding {
                case: number,
                message: disagreement.message,
                replay: format!("gridproof fuzz --replay {path}"),
                path,
            }),
        }
    }
    Ok(Report {
        schema: Report::SCHEMA,
        seed: 0,
        programs: false,
        shards: vec![shard],
        seconds: began.elapsed().as_secs_f64(),
        tally,
    })
}

fn search_specs(args: &Args) -> Result<Exit, String> {
    let options =
        Options { cancel: terminal::cancel_on_interrupt(), ..Options::default() }.selecting(args.only.clone());
    let (began, files) = (Instant::now(), inputs::expand(&args.specs));
    let time = args.time.map(|time| time / files.len() as u32);
    let settings = Hunt {
        seed: args.seed,
        runs: args.runs.unwrap_or(if time.is_some() { u64::MAX } else { DEFAULT_TRIES }),
        time,
    };
    let (mut kernels, mut params, mut runs, mut exit) = (Vec::new(), Vec::new(), 0, Exit::Unknown);
    for file in files {
        let search = |input: Input| {
            params.extend(input.param_names());
            match input {
                Input::Spec(spec) => hunt(*spec, settings, &options).map(|(kernel, tried)| (vec![kernel], tried)),
                Input::Program(program) => programs::hunt::hunt(&program, &args.settings, settings, &options),
            }
        };
        match file.and_then(|file| inputs::with_input(&file, &args.settings, search)) {
            Ok((searched, tried)) => {
                (runs, exit) = (runs + tried, searched.iter().map(|it| it.status().into()).fold(exit, Exit::max));
                kernels.extend(searched);
            }
            Err(refused) => {
                terminal::complain(&refused.text());
                exit = Exit::BadInput;
            }
        }
    }
    if options.cancel.requested() {
        return Ok(Exit::Interrupted);
    } else if exit != Exit::BadInput {
        inputs::all_settings_used(&args.settings, &params.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    let count = |status| {
        kernels.iter().flat_map(|kernel| &kernel.checks).filter(|check| check.verdict.status() == status).count()
    };
    terminal::say(&match args.format {
        Format::Text => {
            kernels.iter().map(|kernel| text::searched(kernel, terminal::style(std::io::stdout()))).collect()
        }
        Format::Json => {
            let report = serde_json::json!({
                "schema": Report::SCHEMA, "seed": args.seed, "runs": runs, "disagreements": 0, "refuted": count(Status::Refuted),
                "unknown": count(Status::Unknown), "seconds": began.elapsed().as_secs_f64(),
                "kernels": kernels.iter().map(json::kernel).collect::<Vec<_>>(),
            });
            format!("{report}\n")
        }
    })?;
    Ok(exit)
}
