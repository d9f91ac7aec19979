use std::path::PathBuf;

use gridproof::check::{self, Options};
use gridproof::spec::{Error, Setting, Subject};
use gridproof_report::{text, trace};

use crate::{Exit, inputs, terminal};

#[derive(clap::Args)]
pub struct Args {
    spec: PathBuf,
    /// Give a parameter a value. Otherwise a failing instance is shown, or else the smallest
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<Setting>,
    /// Show at most this many steps
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    limit: u32,
    /// Also mark steps that share an output block in a row
    #[arg(long)]
    strict: bool,
}

pub fn run(args: Args) -> Result<Exit, String> {
    let options = Options { strict: args.strict, cancel: terminal::cancel_on_interrupt(), ..Options::default() };
    let traced = inputs::with_spec(&args.spec, &args.settings, |spec| {
        let kernel = check::check(spec, &options)?;
        let about_blocks = kernel.checks.iter().filter(|check| matches!(check.subject, Subject::Operand(_)));
        let instance = match about_blocks.filter_map(|check| check.verdict.counterexample()).next() {
            Some(found) => found.instance.clone(),
            None => check::smallest_instance(&kernel.spec, &options)?
                .map_err(|reason| Error::whole_file(format!("no instance to trace: {reason}")))?,
        };
        Ok((kernel, instance))
    });
    if options.cancel.requested() {
        return Ok(Exit::Interrupted);
    }
    let (kernel, instance) = match traced {
        Ok(traced) => traced,
        Err(refused) => {
            terminal::complain(&refused.text());
            return Ok(Exit::BadInput);
        }
    };
    inputs::all_settings_used(
        &args.settings,
        &kernel.spec.params.iter().map(|param| param.name.as_str()).collect::<Vec<_>>(),
    )?;
    let style = terminal::style(std::io::stdout());
    terminal::say(&trace::table(&kernel.spec, &instance, args.limit as usize, &options, style))?;
    // A fault may lie past the steps shown, or in a block that no step touches.
    terminal::say(&format!("\n{}", text::kernel(&kernel, style)))?;
    Ok(kernel.status().into())
}
