//! Teams that share a cluster: their tree, weights, guarantees and limits.
//!
//! A [`Cluster`](crate::Cluster) that has been [given](crate::Cluster::set_tenants) tenants keeps their use, and a
//! [`Queue`](crate::Queue) on it serves them in turn, holds them to their limits and preempts for them.
//!
//! ```
//! use allotter::cluster::Event;
//! use allotter::queue::Policy;
//! use allotter::tenants::{Tenant, Tenants};
//! use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Queue, Request, Resource};
//!
//! let gpus = |count: u64| Resource::ZERO.with(GPU, count * 1000);
//! let mut cluster = Cluster::new(allotter::schema());
//! cluster.add_node(NodeSpec::new("machine", gpus(8)))?;
//! let teams = ["vision", "speech"].map(|name| Tenant::new(name).with_guarantee(GPU, 4000));
//! cluster.set_tenants(Tenants::new(teams)?.with_reclaim());
//!
//! let (mut queue, mut placement) = (Queue::new(Policy::Easy), Placement::best_fit());
//! for (tenant, ids) in [("vision", 1..9), ("speech", 9..11)] {
//!     for id in ids {
//!         queue.push(Request::new(JobId::new(id), gpus(1)).with_tenant(tenant), &cluster)?;
//!     }
//!     queue.schedule(&mut cluster, &mut placement);
//! }
//!
//! // Vision borrowed four cards, and its newest two jobs give theirs back.
//! let mut stopped = Vec::new();
//! while let Some(Event::Stop { job, .. }) = cluster.poll_event() {
//!     stopped.push(job.number());
//! }
//! assert_eq!(stopped, [8, 7]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accounts;
mod error;
mod history;
mod limit;
mod no_reclaim;
mod rights;
#[cfg(feature = "serde")]
mod stored;
mod tenant;
mod tree;
mod usage;

pub(crate) use accounts::{AccountId, Accounts};
pub use error::TenantsError;
pub use limit::Excess;
pub use no_reclaim::NoReclaim;
pub(crate) use rights::{Fit, Ground, Loser, Losses, Rights};
#[cfg(feature = "serde")]
pub(crate) use stored::StoredTenants;
pub use tenant::Tenant;
pub use tree::Tenants;
pub use usage::Usage;
