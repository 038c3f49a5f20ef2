//! The `icegauge` binary: arguments and terminal output. The work is done by `icegauge_session`.

mod commands;
mod options;
mod output;
mod panics;
mod progress;
mod reporting;
mod run;
mod serving;

use std::ffi::c_int;
use std::time::Duration;

use clap::Parser;
use icegauge_common::{Error, Result};
use tokio_util::sync::CancellationToken;

use self::commands::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code when the call was wrong, or the work could not be finished.
const ERROR: u8 = 2;
const INTERRUPTED: u8 = 130;
/// After Ctrl-C or SIGTERM, the process ends within these two together, whatever it is doing.
const TIME_TO_STOP: Duration = Duration::from_millis(1300);
const TIME_TO_CLEAN_UP: Duration = Duration::from_millis(400);

/// Profiles Apache Iceberg tables and scores their data quality.
#[derive(Parser)]
#[command(name = "icegauge", version, after_help = "Start with:\n  icegauge scan path/to/table")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

unsafe extern "C" {
    /// Unlike `exit`, it does not have the allocator hand its memory back piece by piece, which takes a tenth of a
    /// small scan's time.
    safe fn _exit(code: c_int) -> !;

    /// Has `mimalloc` give freed memory back to the system now, and not a second later.
    safe fn mi_collect(force: bool);
}

fn main() -> ! {
    // A worker's tasks may each be small, and it outlasts the cost.
    if std::env::args_os().nth(1).is_none_or(|command| command != "worker") {
        icegauge_worker::defer_huge_pages();
    }
    icegauge_worker::watch_process_memory(|| mi_collect(true));
    std::panic::set_hook(Box::new(panics::report));
    let code = run(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("icegauge: {}", icegauge_report::inert(&error.message));
        ERROR
    });
    // Whatever was printed has been flushed.
    _exit(code.into())
}

fn run(command: Command) -> Result<u8> {
    // Each thread that has read a file keeps megabytes of the allocator's, so there are no more than can be of use.
    let blocking_threads = 6 + 2 * std::thread::available_parallelism().map_or(1, usize::from);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(blocking_threads).thread_stack_size(16 << 20).enable_all().build()?;
    // Signals are heard on this thread, which does nothing else, so no amount of work can delay them.
    let listener = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stop = match command.handles_signals() {
        true => CancellationToken::new(),
        false => listener.block_on(async { serving::interruption() })?,
    };
    let stopped = stop.clone();
    // Dropping the work cancels its tasks and removes its temporary files.
    let work = async move || stopped.run_until_cancelled(command.run()).await.unwrap_or(Ok(INTERRUPTED));
    // This gives the command a large stack too, and its future need not be `Send`.
    let work = runtime.spawn_blocking(|| tokio::runtime::Handle::current().block_on(work()));
    let code = listener.block_on(async {
        tokio::select! {
            code = work => code.map_err(Error::caused_by),
            () = async { stop.cancelled().await; tokio::time::sleep(TIME_TO_STOP).await } => Ok(Ok(INTERRUPTED)),
        }
    });
    if matches!(code, Ok(Ok(INTERRUPTED))) {
        // Work that is still computing may find the runtime gone.
        std::panic::set_hook(Box::new(|_| {}));
        runtime.shutdown_timeout(TIME_TO_CLEAN_UP);
    } else {
        std::mem::forget(runtime);
    }
    icegauge_scan::spill::remove_folder();
    code?
}
