//! What a job of a table needs beside room: the features of its nodes, licences, and the end of other jobs.

use hashbrown::HashMap;

use super::gangs::GANG;
use crate::trace::dependencies::{Graph, RowKind};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::log::Trace;
use crate::trace::logged_job::Constraint;
use crate::trace::text::header::{Column, Header};
use crate::trace::text::rows::{Cell, Row};

pub(super) static CONSTRAINT: Column = Column::plain("constraint constraints");
pub(super) static LICENCES: Column = Column::plain("licences licenses licence license");
pub(super) static AFTER: Column =
    Column::plain("after").or_else("dependency dependencies dependson");

/// Reads those columns. A cell's text is parsed only the first time that it occurs.
pub(super) struct Requirements {
    /// Each is `None` if its column is missing or passed over. The numbers are positions in the trace's lists.
    constraints: Option<HashMap<Box<str>, u32>>,
    licences: Option<HashMap<Box<str>, u32>>,
    graph: Option<Graph>,
}

impl Requirements {
    /// Licences, parents and gangs mean nothing without times, and are then passed over with a note.
    pub(super) fn new(header: &Header, has_times: bool, trace: &mut Trace) -> Self {
        for column in [&LICENCES, &AFTER, &GANG].into_iter().filter(|column| header.has(column)) {
            let note = || {
                format!("{} is ignored, as it means nothing without times", header.place_of(column))
            };
            trace.remarks.note_any((!has_times).then(note));
        }
        Self {
            constraints: header.has(&CONSTRAINT).then(HashMap::new),
            licences: (has_times && header.has(&LICENCES)).then(HashMap::new),
            graph: (has_times && header.has(&AFTER)).then(Graph::default),
        }
    }

    /// The position of the row's constraint in the trace's list, if it has one. `spans_nodes` says whether the job may run on several.
    #[inline]
    pub(super) fn constraint(
        &mut self,
        row: &Row<'_>,
        spans_nodes: bool,
        trace: &mut Trace,
    ) -> Result<Option<u32>, BadRow> {
        let position = parse_once(&mut self.constraints, row, &CONSTRAINT, |cell| {
            // Features match in any case, as models and partitions do.
            let selector = cell.text.to_lowercase().parse().map_err(|cause| {
                cell.error(format_args!("is not a constraint such as amd&ib or a100|h100: {cause}"))
            })?;
            trace.feature_constraints.push(Constraint { selector, spans_nodes: false });
            Ok(u32::try_from(trace.feature_constraints.len() - 1).expect("a file has fewer lines"))
        })?;
        if let Some(position) = position {
            trace.feature_constraints[position as usize].spans_nodes |= spans_nodes;
        }
        Ok(position)
    }

    /// The position of the row's licences in the trace's list; 0 for none.
    #[inline]
    pub(super) fn licences(&mut self, row: &Row<'_>, trace: &mut Trace) -> Result<u32, BadRow> {
        let read = |cell: Cell<'_>| Ok(trace.licences.intern(trace.pools.read(cell)?));
        Ok(parse_once(&mut self.licences, row, &LICENCES, read)?.unwrap_or(0))
    }

    pub(super) fn has_parents(&self) -> bool {
        self.graph.is_some()
    }

    /// Notes whom a row waits for, and what has become of it.
    pub(super) fn add_parents(
        &mut self,
        row: &Row<'_>,
        line: u64,
        id: &str,
        kind: RowKind,
    ) -> Result<(), ReadError> {
        let after = row.get(&AFTER).filter(|_| kind != RowKind::Bad);
        self.graph.as_mut().map_or(Ok(()), |graph| graph.add(line, id, after, kind))
    }

    /// Checks the parents, once every row has been read.
    pub(super) fn finish(self, header: &Header, trace: &mut Trace) -> Result<(), ReadError> {
        self.graph.map_or(Ok(()), |graph| trace.set_dependencies(graph, &header.place_of(&AFTER)))
    }
}

#[inline]
fn parse_once(
    parsed: &mut Option<HashMap<Box<str>, u32>>,
    row: &Row<'_>,
    column: &'static Column,
    parse: impl FnOnce(Cell<'_>) -> Result<u32, BadRow>,
) -> Result<Option<u32>, BadRow> {
    let Some(parsed) = parsed else { return Ok(None) };
    let Some(cell) = row.get(column).filter(|cell| !cell.is_unknown()) else { return Ok(None) };
    if let Some(&position) = parsed.get(cell.text) {
        return Ok(Some(position));
    }
    let position = parse(cell)?;
    parsed.insert(cell.text.into(), position);
    Ok(Some(position))
}
