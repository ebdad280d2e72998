//! Runs a program, talks to it, and never waits for it for ever.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

/// Long enough for a loaded machine: it only ends a test that has hung.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

/// A program that has not started yet.
#[must_use]
pub struct Launch {
    /// For what the methods below do not cover, such as `uid`.
    pub command: Command,
    patience: Duration,
}

impl Launch {
    /// It inherits none of the developer's own vramkeeper settings.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("VRAMKEEPER_") || text == "CUDA_VISIBLE_DEVICES" {
                command.env_remove(&name);
            }
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.process_group(0);
        Self { command, patience: PATIENCE }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// How long each wait for this program may take.
    pub fn timeout(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    #[track_caller]
    pub fn start(mut self) -> Running {
        let name = format!("{:?} {:?}", self.command.get_program(), self.command.get_args());
        let mut child = self.command.spawn().unwrap_or_else(|error| panic!("{name}: {error}"));
        let (stdout, stderr) = (Stream::new(child.stdout.take()), Stream::new(child.stderr.take()));
        Running { name, child, stdout, stderr, patience: self.patience }
    }

    /// Runs it to its end, with no input.
    #[track_caller]
    pub fn finish(self) -> Finished {
        self.start().finish()
    }

    /// The same, and requires exit status 0.
    #[track_caller]
    pub fn succeeds(self) -> Finished {
        self.start().succeeds()
    }
}

/// The lines of one pipe, and all that has been taken from it.
struct Stream {
    lines: Receiver<String>,
    seen: String,
}

impl Stream {
    fn new(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (sender, lines) = channel();
        if let Some(mut pipe) = pipe.map(BufReader::new) {
            thread::spawn(move || {
                let mut line = Vec::new();
                while pipe.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                    _ = sender.send(String::from_utf8_lossy(&line).into_owned());
                    line.clear();
                }
            });
        }
        Self { lines, seen: String::new() }
    }

    fn find(&mut self, text: &str, deadline: Instant) -> Result<String, RecvTimeoutError> {
        loop {
            let left = deadline.checked_duration_since(Instant::now());
            let line = self.lines.recv_timeout(left.ok_or(RecvTimeoutError::Timeout)?)?;
            self.seen += &line;
            if line.contains(text) {
                return Ok(line.trim_end_matches('\n').to_owned());
            }
        }
    }

    fn closes_by(&mut self, deadline: Instant) -> bool {
        loop {
            if let Err(error) = self.find("", deadline) {
                return error == RecvTimeoutError::Disconnected;
            }
        }
    }
}

/// A running program. Dropping it kills it and its process group.
pub struct Running {
    name: String,
    child: Child,
    stdout: Stream,
    stderr: Stream,
    patience: Duration,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Writes a line to its stdin.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        if writeln!(self.child.stdin.as_ref().expect("stdin is open"), "{line}").is_err() {
            self.fail(&format!("did not take the line {line:?}"));
        }
    }

    /// The next line of its stdout.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        self.wait_for("")
    }

    /// Sends a line and returns the next line of its stdout.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.read_line()
    }

    /// The next line of its stdout that contains `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        match self.stdout.find(text, Instant::now() + self.patience) {
            Ok(line) => line,
            Err(error) => self.fail(&format!("printed no line with {text:?} ({error})")),
        }
    }

    /// The next line of its stderr that contains `text`.
    #[track_caller]
    pub fn wait_for_stderr(&mut self, text: &str) -> String {
        match self.stderr.find(text, Instant::now() + self.patience) {
            Ok(line) => line,
            Err(error) => self.fail(&format!("printed no {text:?} on stderr ({error})")),
        }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory of ours.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    /// Closes its stdin and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + self.patience;
        if !(self.stdout.closes_by(deadline) && self.stderr.closes_by(deadline)) {
            self.fail("did not end in time");
        }
        let status = eventually("the program exits", || self.child.try_wait().unwrap());
        Finished { status, stdout: self.stdout.seen.clone(), stderr: self.stderr.seen.clone() }
    }

    /// The same, and requires exit status 0.
    #[track_caller]
    pub fn succeeds(self) -> Finished {
        let name = self.name.clone();
        let finished = self.finish();
        assert!(finished.status.success(), "{name} failed: {finished:?}");
        finished
    }

    #[track_caller]
    fn fail(&mut self, what: &str) -> ! {
        let status = self.stop();
        let deadline = Instant::now() + Duration::from_secs(1);
        self.stdout.closes_by(deadline);
        self.stderr.closes_by(deadline);
        let (stdout, stderr) = (self.stdout.seen.clone(), self.stderr.seen.clone());
        panic!("{} {what}: {:?}", self.name, Finished { status, stdout, stderr })
    }

    fn stop(&mut self) -> ExitStatus {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: `kill` touches no memory of ours. The group is the child's, not yet reaped.
            unsafe { libc::kill(-(self.pid() as i32), libc::SIGKILL) };
            _ = self.child.kill();
        }
        self.child.wait().expect("the child is ours to wait for")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A program's exit status and all of its output.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its exit status. Death by a signal fails the test.
    #[track_caller]
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| panic!("{self:?}"))
    }

    /// Its stdout as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl fmt::Debug for Finished {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
