//! etcd, kube-apiserver and the controllers on loopback, with the shipped manifest applied.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::Setup;
use super::claims::{DEVICE_CLAIMS, DEVICE_CLASSES, SLICES, gpu_class};
use super::client::Client;
use super::objects::{ALL_PODS, BUDGETS, DAEMON_SETS, JOBS, NODES};
use super::process::{Process, free_ports, wait_for};
use crate::cargo;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/allotter/leases";

pub(super) const CONFIG_MAPS: &str = "/api/v1/namespaces/allotter/configmaps";

/// The gates of the features that the scheduler supports, each with the first release that has it.
const GATES: [(u32, &str); 6] = [
    (34, "DRAConsumableCapacity"),
    (34, "DRADeviceTaints"),
    (34, "DRAExtendedResource"),
    (34, "DRAPartitionableDevices"),
    (35, "DRADeviceTaintRules"),
    (35, "GenericWorkload"),
];

const NAMESPACES: [&str; 4] = ["default", "red", "crimson", "blue"];

pub(super) struct ControlPlane {
    pub(super) admin: Client,
    pub(super) folder: PathBuf,
    pub(super) allotter: PathBuf,
    /// The minor version of Kubernetes, such as 34.
    pub(super) release: u32,
    tools: PathBuf,
    kubernetes: PathBuf,
    launches: u32,
    server_command: Command,
    server: Process,
    _etcd: Process,
}

