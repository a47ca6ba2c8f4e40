//! The stored form of a request.

use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Resource, Span};
use rle_plan::ReservationId;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CounterId, GPU, JobId, NodeSet, Owner, Part, Request, Selector, Sharing};
use crate::stored::{Format, read_either_format};

/// `S` stands for a set of nodes: the set itself, or among many requests its position in [`NodeSets`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename = "Request", deny_unknown_fields)]
pub(crate) struct StoredRequest<S> {
    pub(crate) job: JobId,
    parts: Vec<StoredPart<S>>,
    time_limit: Option<Span>,
    priority: i32,
    class: Class,
    never_preempting: bool,
    protected: bool,
    reservation: Option<ReservationId>,
    eligible: Option<S>,
    preferred: Option<S>,
    tenant: Option<String>,
    user: Option<String>,
    within: Option<String>,
    near: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename = "Part", deny_unknown_fields)]
struct StoredPart<S> {
    size: Resource,
    devices: u32,
    gang: u32,
    apart: bool,
    models: Vec<String>,
    in_one_group: bool,
    eligible: Option<S>,
}

/// What format 2 has beyond a [`StoredRequest`], which then describes the first alternative.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequestAdditions<S> {
    permanent: bool,
    sharing: Sharing,
    charges: Vec<(CounterId, u64)>,
    first: Constraints,
    alternatives: Vec<(StoredRequest<S>, Constraints)>,
    chosen: Option<usize>,
}

/// What format 2 adds to each alternative.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Constraints {
    selector: Option<Selector>,
    /// The positions of the parts that are made of tasks.
    tasks: Vec<usize>,
}

/// A request's form, with the additions if format 1 cannot say everything.
pub(crate) type Both<S> = (StoredRequest<S>, Option<Box<RequestAdditions<S>>>);

/// The sets of nodes that many requests name, each once.
#[derive(Default)]
pub(crate) struct NodeSets(HashMap<NodeSet, usize>);

impl NodeSets {
    pub(crate) fn store(&mut self, request: &Request) -> Both<usize> {
        store(request, |set| {
            let next = self.0.len();
            *self.0.entry(set.clone()).or_insert(next)
        })
    }

    pub(crate) fn into_list(self) -> Vec<NodeSet> {
        let mut sets: Vec<_> = self.0.into_iter().collect();
        sets.sort_unstable_by_key(|&(_, position)| position);
        sets.into_iter().map(|(set, _)| set).collect()
    }
}

impl StoredRequest<usize> {
    pub(crate) fn load(
        self,
        additions: Option<Box<RequestAdditions<usize>>>,
        sets: &[NodeSet],
    ) -> Result<Request, String> {
        load((self, additions), |position| {
            sets.get(position).cloned().ok_or_else(|| format!("there is no node set {position}"))
        })
    }
}

fn store<S>(request: &Request, mut set: impl FnMut(&NodeSet) -> S) -> Both<S> {
    let mut one = |request: &Request| {
        let tasks = request.parts().iter().enumerate().filter(|(_, part)| part.is_tasks());
        let tasks = tasks.map(|(position, _)| position).collect();
        (
            StoredRequest::new(request, &mut set),
            Constraints { selector: request.selector().cloned(), tasks },
        )
    };
    let (stored, first) = one(&request.choose(Some(0)));
    let additions = RequestAdditions {
        permanent: request.is_permanent,
        sharing: request.sharing(),
        charges: request.charges().collect(),
        first,
        alternatives: request.alternatives().skip(1).map(|request| one(&request)).collect(),
        chosen: request.chosen(),
    };
    let is_plain = !(additions.permanent || request.is_exclusive())
        && additions.charges.is_empty()
        && additions.first == Constraints::default()
        && additions.alternatives.is_empty();
    (stored, (!is_plain).then(|| Box::new(additions)))
}

fn load<S>(
    (stored, additions): Both<S>,
    set: impl Fn(S) -> Result<NodeSet, String>,
) -> Result<Request, String> {
    let Some(additions) = additions else { return stored.build(set) };
    let RequestAdditions { permanent, sharing, charges, first, alternatives, chosen } = *additions;
    let one = |stored: StoredRequest<S>, Constraints { selector, tasks }| {
        let request = stored.build(&set)?;
        let is_shared =
            |&part: &usize| request.parts().get(part).is_some_and(|part| !part.is_apart());
        if let Some(part) = tasks.iter().find(|part| !is_shared(part)) {
            return Err(format!("part {part} cannot be made of tasks"));
        }
        Ok(request.change(|needs| {
            needs.selector.clone_from(&selector);
            for &position in &tasks {
                let part = &mut needs.parts.as_mut()[position];
                *part = part.clone().with_tasks(part.gang());
            }
        }))
    };
    let mut request = one(stored, first)?.with_sharing(sharing);
    for (counter, amount) in charges {
        request = request.with_charge(counter, amount);
    }
    if let Some(chosen) =
        chosen.filter(|&chosen| alternatives.is_empty() || chosen > alternatives.len())
    {
        return Err(format!("it has no alternative {chosen}"));
    }
    for (stored, constraints) in alternatives {
        request = request.or(one(stored, constraints)?);
    }
    if permanent && request.limit < Span::MAX {
        return Err("a job with a time limit cannot be permanent".into());
    }
    Ok(Request { is_permanent: permanent, ..request.choose(chosen) })
}

