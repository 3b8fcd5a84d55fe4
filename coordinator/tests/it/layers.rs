//! The architecture's rules about who may import whom.

use crate::harness::repository;
use std::path::Path;

fn sources(folder: &Path) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
        // It is compiled for tests alone.
        path if path.ends_with("simulation") => Vec::new(),
        path if path.is_dir() => sources(&path),
        path => vec![(path.display().to_string(), std::fs::read_to_string(path).unwrap())],
    };
    std::fs::read_dir(folder).unwrap().flat_map(read).collect()
}

#[test]
fn a_module_imports_only_those_above_it_and_the_core_is_pure() {
    let root = repository().join("coordinator/src");
    let declarations = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let modules: Vec<_> =
        declarations.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(
        modules,
        [
            "base",
            "plan",
            "frameworks",
            "machine",
            "rehearsal",
            "telemetry",
            "ledger",
            "registry",
            "connectors",
            "runtime",
            "service",
            "front",
            "cli"
        ]
    );

    let impure = [
        "tokio",
        "rusqlite",
        "reqwest",
        "axum",
        "a2a_client",
        "a2a_server",
        "std::fs",
        "std::env",
        "::now",
        "new_v4",
        "::generate",
    ];
    for (position, module) in modules.iter().enumerate() {
        // A grouped import would hide the modules that it names.
        let mut forbidden = vec!["crate::{".to_owned()];
        forbidden.extend(modules[position + 1..].iter().map(|below| format!("crate::{below}")));
        match *module {
            "base" | "plan" | "frameworks" | "machine" | "rehearsal" => forbidden.extend(impure.map(String::from)),
            "ledger" => forbidden.extend(["crate::plan", "crate::machine"].map(String::from)),
            _ => {}
        }
        for (file, text) in sources(&root.join(module)) {
            assert_eq!(forbidden.iter().find(|word| text.contains(*word)), None, "in {file}");
        }
    }
}
