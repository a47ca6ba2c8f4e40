//! An API server for the tests, which carries out the scheduler's calls and has its watches show them.

use super::*;
use crate::kube::watched::{Stored, Stores};

/// Calls a generic function for every kind of object other than pods.
macro_rules! for_each_kind {
    ($function:ident($($argument:expr),*)) => {
        $function::<NodeObject>($($argument),*);
        $function::<JobObject>($($argument),*);
        $function::<BudgetObject>($($argument),*);
        $function::<PodGroupObject>($($argument),*);
        $function::<WorkloadObject>($($argument),*);
        $function::<VolcanoGroupObject>($($argument),*);
        $function::<VolumeClaimObject>($($argument),*);
        $function::<VolumeObject>($($argument),*);
        $function::<StorageClassObject>($($argument),*);
        $function::<CsiNodeObject>($($argument),*);
        $function::<AttachmentObject>($($argument),*);
        $function::<DeviceClaimObject>($($argument),*);
        $function::<DeviceClassObject>($($argument),*);
        $function::<SliceObject>($($argument),*);
        $function::<TaintRuleObject>($($argument),*);
    };
}

fn kind_of<T: Served>() -> String {
    T::url_path(&T::VERSIONS[0], None)
}

/// Shows an object to the stores, if it is of this kind.
fn show_if<T: Stored>(kind: &str, object: &Value, stores: &mut Stores) {
    if kind == kind_of::<T>() {
        T::handle(Change::Put(serde_json::from_value(object.clone()).unwrap()), stores);
    }
}

fn end_list<T: Stored>(stores: &mut Stores) {
    T::handle(Change::Listed, stores);
}

pub(crate) fn end_lists(stores: &mut Stores) {
    for_each_kind!(end_list(stores));
}

/// One whose lists have all come, and were empty.
pub(super) fn new_leader(
    settings: &Rc<Settings>,
    files: &Files,
    memory: Memory,
    now: Time,
) -> Scheduler {
    let mut watched = Watched::new(settings, Some(START));
    end_lists(&mut watched.stores);
    watched.handle_pod(Change::Listed, now);
    Scheduler::new(Rc::clone(settings), files.clone(), memory, watched, now)
}

impl World {
    /// Kills the scheduler. The next knows the objects, and what the last has stored.
    pub(super) fn change_leader(&mut self) {
        let memory =
            serde_json::from_str(&serde_json::to_string(&self.scheduler.memory()).unwrap())
                .unwrap();
        self.scheduler = new_leader(&self.settings, &self.files, memory, self.now);
        for ((kind, _), object) in &self.objects {
            for_each_kind!(show_if(kind, object, &mut self.scheduler.watched.stores));
        }
        for name in self.pods.keys().cloned().collect::<Vec<_>>() {
            self.pod(&name, &json!({}));
        }
    }

    pub(super) fn get<T: Served>(&self, key: &str) -> &Value {
        &self.objects[&(kind_of::<T>(), key.to_owned())]
    }

