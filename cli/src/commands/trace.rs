use std::path::PathBuf;

use gridproof::check::{self, Kernel, Options};
use gridproof::spec::{self, Error, Instance, Setting, Subject};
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
    let traced = inputs::with_input(&args.spec, &args.settings, |input| {
        let params = input.param_names();
        let kernels = check::check_input(input, &args.settings, &options)?.into_iter();
        let traced = kernels.map(|kernel| Ok((instance_of(&kernel, &options)?, kernel)));
        Ok((params, traced.collect::<spec::Result<Vec<_>>>()?))
    });
    if options.cancel.requested() {
        return Ok(Exit::Interrupted);
    }
    let (params, kernels) = match traced {
        Ok(traced) => traced,
        Err(refused) => {
            terminal::complain(&refused.text());
            return Ok(Exit::BadInput);
        }
    };
    inputs::all_settings_used(&args.settings, &params.iter().map(String::as_str).collect::<Vec<_>>())?;
    let style = terminal::style(std::io::stdout());
    for (at, (instance, kernel)) in kernels.iter().enumerate() {
        terminal::say(if at == 0 { "" } else { "\n" })?;
        terminal::say(&trace::table(&kernel.spec, instance, args.limit as usize, &options, style))?;
        // A fault may lie past the steps shown, or in a block that no step touches.
        terminal::say(&format!("\n{}", text::kernel(kernel, style)))?;
    }
    Ok(kernels.iter().map(|(_, kernel)| kernel.status().into()).max().unwrap_or(Exit::Clean))
}

/// One on which a block rule fails, or else the smallest.
fn instance_of(kernel: &Kernel, options: &Options) -> spec::Result<Instance> {
    let about_blocks = kernel.checks.iter().filter(|check| matches!(check.subject, Subject::Operand(_)));
    match about_blocks.filter_map(|check| check.verdict.counterexample()).next() {
        Some(found) => Ok(found.instance.clone()),
        None => check::smallest_instance(&kernel.spec, options)?
            .map_err(|reason| Error::whole_file(format!("no instance to trace: {reason}"))),
    }
}
