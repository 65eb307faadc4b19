//! Ending a long-running command cleanly.

use tokio_util::sync::CancellationToken;

/// A token that SIGTERM or Ctrl-C cancels.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    for mut signal in signals {
        let stop = stop.clone();
        tokio::spawn(async move { signal.recv().await.inspect(|()| stop.cancel()) });
    }
    Ok(stop)
}
