use std::path::PathBuf;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::folder::{Folder, RESULT, read_result};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or its result.json
    run: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { run, json }: Arguments) -> Ended {
    let path = if run.is_dir() { run.join(RESULT) } else { run };
    let result = read_result(&path).map_err(WrongInput)?;
    // Under another name it is a copy, and the reports beside it may be another run's.
    if let Some(folder) = path.parent().filter(|_| path.ends_with(RESULT))
        && let Err(error) = Folder(folder.to_owned()).write_reports(&result)
    {
        output::note(&format!("warning: {error:#}"));
    }
    output::result(&result, json)?;
    Ok(result.overall_status)
}
