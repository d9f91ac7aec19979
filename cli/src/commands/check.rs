use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;

use gridproof::advice;
use gridproof::check::{self, Kernel, Multiple, Options, Status};
use gridproof::spec::{Input, Setting};
use gridproof_report::export;
use gridproof_report::{Style, json, sarif, summary, text};
use itertools::Itertools;
use rayon::prelude::*;

use crate::inputs::{self, Refused, Rules};
use crate::outputs::{self, Outputs};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Spec files, or folders to search for .toml and .json files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[arg(long, value_enum, default_value_t = Engine::Auto)]
    engine: Engine,
    /// Also check `injective` and `block-divides`
    #[arg(long)]
    strict: bool,
    /// Replace a parameter with a value, or with an inclusive range MIN..MAX
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<Setting>,
    /// Waive a rule, or a family of rules
    #[arg(long, value_name = "RULE", value_parser = inputs::RulesParser, hide_possible_values = true)]
    #[arg(value_delimiter = ',')]
    allow: Vec<Rules>,
    /// Check only this rule or family
    #[arg(long, value_name = "RULE", value_parser = inputs::RulesParser, hide_possible_values = true)]
    #[arg(value_delimiter = ',')]
    only: Vec<Rules>,
    /// Count an undecided check of this rule, or of `all` rules, as unknown
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    require: Vec<String>,
    /// List the first N failing grid indices of each finding
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=advice::MOST_COUNTEREXAMPLES.into()))]
    counterexamples: Option<u32>,
    /// Give each kernel this many times the usual work
    #[arg(long, value_name = "TIMES", default_value = "1")]
    budget: Multiple,
    /// Threads to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    outputs: outputs::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    /// Whatever is quickest
    Auto,
    /// The SMT solver, with no shortcuts
    Smt,
    /// Walk every step, as JAX does
    Reference,
}

/// What is kept of a kernel once it has been rendered.
struct Checked {
    status: Status,
    checks: usize,
    undecided: Vec<&'static str>,
    params: Vec<String>,
    text: String,
    fragments: Vec<json::Fragment>,
}

pub fn run(args: Args) -> Result<Exit, String> {
    let engine = match args.engine {
        Engine::Auto => check::Engine::Auto,
        Engine::Smt => check::Engine::Smt(None),
        Engine::Reference => check::Engine::Reference,
    };
    let (allow, cancel) = (args.allow.concat(), terminal::cancel_on_interrupt());
    let require = check::Require::parse(args.require.iter().map(String::as_str))?;
    let options =
        Options { engine, strict: args.strict, allow, require, budget: args.budget, cancel, ..Options::default() }
            .selecting(args.only.clone());

    let files = inputs::expand(&args.paths);
    let outputs = Outputs::open(&args.outputs).map_err(|error| error.to_string())?;
    let names = files.iter().map(|file| file.as_ref().ok().and_then(|path| path.file_stem()?.to_str()));
    let stems = export::stems(names.map(Option::unwrap_or_default));
    let unwritten = OnceLock::new();
    let check_one = |file: usize, input: Input| {
        let params = input.param_names();
        let kernels =
            check::check_input(input, &args.settings, &options)?.into_iter().enumerate().map(|(at, mut kernel)| {
                let rest = options.after(&kernel);
                advice::advise(&mut kernel, &args.settings, &rest, args.counterexamples.map(|count| count as usize));
                let stem = if at == 0 { stems[file].clone() } else { format!("{}+pipeline{at}", stems[file]) };
                if let Err(error) = outputs.add([file, at], &stem, &kernel, &options) {
                    unwritten.get_or_init(|| error);
                }
                render(&kernel, params.clone(), args.format)
            });
        Ok(kernels.collect_vec())
    };

    let bar = terminal::progress_of_checks(files.len(), &options.progress);
    let outcomes: Vec<_> = crate::in_pool(args.jobs, || {
        let wanted = files.into_par_iter().enumerate().filter(|_| !options.cancel.requested());
        let outcomes =
            wanted.map(|(at, file)| inputs::with_input(&file?, &args.settings, |input| check_one(at, input)));
        outcomes.inspect(|_| bar.inc(1)).collect()
    })?;
    bar.finish_and_clear();
    if options.cancel.requested() {
        terminal::complain("interrupted\n");
        return Ok(Exit::Interrupted);
    }
    let (kernels, refused): (Vec<_>, Vec<_>) = outcomes.into_iter().flatten_ok().partition_result();
    let exit = report(kernels, &refused, &args)?;
    let errors = refused.iter().map(|file| file.styled(Style::Plain)).collect_vec();
    let written = unwritten.into_inner().map_or_else(|| outputs.close(&errors), Err);
    terminal::complain(&written.map_err(|error| error.to_string())?);
    Ok(exit)
}

fn render(kernel: &Kernel, params: Vec<String>, format: Format) -> Checked {
    let (text, fragments) = match format {
        Format::Text => (text::kernel(kernel, terminal::style(std::io::stdout())), vec![]),
        Format::Json => (String::new(), vec![json::kernel(kernel)]),
        Format::Sarif => (String::new(), sarif::results(kernel)),
    };
    let (checks, undecided) = (kernel.checks.len() + kernel.undecided.len(), kernel.undecided_rules().collect());
    Checked { status: kernel.standing(), checks, undecided, params, text, fragments }
}

fn report(mut kernels: Vec<Checked>, refused: &[Box<Refused>], args: &Args) -> Result<Exit, String> {
    if refused.is_empty() {
        let params = kernels.iter().flat_map(|kernel| &kernel.params).map(String::as_str).collect_vec();
        inputs::all_settings_used(&args.settings, &params)?;
        if kernels.iter().all(|kernel| kernel.checks == 0) {
            return Err("nothing to check: no selected rule applies to these specs".into());
        }
    }
    let fragments = kernels.iter_mut().flat_map(|kernel| std::mem::take(&mut kernel.fragments)).collect_vec();
    terminal::say(&match args.format {
        Format::Text => {
            let tally = text::tally(kernels.iter().map(|kernel| kernel.status));
            let open = summary::not_proved(kernels.iter().flat_map(|kernel| kernel.undecided.iter().copied()));
            let total = (kernels.len() > 1).then(|| format!("{} kernels: {tally}{open}\n", kernels.len()));
            kernels.iter().map(|kernel| &kernel.text).chain(&total).join("\n")
        }
        Format::Json => json::report(&fragments, &refused.iter().map(|file| file.json()).collect_vec()) + "\n",
        Format::Sarif => sarif::report(&fragments, &refused.iter().map(|file| file.sarif()).collect_vec()) + "\n",
    })?;
    refused.iter().for_each(|file| terminal::complain(&format!("{}\n", file.text())));
    let worst = kernels.iter().map(|kernel| kernel.status.into()).max().unwrap_or(Exit::Clean);
    Ok(if refused.is_empty() { worst } else { Exit::BadInput })
}
