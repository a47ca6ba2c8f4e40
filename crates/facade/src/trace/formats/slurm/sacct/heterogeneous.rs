//! Gathering the components of a heterogeneous job, which `sacct` lists as `12+0`, `12+1` and so on.

use hashbrown::HashMap;

use crate::trace::error::ReadError;
use crate::trace::log::Trace;
use crate::trace::logged_job::JobOrSkip;

/// For each such job's number, its position in the trace and the components that it has so far.
#[derive(Default)]
pub(super) struct Heterogeneous(HashMap<u64, (usize, Vec<u32>)>);

impl Heterogeneous {
    pub(super) fn add(&mut self, job: JobOrSkip, trace: &mut Trace) -> Result<(), ReadError> {
        let numbers = job.as_ref().ok().filter(|job| !job.run.is_zero()).and_then(|job| {
            let (number, component) = job.name.as_ref()?.split_once('+')?;
            number.parse().ok().zip(component.parse().ok())
        });
        let (Some((number, component)), Ok(logged)) = (numbers, &job) else {
            return trace.add(job);
        };
        match self.0.get_mut(&number) {
            // A component that comes again belongs to a later run.
            Some((position, known)) if !known.contains(&component) => {
                if known.len() == Trace::MOST_COMPONENTS {
                    let (what, most) = ("components of one job", Trace::MOST_COMPONENTS as u64);
                    return Err(ReadError::TooLarge { line: logged.line, what, most });
                }
                known.push(component);
                trace.add_component(*position, logged.clone());
                Ok(())
            }
            _ => {
                self.0.insert(number, (trace.len(), vec![component]));
                trace.add(job)
            }
        }
    }
}
