//! The files that `check` writes beside its report.

use std::io;
use std::path::{Path, PathBuf};

use gridproof::check::{Kernel, Options};
use gridproof_report::export::{self, Folder, PageFile};
use gridproof_report::html::Page;
use gridproof_report::printable;

#[derive(clap::Args)]
#[command(next_help_heading = "Files to write")]
#[group(id = "outputs")]
pub struct Args {
    /// The report as one page, with pictures
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// For each finding, a Pallas script that shows it on a CPU
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// For each check, an SMT-LIB 2 script that is `unsat` if the check holds
    #[arg(long, value_name = "DIR")]
    smtlib: Option<PathBuf>,
}

pub struct Outputs {
    page: Option<(PageFile, Page)>,
    replays: Option<Folder>,
    obligations: Option<Folder>,
}

impl Outputs {
    /// Fails now, and not after a long check, if a path cannot be used.
    pub fn open(args: &Args) -> io::Result<Self> {
        Ok(Outputs {
            page: args.html.as_deref().map(PageFile::reserve).transpose()?.map(|file| (file, Page::default())),
            replays: args.replay.as_deref().map(Folder::create).transpose()?,
            obligations: args.smtlib.as_deref().map(Folder::create).transpose()?,
        })
    }

    /// Takes the kernel at `position`: that of its file, and its own there. Its files' names start with `stem`.
    pub fn add(&self, position: [usize; 2], stem: &str, kernel: &Kernel, options: &Options) -> io::Result<()> {
        if let Some((_, page)) = &self.page {
            page.add(position, kernel, options);
        }
        if let Some(folder) = &self.replays {
            folder.write(export::replays(kernel, stem))?;
        }
        if let Some(folder) = &self.obligations {
            folder.write(export::obligations(kernel, stem, options))?;
        }
        Ok(())
    }

    /// Writes the page, and returns a line on each output. `errors` are about files that could not be checked.
    pub fn close(self, errors: &[String]) -> io::Result<String> {
        let mut said = String::new();
        if let Some((file, page)) = self.page {
            file.write(&page.finish(errors))?;
            said += &format!("wrote {}\n", shown(&file.path));
        }
        for (folder, what) in [(self.replays, "replay"), (self.obligations, "SMT-LIB script")] {
            said.extend(folder.map(|folder| {
                let count = folder.written();
                format!("wrote {count} {what}{} to {}\n", if count == 1 { "" } else { "s" }, shown(&folder.path))
            }));
        }
        Ok(said)
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
