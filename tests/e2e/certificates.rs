//! Certificates that Go takes, as plain `openssl req -x509` makes them. Each says `CA:TRUE`.

use std::path::Path;
use std::process::Stdio;

use crate::harness::peers::{Etcd, openssl};
use crate::harness::{Server, output, says, tool};

const KEYS: [&str; 2] = ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-521"];

/// Makes `ca`, `signed` from it, and `alone`, each as a `.crt` and a `.key`.
fn make_certificates(dir: &Path, key: &str) {
    for (name, issuer) in [("ca", ""), ("signed", "-CA ca.crt -CAkey ca.key"), ("alone", "")] {
        let files = format!("-keyout {name}.key -out {name}.crt");
        let names = format!("-subj /CN={name} -addext subjectAltName=IP:127.0.0.1");
        openssl(dir, &format!("req -x509 -newkey {key} -nodes {files} {names} {issuer}"));
    }
}

#[test]
fn they_work_for_clients_and_for_serving() {
    for key in KEYS {
        let mut server =
            Server::prepare("--client-ca-file both.crt --tls-cert-file signed.crt --tls-private-key-file signed.key");
        make_certificates(server.dir.path(), key);
        server.write("both.crt", server.read("ca.crt") + &server.read("alone.crt"));
        server.launch().unwrap();
        for name in ["signed", "alone"] {
            let config = format!(
                "{{current-context: c, contexts: [{{name: c, context: {{cluster: c, user: u}}}}],
                clusters: [{{name: c, cluster: {{server: '{}', certificate-authority: ca.crt}}}}],
                users: [{{name: u, user: {{client-certificate: {name}.crt, client-key: {name}.key}}}}]}}",
                server.url
            );
            server.write("custom", crate::harness::yaml(&config.replace('\n', " ")).to_string());
            let refusal = format!("User \"{name}\" cannot list");
            says(server.kubectl("get plugins --kubeconfig custom").unwrap_err(), &refusal);
            says(server.plugin("list --kubeconfig custom").unwrap_err(), &refusal);
        }
    }
}

#[test]
fn they_work_for_etcd_and_so_do_the_systems_cas() {
    for key in KEYS {
        for (leaf, trust) in [("alone", "--etcd-cafile alone.crt"), ("signed", "--etcd-cafile ca.crt"), ("usual", "")] {
            let mut server = Server::prepare_embedded(trust);
            let dir = server.dir.path().to_owned();
            make_certificates(&dir, key);
            let usual = "-key signed.key -out usual.crt -subj /CN=usual -CA ca.crt -CAkey ca.key";
            openssl(
                &dir,
                &format!("req -x509 {usual} -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1"),
            );
            server.write("usual.key", server.read("signed.key"));
            let path = dir.join(leaf).display().to_string();
            let etcd = Etcd::with("https", &format!("--cert-file={path}.crt --key-file={path}.key"));
            server.flags.push(format!("--etcd-servers={}", etcd.url));
            server.within = trust.is_empty().then(|| "export SSL_CERT_FILE=ca.crt".into());
            server.launch().unwrap();
        }
    }
}

#[test]
fn a_handshake_takes_x25519_if_the_client_has_it_and_another_curve_if_not() {
    let server = Server::start("");
    let address = server.url.trim_start_matches("https://");
    for version in ["-tls1_2", "-tls1_3"] {
        for (offered, taken) in
            [("X25519:P-256:P-384", "X25519"), ("P-256:P-384", "secp384r1"), ("P-256", "prime256v1")]
        {
            let words = format!("s_client -connect {address} {version} -groups {offered}");
            let said = output(server.command(&tool("openssl"), &words).stdin(Stdio::null())).unwrap();
            says(said.lines().find(|line| line.contains("Temp Key")).unwrap_or(&said), taken);
        }
    }
}
