//! A real `kube-apiserver` and `etcd` on loopback, with no nodes.

use std::net::TcpListener;

use serde_json::{Value, json};
use vramkeeper_tests::{Finished, Launch, Machine, Running, eventually, tool};

pub struct Cluster {
    _servers: [Running; 2],
    machine: Machine,
}

impl Cluster {
    pub fn start() -> Self {
        let machine = Machine::new();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [store, peer, api] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let [store, peer] = [store, peer].map(|port| format!("http://127.0.0.1:{port}"));

        let mut etcd = Launch::new(tool("etcd"))
            .current_dir(machine.folder())
            .args(["--listen-client-urls", &store, "--advertise-client-urls", &store])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .arg(format!("--initial-cluster=default={peer}"))
            .start();
        etcd.wait_for_stderr("ready to serve client requests");

        Launch::new("openssl")
            .current_dir(machine.folder())
            .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"])
            .args(["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"])
            .succeeds();
        let token = machine.folder().file_name().unwrap().to_str().unwrap();
        machine.write("tokens", format!("{token},admin,1,system:masters\n"));
        let mut apiserver = Launch::new(tool("kube-apiserver"))
            .current_dir(machine.folder())
            .args([format!("--etcd-servers={store}"), format!("--secure-port={api}")])
            .args(APISERVER_OPTIONS)
            .start();
        apiserver.wait_for_stderr("Serving securely");

        let server = format!("https://127.0.0.1:{api}");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": "cert"}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        machine.write("kubeconfig", config.to_string());
        let cluster = Self { _servers: [apiserver, etcd], machine };
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            let probe = || cluster.client("kubectl").args(["get", "--raw", path]).finish();
            eventually("the API server is ready", || probe().status.success().then_some(()));
        }
        cluster
    }

    /// `kubectl` or `helm`, knowing this cluster and no other.
    pub fn client(&self, name: &str) -> Launch {
        let mut launch = Launch::new(tool(name));
        let folder = self.machine.folder();
        launch.command.env_clear().env("HOME", folder).env("KUBECONFIG", folder.join("kubeconfig"));
        launch
    }

    /// Passes a manifest through admission and validation, without storing it.
    pub fn submit(&self, manifest: &str) -> Finished {
        let create = ["create", "--dry-run=server", "--output=json", "--filename=-"];
        let mut kubectl = self.client("kubectl").args(create).start();
        kubectl.send(manifest);
        kubectl.finish()
    }

    pub fn get(&self, object: &str) -> Value {
        self.client("kubectl").args(["get", "--output=json", object]).succeeds().json()
    }

    /// Defines one of the Prometheus Operator's kinds, without its schema.
    pub fn define(&self, kind: &str) {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com", "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true,
                              "schema": {"openAPIV3Schema": schema}}],
            },
        });
        let file = self.machine.write("definition.json", definition.to_string());
        for verb in [&["create"][..], &["wait", "--for=condition=Established"]] {
            let run = || self.client("kubectl").args(verb).arg("--filename").arg(&file).finish();
            eventually("the kind is defined", || run().status.success().then_some(()));
        }
    }
}

const APISERVER_OPTIONS: [&str; 13] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=cert",
    "--tls-private-key-file=key",
    "--token-auth-file=tokens",
    "--authorization-mode=RBAC",
    "--service-account-key-file=key",
    "--service-account-signing-key-file=key",
    "--service-account-issuer=test",
    // No controller makes the default service account.
    "--disable-admission-plugins=ServiceAccount",
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];
