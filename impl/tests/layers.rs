//! No import runs backwards: each module names only modules that come before it here.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: &str = "platform id options lock thread heap owner state weak_entry weak_table \
                      association_table slot_lock monitor block_abi block_memory byref fork \
                      object weak value pool raw safe run_loop simulation";

/// The source files at or under a path, without those of unit tests.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) if path.ends_with("tests.rs") => Vec::new(),
        Err(_) => vec![path],
    }
}

/// What follows each `crate::` in a file's code, up to its unit tests.
fn imports(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    let code = String::from_iter(lines.map(|line| line.split("//").next().unwrap()));
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let names = code.split("crate::").skip(1).flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(str::trim).collect(),
        None => vec![path.split(|letter| !is_name(letter)).next().unwrap()],
    });
    names.map(String::from).collect()
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layer = |name: &str| LAYERS.split(' ').position(|layer| layer == name);
    for file in sources(root.clone()).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let own = layer(top.trim_end_matches(".rs")).expect("each module has a layer");
        for name in imports(&file) {
            assert!(layer(&name).is_some_and(|used| used <= own), "{file:?} imports {name}");
        }
    }
}
