use std::num::NonZeroUsize;
use std::path::PathBuf;

use gridproof::check::{self, Kernel, Options, Status};
use gridproof::report::{json, text};
use gridproof::rules::Rule;
use gridproof::spec::Setting;
use rayon::prelude::*;

use crate::inputs::{self, Refused};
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
    /// Waive a rule
    #[arg(long, value_name = "RULE", value_parser = inputs::rule, value_delimiter = ',')]
    allow: Vec<&'static Rule>,
    /// Check only this rule
    #[arg(long, value_name = "RULE", value_parser = inputs::rule, value_delimiter = ',')]
    only: Vec<&'static Rule>,
    /// Threads to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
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
    params: Vec<String>,
    text: String,
    json: Option<json::Fragment>,
}

pub fn run(args: Args) -> Result<Exit, String> {
    let engine = match args.engine {
        Engine::Auto => check::Engine::Auto,
        Engine::Smt => check::Engine::Smt(None),
        Engine::Reference => check::Engine::Reference,
    };
    let (allow, only, cancel) = (args.allow.clone(), args.only.clone(), terminal::cancel_on_interrupt());
    let options = Options { engine, strict: args.strict, allow, only, cancel, ..Options::default() };

    let files = inputs::expand(&args.paths);
    let bar = terminal::progress(files.len() as u64, "{spinner} checking {pos}/{len} {wide_bar} {elapsed}");
    let outcomes: Vec<_> = crate::in_pool(args.jobs, || {
        let wanted = files.into_par_iter().filter(|_| !options.cancel.requested());
        let outcomes = wanted.map(|file| {
            inputs::with_spec(&file?, &args.settings, |spec| Ok(render(&check::check(spec, &options)?, args.format)))
        });
        outcomes.inspect(|_| bar.inc(1)).collect()
    })?;
    bar.finish_and_clear();
    if options.cancel.requested() {
        terminal::complain("interrupted\n");
        return Ok(Exit::Interrupted);
    }
    report(outcomes, &args)
}

fn render(kernel: &Kernel, format: Format) -> Checked {
    Checked {
        status: kernel.status(),
        checks: kernel.checks.len(),
        params: kernel.spec.params.iter().map(|param| param.name.clone()).collect(),
        text: if format == Format::Text {
            text::kernel(kernel, terminal::style(std::io::stdout()))
        } else {
            String::new()
        },
        json: (format == Format::Json).then(|| json::kernel(kernel)),
    }
}

fn report(outcomes: Vec<Result<Checked, Box<Refused>>>, args: &Args) -> Result<Exit, String> {
    let (mut kernels, mut refused) = (Vec::new(), Vec::new());
    outcomes
        .into_iter()
        .for_each(|outcome| outcome.map(|kernel| kernels.push(kernel)).unwrap_or_else(|file| refused.push(file)));
    if refused.is_empty() {
        inputs::all_settings_used(
            &args.settings,
            &kernels.iter().flat_map(|kernel| &kernel.params).map(String::as_str).collect::<Vec<_>>(),
        )?;
        if kernels.iter().all(|kernel| kernel.checks == 0) {
            return Err("nothing to check: no selected rule applies to these specs".into());
        }
    }
    match args.format {
        Format::Text => {
            terminal::say(&kernels.iter().map(|kernel| kernel.text.as_str()).collect::<Vec<_>>().join("\n"))?;
            if kernels.len() > 1 {
                terminal::say(&format!(
                    "\n{} kernels: {}\n",
                    kernels.len(),
                    text::tally(kernels.iter().map(|kernel| kernel.status))
                ))?;
            }
        }
        Format::Json => {
            let fragments: Vec<_> = kernels.iter_mut().filter_map(|kernel| kernel.json.take()).collect();
            terminal::say(
                &(json::report(&fragments, &refused.iter().map(|file| file.json()).collect::<Vec<_>>()) + "\n"),
            )?;
        }
    }
    refused.iter().for_each(|file| terminal::complain(&format!("{}\n", file.text())));
    let worst = kernels.iter().map(|kernel| kernel.status.into()).max().unwrap_or(Exit::Clean);
    Ok(if refused.is_empty() { worst } else { Exit::BadInput })
}
