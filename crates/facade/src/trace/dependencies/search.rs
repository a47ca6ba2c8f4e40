//! Finding the rows whose parents can never all end, by a depth-first search that keeps its own stack, as chains can be long.

use std::ops::Range;

use hashbrown::HashMap;

use super::{Graph, RowKind};

/// What is wrong with a row, and the number of the parent that shows it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    Unknown(u32),
    Circle(u32),
    /// A row with the parent's id is bad.
    Skipped(u32),
}

#[derive(Clone, Copy)]
enum State {
    Unseen,
    /// It is on the path, at this depth.
    Open(u32),
    Good,
    Bad,
}

/// An id on the path of the search, each of which is a parent of the one before.
struct Step {
    id: u32,
    /// The row of that id which is being looked at, and those of its parents that are still to be.
    row: Option<u32>,
    parents: Range<u32>,
    is_bad: bool,
    /// The least depth on the path to which its rows lead back; `u32::MAX` if they do not.
    leads_back_to: u32,
}

/// Returns the ids, each after those that it waits for, and the first fault of each row that has one, by position. It takes
/// time in proportion to the rows and their parents.
pub(super) fn sort(graph: &Graph) -> (Vec<u32>, HashMap<u32, Fault>) {
    let mut states = vec![State::Unseen; graph.ids.len()];
    let (mut order, mut faults, mut path) = (Vec::new(), HashMap::new(), Vec::<Step>::new());
    for root in &graph.rows {
        if matches!(states[root.id as usize], State::Unseen) {
            states[root.id as usize] = State::Open(0);
            path.push(Step::new(root.id, graph));
        }
        while let Some(step) = path.last_mut() {
            let Some(row) = step.row else {
                let Step { id, is_bad, leads_back_to, .. } = *step;
                path.pop();
                states[id as usize] = if is_bad { State::Bad } else { State::Good };
                order.push(id);
                let is_circle = (leads_back_to as usize) < path.len();
                if let Some(child) = path.last_mut().filter(|_| is_bad) {
                    child.leads_back_to = child.leads_back_to.min(leads_back_to);
                    let fault = if is_circle { Fault::Circle(id) } else { Fault::Skipped(id) };
                    child.fail(fault, &mut faults);
                }
                continue;
            };
            let Some(parent) = step.parents.next().map(|at| graph.parents[at as usize]) else {
                step.turn_to(graph.rows[row as usize].namesake, graph);
                continue;
            };
            let id = &graph.ids[parent as usize];
            match states[parent as usize] {
                State::Good => {}
                State::Bad => step.fail(Fault::Skipped(parent), &mut faults),
                State::Open(depth) => {
                    step.leads_back_to = step.leads_back_to.min(depth);
                    step.fail(Fault::Circle(parent), &mut faults);
                }
                State::Unseen if id.last_row.is_some() => {
                    states[parent as usize] = State::Open(super::narrow(path.len()));
                    path.push(Step::new(parent, graph));
                }
                State::Unseen if id.is_placeholder => {}
                State::Unseen => step.fail(Fault::Unknown(parent), &mut faults),
            }
        }
    }
    (order, faults)
}

impl Step {
    fn new(id: u32, graph: &Graph) -> Self {
        let mut step =
            Self { id, row: None, parents: 0..0, is_bad: false, leads_back_to: u32::MAX };
        step.turn_to(graph.ids[id as usize].last_row, graph);
        step
    }

    fn turn_to(&mut self, position: Option<u32>, graph: &Graph) {
        self.row = position;
        if let Some(row) = position.map(|position| &graph.rows[position as usize]) {
            self.parents = row.parents.clone();
            self.is_bad |= row.kind == RowKind::Bad;
        }
    }

    /// A fault of the row's own takes the place of one that it only has from a parent.
    fn fail(&mut self, fault: Fault, faults: &mut HashMap<u32, Fault>) {
        self.is_bad = true;
        let Some(row) = self.row else { return };
        let first = faults.entry(row).or_insert(fault);
        if matches!(first, Fault::Skipped(_)) {
            *first = fault;
        }
    }
}
