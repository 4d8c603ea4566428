//! Compiles the adapter for Objective-C runtimes, which `adapter/command.c` describes.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

/// How the runtimes' symbols start.
const PREFIXES: [&str; 9] =
    ["objc_", "_objc_", "object_", "class_", "sel_", "_Block_", "_NS", "NS", "OF"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=adapter");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut imports = BTreeSet::new();
    for file in fs::read_dir("adapter")? {
        let text = fs::read_to_string(file?.path())?;
        let declarations = text.lines().filter(|line| line.starts_with("extern "));
        let words =
            declarations.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let is_symbol = |word: &&str| PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        imports.extend(words.filter(is_symbol).map(String::from));
    }
    let each = |line: fn(&str) -> String| String::from_iter(imports.iter().map(|name| line(name)));
    fs::write(out.join("imports.txt"), each(|name| format!("{name}\n")))?;
    let pointers = each(|name| format!("void *arcspec_{name};\n"));
    let lookups = each(|name| format!("    arcspec_{name} = find(library, \"{name}\");\n"));
    let bind = "void arcspec_bind(void *(*find)(void *, const char *), void *library)";
    fs::write(out.join("bind.c"), format!("{pointers}{bind} {{\n{lookups}}}\n"))?;

    let mut build = cc::Build::new();
    for name in &imports {
        build.define(name, format!("(*arcspec_{name})").as_str());
    }
    // The classes' methods are timed with the runtime, so they are optimised in every profile.
    build.opt_level(2).file("adapter/command.c").file(out.join("bind.c")).try_compile("adapter")?;
    Ok(())
}