    pub(super) fn all<T: Served>(&self) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(|((kind, _), _)| *kind == kind_of::<T>())
            .map(|(_, object)| object)
    }

    pub(super) fn put<T: Served>(&mut self, object: Value) {
        self.store(kind_of::<T>(), object);
    }

    fn store(&mut self, kind: String, mut object: Value) {
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str());
        let key = (kind, [namespace, name].into_iter().flatten().collect::<Vec<_>>().join("/"));
        let old = self
            .objects
            .get(&key)
            .and_then(|old| old["metadata"]["resourceVersion"].as_str()?.parse().ok());
        object["metadata"]["resourceVersion"] = (old.unwrap_or(0) + 1).to_string().into();
        for_each_kind!(show_if(&key.0, &object, &mut self.scheduler.watched.stores));
        self.objects.insert(key, object);
    }

    pub(super) fn remove<T: Stored>(&mut self, key: &str) {
        let object = self.objects.remove(&(kind_of::<T>(), key.to_owned())).unwrap();
        T::handle(
            Change::Gone(serde_json::from_value(object).unwrap()),
            &mut self.scheduler.watched.stores,
        );
    }

    /// Frees the devices of a pod that has ended, as the controller does.
    pub(super) fn release_claims(&mut self, pod: &str) {
        let held = self
            .all::<DeviceClaimObject>()
            .filter(|claim| claim["status"]["reservedFor"][0]["uid"] == pod.replace('/', "_"));
        for mut claim in held.cloned().collect::<Vec<_>>() {
            claim["status"] = json!({});
            self.put::<DeviceClaimObject>(claim);
        }
    }

    /// Answers binds and evictions with `outcome`, and returns a line for what was decided.
    pub(super) fn serve(&mut self, action: &Action, outcome: &Outcome) -> Option<String> {
        let name = action.subject.strip_prefix("ns/").unwrap_or(&action.subject);
        let (outcome, line) = match &action.verb {
            Verb::Evict { .. } if self.kept.contains(name) => {
                (&Outcome::Denied("budget".to_owned()), None)
            }
            Verb::Evict { is_dry_run, .. } => (
                outcome,
                (!is_dry_run && *outcome == Outcome::Done).then(|| format!("evict {name}")),
            ),
            Verb::Bind { node, .. } => (outcome, Some(format!("{name} -> {node}"))),
            Verb::Explain { message, .. } => (&Outcome::Done, Some(format!("{name}: {message}"))),
            Verb::Claim { what, .. } => (&Outcome::Done, what.clone()),
            Verb::Seal | Verb::Event | Verb::GroupStatus => (&Outcome::Done, None),
        };
        let is_outdated = *outcome == Outcome::Done
            && !action.calls.iter().all(|call| self.carry_out(call, name));
        self.scheduler
            .handle_outcome(action, if is_outdated { &Outcome::Outdated } else { outcome });
        line.filter(|_| !is_outdated)
    }

    /// Returns false if the object has changed.
    fn carry_out(&mut self, call: &Call, pod: &str) -> bool {
        let mut body: Value = serde_json::from_str(&call.body).unwrap();
        match call.path.rsplit('/').next().unwrap() {
            "events" if body["type"] == "Warning" => {}
            "events" => self.events.push(format!(
                "{pod}: {}: {}",
                body["reason"].as_str().unwrap(),
                body["message"].as_str().unwrap()
            )),
            "eviction?dryRun=All" => {}
            "eviction" => {
                assert!(self.node_of(pod).is_some(), "{pod} is evicted, and is not bound");
                self.terminate(pod);
            }
            "binding" => {
                let bound = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": show(self.now)});
                self.patch_pod(pod, json!({"spec": {"nodeName": body["target"]["name"]}, "status": {"conditions": [bound]}}));
            }
            _ if call.path.contains("/pods/") => {
                self.patch_pod(pod, json!({"status": body["status"]}));
            }
            "resourceclaims" => {
                body["metadata"]["namespace"] = self.pods[pod]["metadata"]["namespace"].clone();
                self.put::<DeviceClaimObject>(body);
            }
            _ => return self.patch(call, body),
        }
        true
    }

    /// Conditions are merged by their type.
    fn patch_pod(&mut self, name: &str, mut patch: Value) {
        if let Some(new) = patch["status"].get_mut("conditions").and_then(Value::as_array_mut) {
            let old = self.pods[name]["status"]["conditions"].as_array().into_iter().flatten();
            let kind = new[0]["type"].clone();
            new.extend(old.filter(|one| one["type"] != kind).cloned());
        }
        self.pod(name, &patch);
    }

    fn patch(&mut self, call: &Call, mut patch: Value) -> bool {
        if let Value::Array(operations) = patch.clone() {
            patch = json!({});
            for operation in operations {
                let fields = operation["path"].as_str().unwrap().split('/').skip(1);
                *fields.fold(&mut patch, |inner, field| &mut inner[field]) =
                    operation["value"].clone();
            }
        }
        let (before, name) = call.path.trim_end_matches("/status").rsplit_once('/').unwrap();
        let key = match before
            .split_once("/namespaces/")
            .and_then(|(root, rest)| Some((root, rest.split_once('/')?)))
        {
            Some((root, (namespace, plural))) => {
                (format!("{root}/{plural}"), format!("{namespace}/{name}"))
            }
            None => (before.to_owned(), name.to_owned()),
        };
        let (old, version) = (&self.objects[&key], &patch["metadata"]["resourceVersion"]);
        if version.is_string() && *version != old["metadata"]["resourceVersion"] {
            return false;
        }
        let mut new = with(old.clone(), &patch);
        new["status"]
            .as_object_mut()
            .into_iter()
            .for_each(|status| status.retain(|_, value| !value.is_null()));
        new.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let claim = new["spec"]["claimRef"].clone();
        self.store(key.0, new);
        // The controller completes the binding of a volume.
        if let Some((namespace, claim)) = claim["namespace"].as_str().zip(claim["name"].as_str()) {
            let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}});
            self.put::<VolumeClaimObject>(with(
                self.get::<VolumeClaimObject>(&format!("{namespace}/{claim}")).clone(),
                &bound,
            ));
        }
        true
    }
}