impl<S> StoredRequest<S> {
    fn new(request: &Request, mut set: impl FnMut(&NodeSet) -> S) -> Self {
        let part = |part: &Part| StoredPart {
            size: part.size().clone(),
            devices: part.devices(),
            gang: part.gang(),
            apart: part.is_apart(),
            models: part.models().map(Into::into).collect(),
            in_one_group: part.is_in_one_group(),
            eligible: part.eligible().map(&mut set),
        };
        Self {
            job: request.job,
            parts: request.parts().iter().map(part).collect(),
            time_limit: Some(request.limit).filter(|&limit| limit < Span::MAX),
            priority: request.priority,
            class: request.class,
            never_preempting: !request.may_preempt,
            protected: request.is_protected,
            reservation: request.needs.reservation,
            eligible: request.eligible().map(&mut set),
            preferred: request.preferred().map(&mut set),
            tenant: request.tenant().map(Into::into),
            user: request.user().map(Into::into),
            within: request.required_level().map(Into::into),
            near: request.preferred_level().map(Into::into),
        }
    }

    fn build(self, set: impl Fn(S) -> Result<NodeSet, String>) -> Result<Request, String> {
        let mut parts = self.parts.into_iter().map(|part| part.build(&set));
        let mut request = Request::from_part(self.job, parts.next().ok_or("it has no parts")??);
        for part in parts {
            request = request.with_part(part?);
        }
        if let Some(level) = self.within {
            request = request.within(&level);
        }
        if let Some(level) = self.near {
            request = request.near(&level);
        }
        let (eligible, preferred) =
            (self.eligible.map(&set).transpose()?, self.preferred.map(&set).transpose()?);
        let request = request.change(|needs| {
            (needs.reservation, needs.eligible, needs.preferred) =
                (self.reservation, eligible.clone(), preferred.clone());
        });
        Ok(Request {
            limit: self.time_limit.unwrap_or(Span::MAX),
            priority: self.priority,
            class: self.class,
            may_preempt: !self.never_preempting,
            is_protected: self.protected,
            owner: Owner::new(&self.tenant.unwrap_or_default(), &self.user.unwrap_or_default()),
            ..request
        })
    }
}

impl<S> StoredPart<S> {
    fn build(self, set: impl Fn(S) -> Result<NodeSet, String>) -> Result<Part, String> {
        let (amount, devices) = (self.size.get(GPU), self.devices);
        let mut part = Part::new(self.size).with_models(self.models);
        if part.devices() != devices {
            let slots = amount
                .checked_div(devices.into())
                .filter(|&slots| slots > 0 && slots * u64::from(devices) == amount);
            let slots = slots.and_then(|slots| slots.try_into().ok());
            part = part.with_devices(
                devices,
                slots
                    .ok_or_else(|| format!("{amount} slots do not make {devices} equal shares"))?,
            );
        }
        if self.in_one_group {
            part = part.in_one_group();
        }
        if let Some(nodes) = self.eligible {
            part = part.with_eligible(set(nodes)?);
        }
        Ok(if self.apart { part.with_gang_apart(self.gang) } else { part.with_gang(self.gang) })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Request", deny_unknown_fields)]
struct Versioned {
    version: Format,
    request: StoredRequest<NodeSet>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    additions: Option<Box<RequestAdditions<NodeSet>>>,
}

/// Carries a format version: 2, or 1 if that can say everything.
impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (request, additions) = store(self, NodeSet::clone);
        let version = if additions.is_some() { Format::Two } else { Format::One };
        Versioned { version, request, additions }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Request {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Versioned { version, request, additions } =
            read_either_format(deserializer, "Request", &["version", "request", "additions"])?;
        let job = request.job;
        let request = if additions.is_some() && version == Format::One {
            Err("its fields are not those of its format version".to_owned())
        } else {
            load((request, additions), Ok)
        };
        request.map_err(|cause| Error::custom(format_args!("job {job}: {cause}")))
    }
}

/// A list of ids, lowest first.
impl Serialize for NodeSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for NodeSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::<NodeId>::deserialize(deserializer)?.into_iter().collect())
    }
}
