//! The reservations and tenants files, which are read again when they change.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use allotter::config::Reservations;
use allotter::{Cluster, Time};
use anyhow::{Context, Result};

use super::log;
use super::scheduler::{Rules, Tenancy};
use crate::{input, output};

pub(super) struct Files {
    reservations: Option<File<Reservations>>,
    tenancy: Option<File<Tenancy>>,
}

type Reader<T> = Box<dyn Fn(&Path) -> Result<T>>;

struct File<T> {
    path: PathBuf,
    read: Reader<T>,
    in_force: Rc<T>,
    /// Its stamp when it was last read, and when it was last looked at.
    read_at: Stamp,
    seen: Stamp,
}

/// When it was modified, and its length; `None` if it is not there. A `ConfigMap` swaps in another file, behind a link.
type Stamp = Option<(SystemTime, u64)>;

impl Files {
    pub(super) fn open(
        reservations: Option<&Path>,
        tenants: Option<&Path>,
        gpu_resource: &str,
    ) -> Result<Self> {
        let gpu_resource = gpu_resource.to_owned();
        let read_tenancy =
            move |path: &Path| input::read_toml(path, |text| Tenancy::parse(text, &gpu_resource));
        Ok(Self {
            reservations: reservations
                .map(|path| File::open(path, Box::new(read_reservations)))
                .transpose()?,
            tenancy: tenants.map(|path| File::open(path, Box::new(read_tenancy))).transpose()?,
        })
    }

    pub(super) fn rules(&self) -> Rules {
        Rules {
            reservations: self.reservations.as_ref().map(|file| Rc::clone(&file.in_force)),
            tenancy: self.tenancy.as_ref().map(|file| Rc::clone(&file.in_force)),
        }
    }

    /// Returns whether the rules have changed.
    pub(super) fn refresh(&mut self) -> bool {
        let has_reservations = self.reservations.as_mut().is_some_and(File::refresh);
        self.tenancy.as_mut().is_some_and(File::refresh) || has_reservations
    }
}

impl<T> File<T> {
    fn open(path: &Path, read: Reader<T>) -> Result<Self> {
        let stamp = stamp(path);
        Ok(Self {
            path: path.to_owned(),
            in_force: Rc::new(read(path)?),
            read,
            read_at: stamp,
            seen: stamp,
        })
    }

    /// It is read only once it has stayed the same between two looks, since half a file can be a valid one.
    fn refresh(&mut self) -> bool {
        let stamp = stamp(&self.path);
        if std::mem::replace(&mut self.seen, stamp) != stamp
            || std::mem::replace(&mut self.read_at, stamp) == stamp
        {
            return false;
        }
        match (self.read)(&self.path) {
            Ok(contents) => {
                log(&format!("{} has been read again", self.path.display()));
                self.in_force = Rc::new(contents);
                true
            }
            Err(error) => {
                output::log_warning(&format!(
                    "{error:#}; the file as it was before stays in force"
                ));
                false
            }
        }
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

fn read_reservations(path: &Path) -> Result<Reservations> {
    let file = input::read_reservations(path)?;
    // Some mistakes show only when an agent tries the entry.
    let trial = file.reserve_on(&mut Cluster::new(file.schema().clone()), Time::ZERO);
    trial.with_context(|| path.display().to_string())?;
    Ok(file)
}
