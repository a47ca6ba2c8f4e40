//! The clock, the log, and the signal to stop.

use std::io::{self, Write};

use allotter::Time;

use crate::text;

pub(crate) fn now() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}

/// Once ready it stays so, as a lease can be lost while shutting down.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]
    };
    #[cfg(windows)]
    let mut signals = [tokio::signal::windows::ctrl_c()?];
    let mut has_come = false;
    Ok(std::future::poll_fn(move |context| {
        has_come =
            has_come || signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
    }))
}

pub(crate) fn log(message: &str) {
    writeln!(io::stderr(), "{}", text::for_terminal(message)).ok();
}
