//! The commands take a kubeconfig as kubectl does.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use api::Json;
use serde_json::{Value, json};

use crate::harness::peers::openssl;
use crate::harness::{Server, says, yaml};

/// Writes `admin.kubeconfig` with this user, and these keys added to its cluster, into the file `custom`.
fn write_kubeconfig(server: &Server, user: Value, cluster: Value) {
    let mut config = yaml(&server.read("data/admin.kubeconfig"));
    config["users"][0].set("user", user);
    api::patch::merge(config["clusters"][0].at("cluster"), &cluster);
    server.write("custom", config.to_string());
}

#[test]
fn as_impersonates() {
    let server = Server::start("");
    write_kubeconfig(&server, json!({ "token": "admin", "as": "alice" }), json!({}));
    says(server.plugin("list --kubeconfig custom").unwrap_err(), r#"User "alice" cannot list"#);
    write_kubeconfig(&server, json!({ "token": "admin", "as": "alice", "as-groups": ["system:masters"] }), json!({}));
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
}

/// A proxy that tunnels one connection to `upstream`. Returns its URL, and the first line that it is sent.
fn proxy_to(upstream: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, first_line) = mpsc::channel();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        let head: Vec<String> =
            BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        sender.send(head[0].clone()).unwrap();
        let upstream = TcpStream::connect(upstream).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|scope| {
            for (mut from, mut to) in [(&client, &upstream), (&upstream, &client)] {
                scope.spawn(move || std::io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
            }
        });
    });
    (url, first_line)
}

#[test]
fn proxy_url_is_used() {
    let server = Server::start("");
    let address = server.url.trim_start_matches("https://");
    let (proxy, first_line) = proxy_to(address.into());
    write_kubeconfig(&server, json!({ "token": "admin" }), json!({ "proxy-url": proxy }));
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
    says(first_line.try_recv().unwrap(), &format!("CONNECT {address} "));
}

#[test]
fn an_expired_credential_is_fetched_again() {
    let server = Server::start("");
    // The first token has expired, and is not one that the server knows.
    let program = r#"[ -e asked ] && token=admin year=2999 || token=stale year=2001; touch asked
        echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
            "status": {"token": "'$token'", "expirationTimestamp": "'$year'-01-01T00:00:00Z"}}'"#;
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", program], "interactiveMode": "Never" });
    write_kubeconfig(&server, json!({ "exec": exec }), json!({}));
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
}

#[test]
fn tls_server_name_is_the_name_that_is_checked() {
    let server = Server::start("--tls-san api.example.com");
    write_kubeconfig(&server, json!({ "token": "admin" }), json!({ "tls-server-name": "api.example.com" }));
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
    write_kubeconfig(&server, json!({ "token": "admin" }), json!({ "tls-server-name": "other.example.com" }));
    says(server.plugin("list --kubeconfig custom").unwrap_err(), "other.example.com");
}

#[test]
fn tls_server_name_is_sent_so_that_the_server_can_choose_a_certificate() {
    let mut server = Server::prepare("--tls-sni-cert-key named.crt,named.key");
    let names = "-subj /CN=named -addext subjectAltName=DNS:api.example.com";
    openssl(server.dir.path(), &format!("req -x509 -newkey rsa:2048 -nodes -keyout named.key -out named.crt {names}"));
    server.launch().unwrap();
    let cluster = json!({
        "tls-server-name": "api.example.com",
        "certificate-authority": "named.crt",
        "certificate-authority-data": null,
    });
    write_kubeconfig(&server, json!({ "token": "admin" }), cluster);
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
}

#[test]
fn an_auth_provider_is_used_or_refused_by_name() {
    let server = Server::start("");
    let user = |name: &str| json!({ "auth-provider": { "name": name, "config": { "id-token": "admin" } } });
    write_kubeconfig(&server, user("oidc"), json!({}));
    says(server.plugin("list --kubeconfig custom").unwrap(), "No plugins");
    write_kubeconfig(&server, user("openstack"), json!({}));
    says(server.plugin("list --kubeconfig custom").unwrap_err(), "openstack");
}