impl ControlPlane {
    pub(super) fn start(setup: &Setup) -> Result<Self> {
        // Another program may take a port between our choosing it and the server's binding it.
        let plane = Self::launch(setup).or_else(|_| Self::launch(setup))?;
        plane.apply("allotter.yaml")?;
        plane.sign_in("allotter")?;
        plane.admin.create(DEVICE_CLASSES, &gpu_class())?;
        plane.write_kubeconfig("admin.kubeconfig", &plane.admin.token)?;
        plane.admin.create(
            "/apis/scheduling.k8s.io/v1/priorityclasses",
            &json!({"metadata": {"name": "high"}, "value": 9}),
        )?;
        plane.admin.create(
            "/apis/scheduling.k8s.io/v1/priorityclasses",
            &json!({"metadata": {"name": "polite"}, "value": 9, "preemptionPolicy": "Never"}),
        )?;
        for name in &NAMESPACES[1..] {
            plane.admin.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}))?;
        }
        Ok(plane)
    }

    fn launch(setup: &Setup) -> Result<Self> {
        let folder = setup.folder.clone();
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(&folder)?;
        let [store, peer, port] = free_ports()?;
        let [store, peer] = [store, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let version =
            cargo::read(Command::new(setup.kubernetes.join("kube-apiserver")).arg("--version"))?;
        let release = version
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .context("no version of Kubernetes")?;

        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let mut etcd = Command::new(setup.tools.join("etcd"));
        let mut etcd = Process::start(
            etcd.env_clear().current_dir(&folder).args(flags.split_whitespace()),
            folder.join("etcd.log"),
        )?;

        let token = format!("{:x}", RandomState::new().hash_one(port));
        fs::write(folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        // The key that the server makes for TLS also signs the service accounts' tokens.
        let flags = format!(
            "--etcd-servers={store} --cert-dir=. --secure-port={port} --bind-address=127.0.0.1
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
             --authorization-mode=RBAC --service-account-issuer=allotter-e2e
             --service-account-key-file=apiserver.key --service-account-signing-key-file=apiserver.key
             --service-cluster-ip-range=10.0.0.0/24 --runtime-config=api/all=true
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
        );
        let mut server_command = program(&setup.kubernetes, "kube-apiserver", release, &folder);
        server_command.args(flags.split_whitespace());
        let mut server = Process::start(&mut server_command, folder.join("apiserver.log"))?;
        let url = format!("https://127.0.0.1:{port}");
        let admin = wait_for("the API server", || {
            etcd.check_alive()?;
            server.check_alive()?;
            Ok(connect(&folder, &url, &token))
        })?;
        let (allotter, tools) = (setup.allotter.clone(), setup.tools.clone());
        Ok(Self {
            admin,
            folder,
            allotter,
            release,
            tools,
            kubernetes: setup.kubernetes.clone(),
            launches: 0,
            server_command,
            server,
            _etcd: etcd,
        })
    }

    /// Kills the API server and starts it again, on the same port and store.
    pub(super) fn restart_server(&mut self) -> Result<()> {
        self.server.kill();
        let log = self.folder.join("apiserver-restarted.log");
        self.server = Process::start(&mut self.server_command, log.clone())?;
        self.admin = wait_for("the API server", || {
            // Its port may be in use for a moment, by a connection.
            if self.server.check_alive().is_err() {
                self.server = Process::start(&mut self.server_command, log.clone())?;
            }
            Ok(connect(&self.folder, &self.admin.url, &self.admin.token))
        })?;
        Ok(())
    }

    /// All but the one that would find the nodes dead, as they have no kubelet.
    pub(super) fn controllers(&self) -> Result<Process> {
        let mut command = self.program("kube-controller-manager");
        command.args([
            "--kubeconfig=admin.kubeconfig",
            "--controllers=*,-node-lifecycle-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        Process::start(&mut command, self.folder.join("controllers.log"))
    }

    /// Starts `allotter kube` as the manifest's service account. `flags` are split at spaces.
    pub(super) fn scheduler(&mut self, flags: &str) -> Result<Process> {
        self.scheduler_with(flags, &[])
    }

    /// The same, with a clock that stands at `time` until it is [set](Self::set_clock) again.
    pub(super) fn scheduler_at(&mut self, time: Timestamp, flags: &str) -> Result<Process> {
        self.set_clock(time)?;
        let library = self.tools.join("../lib/faketime/libfaketimeMT.so.1");
        let variables = [
            ("LD_PRELOAD", &*library.to_string_lossy()),
            ("FAKETIME_TIMESTAMP_FILE", "clock"),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("NO_FAKE_STAT", "1"),
            ("TZ", "UTC"),
        ];
        self.scheduler_with(flags, &variables)
    }

    pub(super) fn set_clock(&self, time: Timestamp) -> Result<()> {
        self.write("clock", &time.strftime("%F %T%.3f\n").to_string())
    }

    fn scheduler_with(&mut self, flags: &str, variables: &[(&str, &str)]) -> Result<Process> {
        self.start_allotter(&format!("kube --kubeconfig=allotter.kubeconfig {flags}"), variables)
    }

    pub(super) fn start_allotter(
        &mut self,
        arguments: &str,
        variables: &[(&str, &str)],
    ) -> Result<Process> {
        self.launches += 1;
        let mut command = Command::new(&self.allotter);
        command
            .env_clear()
            .envs(variables.iter().copied())
            .current_dir(&self.folder)
            .args(arguments.split_whitespace());
        Process::start(&mut command, self.folder.join(format!("allotter-{}.log", self.launches)))
    }

    /// Replaces a file in one step, as the kubelet does for a `ConfigMap`.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, text)?;
        Ok(fs::rename(draft, self.folder.join(name))?)
    }

    fn write_kubeconfig(&self, name: &str, token: &str) -> Result<()> {
        let cluster = json!({"server": self.admin.url, "certificate-authority": "apiserver.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "e2e",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": "allotter"}}],
        });
        self.write(name, &config.to_string())
    }

    pub(super) fn clear(&self) -> Result<()> {
        let kinds = [JOBS, DAEMON_SETS, BUDGETS, NODES, LEASES, CONFIG_MAPS, SLICES, DEVICE_CLAIMS];
        kinds.into_iter().try_for_each(|all| self.admin.delete(all))?;
        // A Job's controller may make another pod yet, and has a finalizer on each.
        wait_for("the pods to go", || {
            let is_clear = self.admin.list(ALL_PODS)?.is_empty();
            NAMESPACES.iter().try_for_each(|name| {
                self.admin.delete(&format!("/api/v1/namespaces/{name}/pods"))
            })?;
            Ok(is_clear.then_some(()))
        })
    }

    /// Applies a file of `deploy/` as `kubectl apply --server-side` would.
    pub(super) fn apply(&self, file: &str) -> Result<()> {
        for document in
            fs::read_to_string(cargo::root().join("deploy").join(file))?.split("\n---\n")
        {
            let field = |key| document.lines().find_map(|line| line.strip_prefix(key));
            let (version, kind) = field("apiVersion: ").zip(field("kind: ")).context("no kind")?;
            let root = if version == "v1" { "api" } else { "apis" };
            let scope = field("  namespace: ").map(|name| format!("namespaces/{name}/"));
            let (scope, name) = (scope.unwrap_or_default(), field("  name: ").context("no name")?);
            let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
            let path = format!(
                "/{root}/{version}/{scope}{plural}/{name}?fieldValidation=Strict&fieldManager=e2e&force=true"
            );
            self.admin.send("PATCH", &path, "apply-patch+yaml", document)?;
        }
        Ok(())
    }

    /// Writes a kubeconfig for a service account of the namespace `allotter`, and names it after that.
    pub(super) fn sign_in(&self, account: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/allotter/serviceaccounts/{account}/token");
        let granted = self.admin.create(&path, &json!({"spec": {"expirationSeconds": 86400}}))?;
        self.write_kubeconfig(
            &format!("{account}.kubeconfig"),
            granted["status"]["token"].as_str().context("no token was granted")?,
        )
    }

    /// A command for one of Kubernetes' programs, with the gates on.
    pub(super) fn program(&self, name: &str) -> Command {
        program(&self.kubernetes, name, self.release, &self.folder)
    }
}

fn program(kubernetes: &Path, name: &str, release: u32, folder: &Path) -> Command {
    let gates = GATES
        .iter()
        .filter(|&&(since, _)| since <= release)
        .map(|(_, gate)| format!("--feature-gates={gate}=true"));
    let mut command = Command::new(kubernetes.join(name));
    command.env_clear().current_dir(folder).args(gates);
    command
}

/// `None` until the server is ready for pods.
fn connect(folder: &Path, url: &str, token: &str) -> Option<Client> {
    let client = Client::new(url, token, &fs::read(folder.join("apiserver.crt")).ok()?);
    let is_there = |path| client.send("GET", path, "json", "").is_ok();
    (is_there("/readyz") && is_there("/api/v1/namespaces/default")).then_some(client)
}
