//! etcd and kube-apiserver on loopback, with the shipped manifest applied.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::Setup;
use super::client::Client;
use super::objects::{NODES, PODS};
use super::process::{Process, free_ports, wait_for};
use crate::cargo;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/allotter/leases";

pub(super) struct ControlPlane {
    pub(super) admin: Client,
    pub(super) folder: PathBuf,
    allotter: PathBuf,
    launches: u32,
    server_command: Command,
    server: Process,
    _etcd: Process,
}

impl ControlPlane {
    pub(super) fn start(setup: &Setup) -> Result<Self> {
        // Another program may take a port between our choosing it and the server's binding it.
        let plane = Self::launch(setup).or_else(|_| Self::launch(setup))?;
        plane.apply_manifest()?;
        let path = "/api/v1/namespaces/allotter/serviceaccounts/allotter/token";
        let granted = plane.admin.create(path, &json!({"spec": {"expirationSeconds": 86400}}))?;
        let token = granted["status"]["token"].as_str().context("no token was granted")?;
        plane.write_kubeconfig("allotter.kubeconfig", token)?;
        Ok(plane)
    }

    fn launch(setup: &Setup) -> Result<Self> {
        let folder = setup.folder.clone();
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(&folder)?;
        let [store, peer, port] = free_ports()?;
        let [store, peer] = [store, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let command = |program, flags: &str| {
            let mut command = Command::new(setup.tools.join(program));
            command.current_dir(&folder).args(flags.split_whitespace());
            command
        };

        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let mut etcd = Process::start(&mut command("etcd", &flags), folder.join("etcd.log"))?;

        let token = format!("{:x}", RandomState::new().hash_one(port));
        fs::write(folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        // The key that the server makes for TLS also signs the service accounts' tokens.
        let flags = format!(
            "--etcd-servers={store} --cert-dir=. --secure-port={port} --bind-address=127.0.0.1
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
             --authorization-mode=RBAC --service-account-issuer=allotter-e2e
             --service-account-key-file=apiserver.key --service-account-signing-key-file=apiserver.key
             --service-cluster-ip-range=10.0.0.0/24
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
        );
        let mut server_command = command("kube-apiserver", &flags);
        let mut server = Process::start(&mut server_command, folder.join("apiserver.log"))?;
        let url = format!("https://127.0.0.1:{port}");
        let admin = wait_for("the API server", || {
            etcd.check_alive()?;
            server.check_alive()?;
            Ok(connect(&folder, &url, &token))
        })?;
        let allotter = setup.allotter.clone();
        Ok(Self { admin, folder, allotter, launches: 0, server_command, server, _etcd: etcd })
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

    /// Starts `allotter kube` as the manifest's service account. `flags` are split at spaces.
    pub(super) fn scheduler(&mut self, flags: &str) -> Result<Process> {
        self.launches += 1;
        let mut command = Command::new(&self.allotter);
        command.current_dir(&self.folder).args(["kube", "--kubeconfig=allotter.kubeconfig"]);
        let log = self.folder.join(format!("allotter-{}.log", self.launches));
        Process::start(command.args(flags.split_whitespace()), log)
    }

    pub(super) fn write_kubeconfig(&self, name: &str, token: &str) -> Result<()> {
        let cluster = json!({"server": self.admin.url, "certificate-authority": "apiserver.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "e2e",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": "allotter"}}],
        });
        Ok(fs::write(self.folder.join(name), config.to_string())?)
    }

    pub(super) fn clear(&self) -> Result<()> {
        [PODS, NODES, LEASES].into_iter().try_for_each(|all| self.admin.delete(all))
    }

    fn apply_manifest(&self) -> Result<()> {
        for document in
            fs::read_to_string(cargo::root().join("deploy/allotter.yaml"))?.split("\n---\n")
        {
            let field = |key| document.lines().find_map(|line| line.strip_prefix(key));
            let (version, kind) = field("apiVersion: ").zip(field("kind: ")).context("no kind")?;
            let root = if version == "v1" { "api" } else { "apis" };
            let scope = field("  namespace: ").map(|name| format!("namespaces/{name}/"));
            let (scope, kind) = (scope.unwrap_or_default(), kind.to_lowercase());
            let path = format!("/{root}/{version}/{scope}{kind}s?fieldValidation=Strict");
            self.admin.send("POST", &path, "yaml", document)?;
        }
        Ok(())
    }
}

/// `None` until the server is ready for pods.
fn connect(folder: &Path, url: &str, token: &str) -> Option<Client> {
    let client = Client::new(url, token, &fs::read(folder.join("apiserver.crt")).ok()?);
    let is_there = |path| client.send("GET", path, "json", "").is_ok();
    (is_there("/readyz") && is_there("/api/v1/namespaces/default")).then_some(client)
}
