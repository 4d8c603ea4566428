//! The shape of the package, and what a library user gets.

mod common;

use common::{PACKAGE, run};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each module imports only those before it.
const LAYERS: [&str; 10] =
    ["lang", "trace", "oracle", "port", "run", "generate", "emit", "report", "search", "cli"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let entries = entries.filter(|path| path.file_stem() != Some("tests".as_ref()));
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn no_import_runs_backwards() {
    for (level, layer) in LAYERS.iter().enumerate() {
        for path in sources(&Path::new(PACKAGE).join("src").join(layer)) {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim().starts_with("//"));
            for rest in code.flat_map(|line| line.split("crate::").skip(1)) {
                let is_below =
                    LAYERS[..=level].iter().any(|lower| rest.starts_with(&format!("{lower}::")));
                let is_macro = rest.starts_with("port_tests!") || rest.starts_with("PortTests");
                assert!(is_below || is_macro, "{}: crate::{rest}", path.display());
            }
        }
    }
}

fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(PACKAGE).args(arguments).args(["--offline", "--locked"]);
    cargo
}

#[test]
fn a_library_user_builds_no_command_line_html_or_progress_crate() {
    let tree = |features: &[&str]| {
        run(cargo(&["tree", "--edges=normal,build", "--prefix=none"]).args(features))
            .succeeds()
            .stdout
    };
    let (whole, lean) = (tree(&[]), tree(&["--no-default-features"]));
    for name in ["clap ", "maud ", "indicatif ", "console ", "comfy-table ", "quick-junit "] {
        assert!(whole.contains(name) && !lean.contains(name), "{name}");
    }
}

#[test]
fn the_table_of_the_specification_names_only_rules_and_variants_that_exist() {
    let variants = include_str!("ports/variants.def");
    let rows = include_str!("../../docs/specification.md")
        .lines()
        .filter(|it| it.starts_with("| "))
        .skip(1);
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.rsplit('`'))));
    assert!(rows.len() > 90);
    for row in rows {
        let (variant, rule) = (row[1], row[3]);
        assert!(variants.contains(&format!("({variant},")), "{variant}");
        assert!(arcspec::Rule::ALL.iter().any(|it| it.id() == rule), "{rule}");
    }
}
