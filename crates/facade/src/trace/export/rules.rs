//! The files that say how a site schedules, as they are or with a what-if's settings.

use std::collections::BTreeMap;
use std::io::Read;

use hashbrown::HashMap;
use resource_types::Time;

use super::config::{self, Config};
use super::folder::{ExportError, Folder};
use super::setting::{Scope, Setting, SettingError, nearest};
use super::{associations, calendar, partitions, qos};
use crate::sim::Slurm;
use crate::sim::slurm::{Association, Partition, Qos};
use crate::trace::Trace;
use crate::trace::error::quote;
use crate::trace::site::PartitionFacts;

pub(super) struct Rules {
    pub(super) config: Config,
    partitions: BTreeMap<String, Partition>,
    qos: BTreeMap<String, Qos>,
    associations: Option<Vec<Association>>,
}

impl Rules {
    /// Also returns what reading the jobs needs to know of each partition.
    pub(super) fn read<R: Read>(
        folder: &mut Folder<'_, R>,
    ) -> Result<(Self, HashMap<String, PartitionFacts>), ExportError> {
        let config = folder.optional("config.txt", config::read)?.unwrap_or_default();
        let (partitions, facts) = folder
            .optional("partitions.txt", |file| partitions::read(file, &config))?
            .unwrap_or_default();
        let qos = folder.optional("qos.txt", |file| qos::read(file, &config))?.unwrap_or_default();
        let associations =
            folder.optional("associations.txt", |file| associations::read(file, &config))?;
        Ok((Self { config, partitions, qos, associations }, facts))
    }

    /// Refuses a setting that names a partition, QOS, account or user which the files do not list.
    pub(super) fn check(&self, setting: &Setting) -> Result<(), SettingError> {
        let (cell, own) = (setting.cell(), (setting.scope, &*setting.name));
        let names_qos = ["Preempt", "QoS"].contains(&setting.field) && !cell.is_unknown();
        let others = cell.items().filter(|_| names_qos).map(|name| (Scope::Qos, name));
        for (scope, name) in [own].into_iter().chain(others) {
            let listed = || self.associations.iter().flatten();
            let (file, names): (_, Vec<_>) = match scope {
                Scope::Site | Scope::Scheduler => continue,
                Scope::Partition => ("partitions.txt", self.partitions.keys().collect()),
                Scope::Qos => ("qos.txt", self.qos.keys().collect()),
                Scope::Account => ("associations.txt", listed().map(|own| &own.account).collect()),
                Scope::User => ("associations.txt", listed().flat_map(|own| &own.user).collect()),
            };
            if !names.iter().any(|own| *own == name) {
                let found = nearest(name, names.into_iter(), |own| (*own).clone());
                let hint = found.map(|own| format!("; the nearest is {}", quote(own)));
                return Err(SettingError(format!(
                    "{setting}: {file} has no {} {}{}",
                    scope.prefix().unwrap_or_default(),
                    quote(name),
                    hint.unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    /// With the users that only `trace` knows.
    pub(super) fn into_slurm<R>(self, trace: &Trace, folder: &mut Folder<'_, R>) -> Slurm {
        let Self { config, partitions, qos, associations } = self;
        let (mut multifactor, origin) =
            (config.multifactor, trace.unix_start().unwrap_or_default());
        multifactor.boot = config.boot.map_or(Time::ZERO, |boot| calendar::since(boot, origin));
        let shares_count = multifactor.fair_share > 0.0;
        Slurm {
            multifactor,
            depth: config.depth,
            user_depth: config.user_depth,
            array_depth: config.array_depth,
            preemption: config.preemption,
            window: config.window,
            associations: associations::with_users_of(
                associations,
                trace,
                shares_count,
                &mut folder.notes,
            ),
            qos,
            partitions,
            past_use: None,
            unchanged: None,
            unmodelled: std::mem::take(&mut folder.unmodelled),
        }
    }
}
