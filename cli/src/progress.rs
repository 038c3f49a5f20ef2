//! A progress bar on standard error, when that is a terminal.

use std::sync::Arc;

use icegauge_report::inert;
use icegauge_session::{Observer, Progress};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

struct Terminal(ProgressBar);

/// The bar is cleared when its session is dropped, so do that before printing.
pub fn bar() -> Arc<dyn Observer> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} rows, {eta} left");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    Arc::new(Terminal(bar.with_finish(ProgressFinish::AndClear)))
}

impl Observer for Terminal {
    fn progress(&self, progress: Progress) {
        self.0.set_length(progress.rows_expected);
        self.0.set_position(progress.rows_read);
    }

    fn notice(&self, message: &str) {
        self.0.suspend(|| eprintln!("icegauge: {}", inert(message)));
    }
}
