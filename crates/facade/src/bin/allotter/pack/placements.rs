//! `--placements`: one CSV row for each pod offered, and for each size if its containers differ.

use std::collections::HashMap;
use std::path::Path;

use allotter::placement::Site;
use allotter::sim::Job;
use allotter::{Cluster, GPU};
use anyhow::Result;

use crate::output::CsvFile;
use crate::text;

const COLUMNS: [&str; 8] =
    ["pod", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec", "node", "gpus"];

pub(super) struct Placements<'a> {
    file: CsvFile,
    /// By the pod's line.
    models: &'a HashMap<Option<u64>, &'a str>,
}

impl<'a> Placements<'a> {
    pub(super) fn create(path: &Path, models: &'a HashMap<Option<u64>, &'a str>) -> Result<Self> {
        Ok(Self { file: CsvFile::create(path, &COLUMNS)?, models })
    }

    pub(super) fn add(&mut self, pod: &Job, sites: &[Site], cluster: &Cluster) {
        for (index, part) in pod.request().parts().iter().enumerate() {
            let (size, cards) = (part.size(), u64::from(part.devices()));
            let sites = sites.iter().filter(|site| site.part() == index);
            let row: [&str; COLUMNS.len()] = [
                &pod.label().to_string(),
                &size.cpu().to_string(),
                &size.memory().div_ceil(1 << 20).to_string(),
                &cards.to_string(),
                &size.get(GPU).checked_div(cards).unwrap_or(0).to_string(),
                self.models.get(&pod.line()).unwrap_or(&""),
                &text::nodes(sites.clone(), cluster).collect::<Vec<_>>().join(" "),
                &sites.filter(|_| cards > 0).map(text::cards).collect::<Vec<_>>().join(" "),
            ];
            self.file.row(&row);
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.file.finish()
    }
}
