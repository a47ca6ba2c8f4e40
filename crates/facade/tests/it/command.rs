//! Running the binary in a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder with the sample traces.
    pub(crate) fn with_samples() -> Self {
        let samples =
            fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/traces")).unwrap();
        samples.map(Result::unwrap).fold(Self::new(), |folder, sample| {
            folder.with(sample.file_name().to_str().unwrap(), fs::read(sample.path()).unwrap())
        })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_allotter"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    /// The JSON of a run that must succeed.
    pub(crate) fn json(&self, arguments: &str) -> serde_json::Value {
        let outcome = self.run(&format!("{arguments} --json"));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    /// Each job's start in seconds, in a replay with these arguments.
    pub(crate) fn starts(&self, arguments: &str) -> BTreeMap<String, u64> {
        self.run(&format!("replay --schedule out.csv {arguments}"));
        let start = |row: &str| {
            let cells: Vec<_> = row.split(',').collect();
            (cells[0].to_owned(), cells[2].parse().unwrap())
        };
        self.read("out.csv").lines().skip(1).map(start).collect()
    }

    /// The arguments, both outputs and the status, for a snapshot.
    pub(crate) fn transcript(&self, arguments: &str) -> String {
        let Outcome { status, stdout, stderr } = self.run(arguments);
        format!("$ allotter {arguments}\n{stdout}{stderr}[status {}]\n", status.unwrap_or(-1))
    }
}
