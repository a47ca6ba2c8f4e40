//! Programs that end with their owner, and waiting for things to happen.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ureq::tls::TlsConfig;

use super::client::agent;

/// Only a failure waits this long, so it can allow for a very slow machine.
pub(super) const PATIENCE: Duration = Duration::from_mins(5);

/// Asks `check` until it has a value. An error ends the wait.
pub(super) fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
    while began.elapsed() < PATIENCE {
        if let Some(value) = check().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        sleep(pause);
        pause = Duration::from_millis(250).min(pause * 5 / 4);
    }
    bail!("gave up waiting for {what}")
}

/// Distinct ports that were free a moment ago.
pub(super) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0"));
    let mut ports = [0; N];
    for (port, listener) in ports.iter_mut().zip(&listeners) {
        let listener =
            listener.as_ref().map_err(|error| anyhow::anyhow!("no free port: {error}"))?;
        *port = listener.local_addr()?.port();
    }
    Ok(ports)
}

/// Dropping it kills it.
pub(super) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// `command` should have its environment cleared, so that it knows of no cluster or proxy but what its flags say.
    pub(super) fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        Ok(Self {
            child: command.spawn().with_context(|| format!("cannot start {command:?}"))?,
            log,
        })
    }

    pub(super) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        let status = self.child.try_wait()?;
        status.map_or(Ok(()), |status| bail!("see {}: it ended with {status}", self.log.display()))
    }

    /// Returns the rest of the first whole line that starts with `start`.
    pub(super) fn wait_for_line(&mut self, start: &str) -> Result<String> {
        wait_for(&format!("{start:?} in {}", self.log.display()), || {
            self.check_alive()?;
            let log = self.log()?;
            let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            Ok(lines.find_map(|line| line.strip_prefix(start)).map(str::to_owned))
        })
    }

    /// Expects `line` on a page of `--listen`.
    pub(super) fn expect_page(&mut self, page: &str, line: &str) -> Result<()> {
        let (url, agent) = (
            format!("http://{}/{page}", self.wait_for_line("listening on ")?),
            agent(TlsConfig::default()),
        );
        wait_for(&format!("{line:?} in /{page}"), || {
            let text = agent.get(&url).call()?.body_mut().read_to_string()?;
            Ok(text.lines().any(|one| one == line).then_some(()))
        })
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub(super) fn stop(mut self) -> Result<()> {
        self.check_alive()?;
        crate::cargo::run(Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())))?;
        let status = wait_for("an exit", || Ok(self.child.try_wait()?))?;
        ensure!(status.success(), "see {}: it ended with {status}", self.log.display());
        Ok(())
    }

    pub(super) fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }

    /// User and system time so far. Linux only.
    pub(super) fn cpu_time(&self) -> Result<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let (_, fields) = stat.rsplit_once(") ").context("no name in /proc/*/stat")?;
        let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<u32>);
        Ok(TICK * ticks.sum::<Result<u32, _>>()?)
    }

    /// The most that has been resident, in MiB. Linux only.
    pub(super) fn peak_memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
        Ok(peak.context("no VmHWM in /proc/*/status")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
