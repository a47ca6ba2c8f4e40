//! The reservations and tenants files, which are read again when they change.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use allotter::config::{ConfigError, Reservations};
use allotter::{Cluster, Time};
use anyhow::Result;

use super::process::log;
use crate::kube::settings::{Files, Tenancy};
use crate::{input, output};

/// The last good text of each file, by its kind.
pub(super) type Texts = BTreeMap<String, String>;

pub(crate) struct OpenFiles {
    files: Vec<File>,
    gpu_resource: String,
    in_force: Files,
}

#[derive(Clone, Copy)]
enum Kind {
    Reservations,
    Tenants,
}

struct File {
    kind: Kind,
    path: PathBuf,
    /// The text that is in force.
    good: Option<String>,
    /// What was wrong with it when it was last read.
    error: Option<anyhow::Error>,
    /// Its stamp when it was last read, and when it was last looked at.
    read_at: Stamp,
    seen: Stamp,
}

/// When it was modified, and its length; `None` if it is not there. A `ConfigMap` swaps in another file, behind a link.
type Stamp = Option<(SystemTime, u64)>;

impl OpenFiles {
    pub(crate) fn open(
        reservations: Option<&Path>,
        tenants: Option<&Path>,
        gpu_resource: &str,
    ) -> Self {
        let (mut files, mut in_force) = (Vec::new(), Files::default());
        for (kind, path) in [(Kind::Reservations, reservations), (Kind::Tenants, tenants)] {
            let Some(path) = path else { continue };
            let mut file = File {
                kind,
                path: path.to_owned(),
                good: None,
                error: None,
                read_at: None,
                seen: None,
            };
            file.read(gpu_resource, &mut in_force);
            files.push(file);
        }
        Self { files, gpu_resource: gpu_resource.to_owned(), in_force }
    }

    pub(super) fn in_force(&self) -> Files {
        self.in_force.clone()
    }

    pub(super) fn texts(&self) -> Texts {
        self.files
            .iter()
            .filter_map(|file| Some((file.kind.name().to_owned(), file.good.clone()?)))
            .collect()
    }

    /// For each kind of file, whether it was good when it was last read.
    pub(crate) fn health(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.files.iter().map(|file| (file.kind.name(), file.error.is_none()))
    }

    /// Puts the text that an earlier leader had in force in the place of each file that is bad.
    ///
    /// # Errors
    ///
    /// Says what is wrong with a file of which there is no good text at all.
    pub(crate) fn fall_back(&mut self, earlier: &Texts) -> Result<()> {
        for file in &mut self.files {
            let Some(error) = &file.error else { continue };
            let text =
                earlier.get(file.kind.name()).filter(|&text| file.good.as_ref() != Some(text));
            if let Some(text) = text.filter(|text| {
                file.kind.apply(text, &self.gpu_resource, &mut self.in_force).is_ok()
            }) {
                output::log_warning(&format!("{error:#}; the last good file stays in force"));
                file.good = Some(text.clone());
            }
        }
        self.files
            .iter_mut()
            .filter(|file| file.good.is_none())
            .find_map(|file| file.error.take())
            .map_or(Ok(()), Err)
    }

    /// Reads the files that have changed, and returns whether other rules are in force now. Unless it `hurries`, a file must have
    /// stayed the same since the last look, because half a file can be a valid one.
    pub(super) fn refresh(&mut self, hurries: bool) -> bool {
        let mut has_changed = false;
        for file in &mut self.files {
            let stamp = stamp(&file.path);
            if (std::mem::replace(&mut file.seen, stamp) != stamp && !hurries)
                || file.read_at == stamp
            {
                continue;
            }
            file.read(&self.gpu_resource, &mut self.in_force);
            match &file.error {
                None => log(&format!("{} has been read again", file.path.display())),
                Some(error) => {
                    output::log_warning(&format!("{error:#}; the last good file stays in force"));
                }
            }
            has_changed |= file.error.is_none();
        }
        has_changed
    }
}

impl File {
    fn read(&mut self, gpu_resource: &str, in_force: &mut Files) {
        self.read_at = stamp(&self.path);
        self.seen = self.read_at;
        let read = input::read_toml(&self.path, |text| {
            self.kind.apply(text, gpu_resource, in_force).map(|()| text.to_owned())
        });
        self.error = read.map(|text| self.good = Some(text)).err();
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Reservations => "reservations",
            Self::Tenants => "tenants",
        }
    }

    /// Puts a text in force, if it is good.
    fn apply(
        self,
        text: &str,
        gpu_resource: &str,
        in_force: &mut Files,
    ) -> Result<(), ConfigError> {
        match self {
            Self::Reservations => {
                let file = Reservations::parse(text)?;
                // Some mistakes show only when an agent tries the entry.
                file.reserve_on(&mut Cluster::new(file.schema().clone()), Time::ZERO)?;
                in_force.reservations = Some(Rc::new(file));
            }
            Self::Tenants => in_force.tenancy = Some(Rc::new(Tenancy::parse(text, gpu_resource)?)),
        }
        Ok(())
    }
}

fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok()?;
    // A pipe has nothing more to give.
    Some(if metadata.is_file() {
        (metadata.modified().ok()?, metadata.len())
    } else {
        (SystemTime::UNIX_EPOCH, 0)
    })
}
