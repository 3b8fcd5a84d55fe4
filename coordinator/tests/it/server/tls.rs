//! TLS on `serve`, and private authorities and client certificates towards agents.

use crate::support::harness::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

/// Makes a certificate authority, and a certificate from it for 127.0.0.1.
///
/// Writes them into each holder's folder, as `NAME-ca.pem`, `NAME.pem` and `NAME.key`. The first
/// has CRLF and the second a byte order mark, as an editor on Windows might leave them.
pub(crate) fn write_certificates(name: &str, holders: [&Muster; 2]) {
    let mut ca_params = CertificateParams::default();
    ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca_params
        .distinguished_name
        .push(rcgen::DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(ca_params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf_params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let leaf = leaf_params.signed_by(&key, &authority).unwrap();
    let ca_pem = authority.pem().replace('\n', "\r\n");
    for holder in holders {
        holder
            .write(&format!("{name}-ca.pem"), &ca_pem)
            .write(&format!("{name}.pem"), format!("\u{feff}{}", leaf.pem()))
            .write(&format!("{name}.key"), key.serialize_pem());
    }
}

#[test]
fn one_coordinator_calls_another_over_mutual_tls_on_each_binding_as_its_own_caller() {
    let parent = Muster::new();
    let child = Muster::new();
    for name in ["server", "client", "stranger"] {
        write_certificates(name, [&parent, &child]);
    }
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
    // The child trusts the tokens in which the parent asserts who its caller is.
    let parents_keys = parent.run("keys public").json();
    let alice = parent.create_key("alice");
    let parent_server = parent.serve("");
    let issuer = parents_keys["issuer"].as_str().unwrap();
    // These paths are relative to the configuration file.
    let tls =
        "tls_cert = '../server.pem'\ntls_key = '../server.key'\ntls_client_ca = '../client-ca.pem'";
    let oidc = format!(
        "[[oidc]]\nissuer = '{issuer}'\naudience = 'a'\nany_subject = true\n\
         jwks_url = '{}/.well-known/jwks.json'",
        parent_server.url
    );
    let child_server = child
        .write("etc/muster.toml", format!("{tls}\n{oidc}"))
        .serve("--config etc/muster.toml");
    assert!(child_server.url.starts_with("https://"));
    child.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    parent.write("child.jwks", child.run("keys public").stdout);

    let register_child = |flags: &str| {
        parent.run(&format!(
            "agents add a {}/plans/p --replace {flags}",
            child_server.url
        ))
    };
    register_child("--client-cert client.pem --client-key client.key")
        .exits(1)
        .stderr_has("could not connect");
    register_child("--ca-file stranger-ca.pem --client-cert client.pem --client-key client.key")
        .exits(1)
        .stderr_has("UnknownIssuer");
    register_child("--ca-file server-ca.pem").exits(1);
    register_child("--client-cert client.pem --client-key server.key")
        .exits(2)
        .stderr_has("not that of the certificate");
    register_child("--ca-file server-ca.pem --client-cert stranger.pem --client-key stranger.key")
        .exits(1);
    let flags = "--ca-file server-ca.pem --client-cert client.pem --client-key client.key \
                 --assert-caller --trust-key child.jwks";
    for binding in ["jsonrpc", "http+json", "grpc"] {
        let added =
            register_child(&format!("{flags} --require-signature --binding {binding}")).exits(0);
        assert_eq!(added.stderr, "");
        parent.add_plan("p", "steps: { s: { agent: a, expect: any } }");
        let (_, response) =
            parent_server.call_as(&alice, "SendMessage", message(binding, json!({})));
        let task = &response["task"];
        assert_eq!(
            task["artifacts"][0]["parts"][0]["data"]["s"]["s"],
            format!("{issuer}#alice"),
            "{task}"
        );
        parent.run("agents check").exits(0).stdout_has("unchanged");
    }

    // The parent presents whatever certificate is in the file now. The child does not trust this
    // one.
    write_certificates("client", [&parent, &parent]);
    parent
        .run("agents check")
        .exits(0)
        .stdout_has("unreachable");
}
