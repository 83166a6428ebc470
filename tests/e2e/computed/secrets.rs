//! Credentials that the host adds to a plugin's requests.

use std::io::Write;

use super::*;
use crate::harness::peers::{free_port, openssl, sign};
use crate::harness::{Process, tool};

#[test]
fn a_token_goes_to_its_host_alone_follows_the_secret_and_is_never_shown() {
    let (server, source) = serve("{hooks: [list]}");
    let heard = Arc::<Mutex<String>>::default();
    let quoted = heard.clone();
    let guarded = MockHost::start(move |path, stream| match path {
        "/echo" => ok(stream, &quoted.lock().unwrap()),
        _ => drop(write!(stream, "HTTP/1.1 302 Found\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n")),
    });
    let order = |method: &str, url: &str| source.always(&format!("{{requests: [[{method}, '{url}']]}}"));
    says(server.plugin(&format!("{} --host-secret nonsense", source.flags())).unwrap_err(), "HOST:PORT=NAMESPACE/NAME");
    let said = server.plugin(&format!("{} --host-secret {}=default/key", source.flags(), guarded.address)).unwrap();
    says(&said, "with the Secret default/key");
    says(&said, "until its Secret can be used: secrets \"key\" not found");
    order("GET", &guarded.url("/"));
    server.get(THINGS).refused(503, "the Secret default/key cannot be used: there is none");
    assert_eq!(guarded.heads().len(), 0);

    server.write("token", "first-token\r\n");
    server.kubectl("create secret generic key --from-file token").unwrap();
    says(server.get(THINGS).warnings().concat(), "302");
    server.merge("/api/v1/namespaces/default/secrets/key", "{stringData: {token: second-token}}").is(200);
    server.get(THINGS).is(200);
    let sent: Vec<_> = guarded
        .heads()
        .iter()
        .map(|head| head.split("authorization: ").nth(1).unwrap().lines().next().unwrap().to_owned())
        .collect();
    assert_eq!(sent, ["Bearer first-token", "Bearer second-token"]);
    assert!(source.host.heads().iter().all(|head| !head.contains("authorization")));

    *heard.lock().unwrap() = "you sent second-token".into();
    order("GET", &guarded.url("/echo"));
    server.get(THINGS).refused(502, "quotes the Secret");
    order("TRACE", &guarded.url("/"));
    server.get(THINGS).refused(502, "not one that can be sent");
    source.always("{calls: [[GET, /api/v1/namespaces/default/secrets/key]]}");
    says(server.get(THINGS).warnings().concat(), "403");
    assert!(!server.read("log").contains("-token"));

    // A name is not known to be loopback, so the token does not go to it in the clear.
    let named = guarded.address.replace("127.0.0.1", "localhost");
    order("GET", &format!("http://{named}/"));
    let said = server.plugin(&format!("{} --host-secret {named}=default/key", source.flags())).unwrap();
    assert!(!said.contains("warning"), "{said}");
    server.get(THINGS).refused(502, "only over HTTPS");
    server.plugin(&format!("{} --host-secret http://{named}=default/key", source.flags())).unwrap();
    server.get(THINGS).is(200);
}

#[test]
fn nobody_names_a_secret_that_they_may_not_read() {
    let (server, source) = serve("{hooks: [list]}");
    server.kubectl("create clusterrole ops --verb * --resource plugins,configmaps").unwrap();
    server.kubectl("create clusterrolebinding ops --clusterrole ops --user alice").unwrap();
    let with = |host: &str| {
        format!("{{spec: {{hostSecrets: [{{host: '{host}', secret: {{namespace: default, name: key}}}}]}}}}")
    };
    server.token("alice").merge(PLUGIN, &with(&source.host.address)).refused(403, "cannot read yourself");
    server.merge(PLUGIN, &with("unlisted.invalid:443")).refused(422, "must be in spec.allowedHosts");
    server.merge(PLUGIN, &with(&source.host.address)).is(200);
    server.token("alice").merge(PLUGIN, "{spec: {config: {source: other}}}").refused(403, "cannot read yourself");
}

#[test]
fn a_secrets_ca_and_client_certificate_are_used_for_tls() {
    let (server, source) = serve("{hooks: [list]}");
    let dir = server.dir.path();
    openssl(dir, "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca");
    server.write("names", "subjectAltName=IP:127.0.0.1");
    ["peer", "tls"].iter().for_each(|name| sign(dir, name, "ca", &format!("/CN={name}"), 2048, "-extfile names"));
    let address = format!("127.0.0.1:{}", free_port());
    let words = format!("s_server -www -accept {address} -cert peer.crt -key peer.key -CAfile ca.crt -Verify 1");
    let _peer = Process::spawn(&mut server.command(&tool("openssl"), &words), &server.path("peer.log"));
    eventually("openssl to listen", || std::net::TcpStream::connect(&address).is_ok());
    source.always(&format!("{{requests: [[GET, 'https://{address}/']]}}"));

    server.plugin(&format!("{} --allow-host {address}", source.flags())).unwrap();
    server.get(THINGS).refused(503, "UnknownIssuer");
    server.kubectl("create secret generic key --from-file ca.crt").unwrap();
    server.plugin(&format!("{} --host-secret {address}=default/key", source.flags())).unwrap();
    assert!(!server.get(THINGS).is(503)["message"].text().contains("UnknownIssuer"));
    server.kubectl("delete secret key").unwrap();
    server.kubectl("create secret generic key --from-file ca.crt --from-file tls.crt --from-file tls.key").unwrap();
    says(server.get(THINGS).warnings().concat(), "200 <HTML>");
}
