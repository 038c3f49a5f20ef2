//! Standard output, which holds the result alone, and the files that a command writes.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use icegauge_common::{Context, Error, Result};
use icegauge_report::Options;

const WIDTH: usize = 100;

/// Returns whether anyone still reads. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context(|| "standard output"),
    }
}

/// To the file, or else to standard output.
pub fn write(text: &str, file: Option<&Path>) -> Result<()> {
    match file {
        Some(file) => std::fs::write(file, text).context(|| file.display()),
        None => print(text).map(drop),
    }
}

/// The format that is asked for, or else the one that the file's ending names. It is chosen before any work is done, so
/// that no result is lost to a typing mistake.
pub fn format<F: ValueEnum>(asked: Option<F>, file: Option<&Path>, text: F) -> Result<F> {
    let Some(file) = file else { return Ok(asked.unwrap_or(text)) };
    check_file(file)?;
    let ending = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let by_ending = match &*ending {
        "" | "txt" | "log" | "out" => Some(text),
        "htm" => F::from_str("html", false).ok(),
        name => F::from_str(name, false).ok(),
    };
    asked.or(by_ending).context(|| {
        let names = F::value_variants().iter().filter_map(F::to_possible_value);
        let endings: Vec<_> = names.map(|name| format!(".{}", name.get_name().replace("text", "txt"))).collect();
        format!("{}: its ending is none of {}; give --format", file.display(), endings.join(", "))
    })
}

/// For an `-o` that may be repeated. Each of several files has the format that its ending names.
pub fn formats<F: ValueEnum>(asked: Option<F>, files: &[PathBuf], text: F) -> Result<Vec<(F, Option<&Path>)>> {
    if files.is_empty() {
        return Ok(vec![(asked.unwrap_or(text), None)]);
    }
    let asked = asked.filter(|_| files.len() == 1);
    files.iter().map(|file| Ok((format(asked.clone(), Some(file), text.clone())?, Some(&**file)))).collect()
}

/// Refuses a name that `-o` could not write to.
pub fn check_file(file: &Path) -> Result<()> {
    if file.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        return Err(Error::new(format!("{}: its folder does not exist", file.display())));
    }
    if file.is_dir() {
        return Err(Error::new(format!("{}: it is a folder, and -o names a file", file.display())));
    }
    Ok(())
}

/// Colour and the terminal's width apply to a terminal only. `NO_COLOR` turns colour off.
pub fn render_options(file: Option<&Path>) -> Options {
    let width =
        console::Term::stdout().size_checked().filter(|_| file.is_none()).map_or(WIDTH, |(_, width)| width.into());
    let is_colorless = file.is_some() || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Options { color: !is_colorless && console::colors_enabled(), width: width.clamp(60, 160), ..Options::default() }
}
