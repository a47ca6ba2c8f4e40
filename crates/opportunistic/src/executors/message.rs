//! What the manager reports, and what the application must do.

use std::fmt;

use resource_types::{Resource, Shortfall, Time};

use crate::{Container, ContainerId, Locality, Nodes};

/// A profile's number: from 0, in the order in which they were [added](super::Executors::add_profile).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct ProfileId(u32);

impl ProfileId {
    /// The profile given to [`Executors::new`](super::Executors::new).
    pub const FIRST: Self = Self(0);

    /// The id of profile `number`.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn number(self) -> u32 {
        self.0
    }

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for ProfileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A container that the manager has given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant<Id = u64> {
    pub(super) container: Id,
    pub(super) host: String,
    pub(super) rack: String,
    pub(super) size: Resource,
    pub(super) profile: ProfileId,
}

impl<Id> Grant<Id> {
    /// The container, where it is, and the size actually given.
    pub fn new(
        container: Id,
        host: impl Into<String>,
        rack: impl Into<String>,
        size: Resource,
    ) -> Self {
        Self { container, host: host.into(), rack: rack.into(), size, profile: ProfileId::FIRST }
    }

    /// Says whose [demand](super::Demand::profile) it answers. Without that, or if there is no such
    /// profile, it goes to the first.
    #[must_use]
    pub fn for_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }
}

impl Grant<ContainerId> {
    /// The grant of a container that an [`Allocator`](crate::Allocator) has placed on `nodes`; `None` if its
    /// node has left them since.
    ///
    /// It is for the profile whose number is the request id of its ask, as
    /// [`Demand::apply_to`](super::Demand::apply_to) arranges.
    pub fn from_container(container: &Container, nodes: &Nodes) -> Option<Self> {
        let node = nodes.get(container.node())?;
        let profile = container.key().request_id().try_into().map_or(ProfileId::FIRST, ProfileId);
        let grant = Self::new(container.id(), node.host(), node.rack(), container.size().clone());
        Some(grant.for_profile(profile))
    }
}

/// How a container ended. Its executor is replaced in every case, but only a [failure](Self::is_failure) counts
/// against the application and the host, as in Spark's `YarnAllocator`.
///
/// ```
/// use opportunistic::executors::Exit;
///
/// assert_eq!(Exit::from_yarn(-104), Exit::OutOfMemory);
/// assert!(!Exit::OutOfMemory.is_failure() && Exit::from_yarn(1).is_failure());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// The application let it go, or its executor finished in good order.
    Released,
    /// It was taken away, for other work or with its node. Not the application's fault.
    Preempted,
    /// Its executor crashed or could not start.
    Failed,
    /// The manager killed it for using more memory than it was given. The task is to blame, and not the host.
    OutOfMemory,
    /// Its node lost its disks. The manager stops using such a node by itself.
    DisksFailed,
}

impl Exit {
    pub(super) const COUNT: usize = Self::DisksFailed as usize + 1;

    /// What the exit status of a YARN container means: one of `ContainerExitStatus`, or the process's own.
    pub const fn from_yarn(status: i32) -> Self {
        match status {
            // SUCCESS, KILLED_BY_APPMASTER and KILLED_AFTER_APP_COMPLETION
            0 | -105 | -107 => Self::Released,
            // ABORTED, PREEMPTED, KILLED_BY_RESOURCEMANAGER and KILLED_BY_CONTAINER_SCHEDULER
            -100 | -102 | -106 | -108 => Self::Preempted,
            // KILLED_EXCEEDED_VMEM and KILLED_EXCEEDED_PMEM
            -103 | -104 => Self::OutOfMemory,
            -101 => Self::DisksFailed,
            _ => Self::Failed,
        }
    }

    /// Whether it counts towards the failure limit and the exclusion of its host. Only [`Failed`](Self::Failed) does.
    pub const fn is_failure(self) -> bool {
        matches!(self, Self::Failed)
    }
}

/// An executor's number: from 1, in the order of launch, and never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct ExecutorId(u64);

impl ExecutorId {
    /// The id of executor `number`.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An executor and its container.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Executor<Id = u64> {
    pub(super) id: ExecutorId,
    pub(super) grant: Grant<Id>,
    pub(super) locality: Locality,
    pub(super) running: bool,
}

impl<Id> Executor<Id> {
    /// Its number.
    pub fn id(&self) -> ExecutorId {
        self.id
    }

    /// Its profile.
    pub fn profile(&self) -> ProfileId {
        self.grant.profile
    }

    /// The manager's id for its container.
    pub fn container(&self) -> &Id {
        &self.grant.container
    }

    /// The host that it is on.
    pub fn host(&self) -> &str {
        &self.grant.host
    }

    /// That host's rack.
    pub fn rack(&self) -> &str {
        &self.grant.rack
    }

    /// Its container's size, which may be more than was asked.
    pub fn size(&self) -> &Resource {
        &self.grant.size
    }

    /// The kind of preference that its container met.
    pub fn locality(&self) -> Locality {
        self.locality
    }

    /// Whether it has been [reported up](super::Executors::handle_launched).
    pub fn is_running(&self) -> bool {
        self.running
    }
}

/// Something for the application to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action<Id = u64> {
    /// Start this executor in its container.
    Launch(Executor<Id>),
    /// Hand a container back to the manager.
    #[non_exhaustive]
    Release {
        /// The manager's id for it.
        container: Id,
        /// Why it is not wanted.
        cause: ReleaseCause,
    },
    /// The failure limit is reached. Live executors stay, but no more are asked for.
    #[non_exhaustive]
    GiveUp {
        /// How many failures there were.
        failures: u32,
    },
    /// Every one of the manager's [hosts](super::Executors::set_host_count) is excluded, so no executor can start.
    /// Wait, [forgive](super::Executors::forgive) them, or end the application as Spark does.
    #[non_exhaustive]
    AllExcluded {
        /// When the first host returns.
        until: Time,
    },
}

/// Why a container is handed back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReleaseCause {
    /// It is smaller than an executor with its overhead.
    #[non_exhaustive]
    Undersized {
        /// What an executor needs, and what was granted.
        shortfall: Shortfall,
    },
    /// No more executors are wanted.
    Surplus,
    /// Its executor was [released](super::Executors::release).
    Chosen,
    /// Its executor was above the target, and had no task for the [idle timeout](super::Scaling).
    Idle,
    /// Its executor was not up within the [launch timeout](super::Executors::with_launch_timeout).
    LaunchTimeout,
    /// It was granted on an [excluded](super::Executors::with_host_exclusion) host.
    Excluded,
}
