use gridproof::rules::Rule;
use gridproof_report::explain;

use crate::{Exit, inputs, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = inputs::RuleParser, hide_possible_values = true)]
    rule: Option<&'static Rule>,
}

pub fn run(args: Args) -> Result<Exit, String> {
    terminal::say(&args.rule.map_or_else(explain::list, explain::rule))?;
    Ok(Exit::Clean)
}
