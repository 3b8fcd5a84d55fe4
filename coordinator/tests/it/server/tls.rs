//! TLS on `serve`, and private authorities and client certificates towards agents.

use crate::support::harness::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

/// Writes `NAME-ca.pem`, and a certificate from it for 127.0.0.1 as `NAME.pem` and `NAME.key`.
pub(crate) fn certify(name: &str, holders: [&Muster; 2]) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, name);
    let (authority, key) = (
        CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let leaf = CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    for holder in holders {
        holder.write(
            &format!("{name}-ca.pem"),
            authority.pem().replace('\n', "\r\n"),
        );
        holder
            .write(&format!("{name}.pem"), format!("\u{feff}{}", leaf.pem()))
            .write(&format!("{name}.key"), key.serialize_pem());
    }
}

#[test]
fn one_coordinator_calls_another_over_mutual_tls_on_each_binding_as_its_own_caller() {
    let (parent, child) = (Muster::new(), Muster::new());
    ["server", "client", "stranger"]
        .into_iter()
        .for_each(|name| certify(name, [&parent, &child]));
    child
        .run("serve --tls-cert server.pem")
        .exits(2)
        .stderr_has("--tls-key");
    child
        .run("serve --tls-cert server.pem --tls-key client.key")
        .exits(2)
        .stderr_has("not the key");
    child
        .run("serve --tls-key server.key")
        .exits(2)
        .stderr_has("--tls-cert");
    let (own, alice, front) = (
        parent.run("keys public").json(),
        parent.key("alice"),
        parent.serve(""),
    );
    let issuer = own["issuer"].as_str().unwrap();
    let tls =
        "tls_cert = '../server.pem'\ntls_key = '../server.key'\ntls_client_ca = '../client-ca.pem'";
    let oidc = format!(
        "[[oidc]]\nissuer = '{issuer}'\naudience = 'a'\nany_subject = true\njwks_url = '{}/.well-known/jwks.json'",
        front.url
    );
    let server = child
        .write("etc/muster.toml", format!("{tls}\n{oidc}"))
        .serve("--config etc/muster.toml");
    assert!(server.url.starts_with("https://"));
    child.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    parent.write("child.jwks", child.run("keys public").stdout);

    let add = |flags: &str| {
        parent.run(&format!(
            "agents add a {}/plans/p --replace {flags}",
            server.url
        ))
    };
    add("--client-cert client.pem --client-key client.key")
        .exits(1)
        .stderr_has("could not connect");
    add("--ca-file stranger-ca.pem --client-cert client.pem --client-key client.key")
        .exits(1)
        .stderr_has("UnknownIssuer");
    add("--ca-file server-ca.pem").exits(1);
    add("--client-cert client.pem --client-key server.key")
        .exits(2)
        .stderr_has("not that of the certificate");
    add("--ca-file server-ca.pem --client-cert stranger.pem --client-key stranger.key").exits(1);
    let flags = "--ca-file server-ca.pem --client-cert client.pem --client-key client.key --assert-caller --trust-key child.jwks";
    for binding in ["jsonrpc", "http+json", "grpc"] {
        let added = add(&format!("{flags} --require-signature --binding {binding}")).exits(0);
        assert_eq!(added.stderr, "");
        parent.add_plan("p", "steps: { s: { agent: a, expect: any } }");
        let task = front
            .call_as(&alice, "SendMessage", message(binding, json!({})))
            .1["task"]
            .take();
        assert_eq!(
            task["artifacts"][0]["parts"][0]["data"]["s"]["s"],
            format!("{issuer}#alice"),
            "{task}"
        );
        parent.run("agents check").exits(0).stdout_has("unchanged");
    }

    // A certificate that is replaced in its file is the one that is shown.
    certify("client", [&parent, &parent]);
    parent
        .run("agents check")
        .exits(0)
        .stdout_has("unreachable");
}
