//! What the servers' commands share: logs and signals.

use std::os::unix::process::parent_id;
use std::time::Duration;

use clap::{Args, ValueEnum};
use icegauge_common::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

const PARENT_POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct LogOptions {
    /// How logs are written to standard error. ICEGAUGE_LOG sets their level
    #[arg(long, value_enum, default_value_t = LogFormat::Text, help_heading = "Logs")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogOptions {
    /// Other crates' logs are left out at every level, since they may quote a request with its credentials.
    pub fn start(&self) -> Result<()> {
        let level = std::env::var("ICEGAUGE_LOG").unwrap_or_else(|_| "info".into());
        let filter = EnvFilter::try_new(format!("icegauge={level}")).context(|| "ICEGAUGE_LOG")?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(console::colors_enabled_stderr()).init(),
            LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        }
        Ok(())
    }
}

/// For a server, which drains for as long as that takes. A second signal ends the process at once.
pub fn stop_signal() -> Result<CancellationToken> {
    listen(|| std::process::exit(crate::INTERRUPTED.into()))
}

/// For a command, which soon ends in any case. A second signal must not keep it from cancelling its job: a program that
/// calls it passes on the Ctrl-C that the terminal has sent to both.
pub fn interruption() -> Result<CancellationToken> {
    let stop = listen(|| {})?;
    if std::env::var_os("ICEGAUGE_END_WITH_PARENT").is_some_and(|value| !value.is_empty()) {
        let (parent, orphaned) = (parent_id(), stop.clone());
        tokio::spawn(async move {
            while parent_id() == parent {
                tokio::time::sleep(PARENT_POLL).await;
            }
            orphaned.cancel();
        });
    }
    Ok(stop)
}

/// Cancelled by SIGTERM or Ctrl-C.
fn listen(on_repeat: fn()) -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if signalled.is_cancelled() {
                on_repeat();
            }
            signalled.cancel();
        }
    });
    Ok(stop)
}
