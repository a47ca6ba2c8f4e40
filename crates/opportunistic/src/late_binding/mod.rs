//! Late binding: queue on several nodes for each task, and run it on the first that has room.
//!
//! This is Sparrow's protocol (Ousterhout et al., SOSP 2013), and it needs no view of the load. A
//! [`Binder`] holds one job's tasks, and each node has its [`Offers`].
//!
//! | step | the job's side | the node's side |
//! | --- | --- | --- |
//! | probe | places [`wanted`](Binder::wanted) containers, [notes](Binder::probe) each and sends it | [notes](Offers::handle_probe) it and queues it |
//! | offer | | when it [starts](Offers::handle_started), offers its room |
//! | bind | answers with a task, while there are any | [runs](Action::Run) the task, and reports its end |
//! | cancel | withdraws the other probes | [releases](Action::Release) them |
//!
//! A node that has room beyond the probe's should [offer that too](Offers::handle_spare), up to the
//! job's [unbound](Binder::unbound) tasks. Room that is free now is worth more than a place in another
//! queue. The `threads` example has both sides in full.
//!
//! Tasks can be [added](Binder::add_tasks) and [cancelled](Binder::cancel_task) at any time. One that
//! [crashes](Offers::handle_failed) is [tried again](Binder::with_retries) a few times, and then
//! [given up](Binder::poll_failed). The `retries` example shows all three.
//!
//! # Faults
//!
//! Messages may be repeated, reordered and lost. To recover from losses, call `tick` on both sides
//! at one steady interval, well above a round trip. Each task that is not cancelled is reported exactly once,
//! as finished or as failed. It also runs to its end only once, and crashes no more often than its retries allow,
//! unless its node restarts, is [declared lost](Binder::handle_node_lost), or is cut off for the whole timeout.
//!
//! ```
//! use opportunistic::late_binding::{Action, Binder, Offers};
//! use opportunistic::{ContainerId, NodeId};
//!
//! let (mut binder, mut offers) = (Binder::new(1, 2), Offers::new());
//! let [busy, idle] = [0, 1].map(NodeId::new);
//! let [slow, quick] = [0, 1].map(|sequence| ContainerId::new(0, sequence));
//! assert_eq!(binder.wanted(), 2);
//! binder.probe(busy, slow);
//! binder.probe(idle, quick);
//!
//! // On the idle node, the probe starts at once.
//! assert!(offers.handle_probe("job", quick));
//! offers.handle_started(quick);
//! let Some(Action::Send { message: offer, .. }) = offers.poll_action() else { panic!() };
//!
//! // The job answers with its task, and cancels the other probe.
//! binder.handle_message(idle, offer);
//! let (_, bind) = binder.poll_message().unwrap();
//! assert_eq!(binder.poll_message().map(|(node, _)| node), Some(busy));
//!
//! offers.handle_message("job", bind);
//! assert!(matches!(offers.poll_action(), Some(Action::Run { task: 0, .. })));
//! offers.handle_finished(quick);
//! let Some(Action::Send { message: finished, .. }) = offers.poll_action() else { panic!() };
//! assert_eq!(binder.handle_message(idle, finished), Some(0));
//! assert_eq!(binder.unfinished(), 0);
//! ```

mod binder;
mod message;
mod offers;
mod tasks;

pub use self::binder::Binder;
pub use self::message::{OfferId, ToBinder, ToNode};
pub use self::offers::{Action, Offers};
