//! Puts in front of some C the declarations and helpers that it names, and no others.

use super::adapter;
use crate::lang::{Effect, Feature, Form, Gives, Operation, Sort};
use crate::trace::Poison;
use std::collections::BTreeSet;

/// The identifiers in some C, and the words in its comments.
pub fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub fn mentions(code: &str, word: &str) -> bool {
    words(code).any(|other| other == word)
}

/// Each piece of C, after the names that it provides. A piece uses only those above it.
const PIECES: &[(&str, &str)] = &[
    ("usleep", "#define _GNU_SOURCE\n"),
    ("assert", "#undef NDEBUG\n#include <assert.h>\n"),
    ("mallinfo2", "#include <malloc.h>\n"),
    ("pthread_t pthread_once_t pthread_key_t", "#include <pthread.h>\n"),
    ("sched_yield", "#include <sched.h>\n"),
    ("sem_t", "#include <semaphore.h>\n"),
    ("SIGUSR1", "#include <signal.h>\n"),
    ("atomic_compare_exchange_weak atomic_compare_exchange_strong", "#include <stdatomic.h>\n"),
    ("bool true false", "#include <stdbool.h>\n"),
    ("ptrdiff_t", "#include <stddef.h>\n"),
    ("uintptr_t UINTPTR_MAX", "#include <stdint.h>\n"),
    ("snprintf", "#include <stdio.h>\n"),
    ("NULL size_t", "#include <stdlib.h>\n"),
    ("memset strcmp strlen", "#include <string.h>\n"),
    ("alarm", "#include <unistd.h>\n"),
    ("id", "\ntypedef void *id, callback(id self, void *context);\n"),
    ("arc_port_new", "extern id arc_port_new(callback *on_dealloc, void *context);\n"),
    (
        "arc_port_new_traced",
        "extern id arc_port_new_traced(callback *on_dealloc, callback *on_release, void *context);\n",
    ),
    (
        "arc_port_new_immortal",
        "extern id arc_port_new_immortal(callback *on_dealloc, void *context);\n",
    ),
    ("arc_port_tagged", "extern id arc_port_tagged(uintptr_t payload);\n"),
    ("arc_port_retain_count", "extern size_t arc_port_retain_count(id);\n"),
    (
        "arc_port_run_loop",
        "extern void arc_port_run_loop(unsigned activity);\nenum { ENTRY = 1, BEFORE_WAITING = 32, EXIT = 128 };\n",
    ),
    ("_objc_rootAutorelease", "extern id _objc_rootAutorelease(id);\n"),
    (ENTRY_POINTS, ""),
    (
        "POISON",
        "#define POISON ((id)(-1UL / 0xFF * 0x5A & ~0xFUL)) /* What uninitialised memory holds. */\n",
    ),
    ("payload", "static unsigned long payload;\n"),
    ("deallocs", "static long deallocs;\n"),
    ("result", "static _Thread_local id result;\n"),
    ("take", include_str!("c/take.c")),
    ("replace", include_str!("c/replace.c")),
    (
        "innermost",
        "static _Thread_local id innermost; /* The object whose dealloc body is running. */\n",
    ),
    (
        "KEY",
        "#define KEY(number) ((void *)(0x1000 + (number) / 2 + ((uintptr_t)(number) % 2 << sizeof(id) * 4)))\n",
    ),
    (
        "ASSIGN RETAIN_NONATOMIC COPY_NONATOMIC RETAIN COPY",
        "enum { ASSIGN, RETAIN_NONATOMIC, COPY_NONATOMIC = 3, RETAIN = 01401, COPY = 01403 };\n",
    ),
    ("word", include_str!("c/word.c")),
    ("LAST", "#define LAST(owner, key) (*word(owner, key)) /* What was last set there. */\n"),
    ("SLOT OFFSET", include_str!("c/slots.c")),
    ("clear_slots", include_str!("c/clear_slots.c")),
    ("immortal", include_str!("c/immortal.c")),
    ("claim_later", include_str!("c/claim_later.c")),
    ("HAND_OFF", include_str!("c/hand_off.c")),
    ("check_stored STORE_STRONG", include_str!("c/store_strong.c")),
    ("notes note", include_str!("c/notes.c")),
    ("on_thread Thread", include_str!("c/on_thread.c")),
    ("exit_thread", include_str!("c/exit_thread.c")),
    ("soak", include_str!("c/soak.c")),
    ("race", include_str!("c/race.c")),
    ("not_null", "static id not_null(id object) { return assert(object), object; }\n"),
    ("borrow", include_str!("c/borrow.c")),
    ("holds", include_str!("c/holds.c")),
];

/// Stands for the prototypes that the table of operations gives.
const ENTRY_POINTS: &str = "";

/// All that `code` needs in front of it.
pub fn support(code: &str) -> String {
    // It makes the linker keep the library, whatever else is called.
    let mut needed = BTreeSet::from(["objc_release", "id"]);
    needed.extend(identifiers(code));
    let mut pieces = Vec::new();
    for &(names, text) in PIECES.iter().chain(adapter::PARTS).rev() {
        if names == ENTRY_POINTS {
            let (declarations, types) = prototypes(|symbol| needed.contains(symbol));
            pieces.push(declarations);
            needed.extend(types);
        } else if words(names).any(|name| needed.contains(name)) {
            let is_paragraph = text.starts_with("/*") && text.lines().count() > 2;
            pieces.push(format!("{}{text}", if is_paragraph { "\n" } else { "" }));
            needed.extend(identifiers(text));
            // A piece may declare a runtime's symbols.
            let declared = text.lines().filter(|line| line.starts_with("extern ")).flat_map(words);
            for name in declared.filter(|name| name.contains("objc_") && *name != "objc_release") {
                if !mentions(code, name) {
                    needed.remove(name);
                }
            }
        }
    }
    pieces.into_iter().rev().collect()
}

/// The words of some C that are outside its comments and strings.
fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    let uncommented = code.split("/*").enumerate().map(|(index, part)| match index {
        0 => part,
        _ => part.split_once("*/").map_or("", |(_, after)| after),
    });
    uncommented.flat_map(|part| part.split('"').step_by(2)).flat_map(words)
}

/// Declares the entry points that are `wanted`. Also gives the types that this names.
fn prototypes(wanted: impl Fn(&str) -> bool) -> (String, Vec<&'static str>) {
    let signatures = Operation::ALL.iter().filter_map(|&operation| {
        Some((operation.symbol().filter(|symbol| wanted(symbol))?, signature(operation)))
    });
    let mut signatures = Vec::from_iter(signatures);
    signatures.dedup();
    let declaration = |result: &str| {
        let alike = signatures.iter().filter(|(_, it)| it.0 == result);
        let prototypes =
            Vec::from_iter(alike.map(|(symbol, (_, it))| format!("{symbol}({})", it.join(", "))));
        String::from_iter(
            prototypes.chunks(3).map(|line| format!("extern {result} {};\n", line.join(", "))),
        )
    };
    let declarations = ["id", "void", "int"].map(declaration).concat();
    (declarations, signatures.into_iter().flat_map(|(_, (_, types))| types).collect())
}

/// The types of an entry point's result and parameters, by its row in the table.
fn signature(operation: Operation) -> (&'static str, Vec<&'static str>) {
    let (row, is_association) = (operation.row(), operation.has(Effect::Associates));
    let parameters = match row.form {
        Form::Sets if is_association => vec!["id", "const void *", "id", "uintptr_t"],
        Form::Gets if is_association => vec!["id", "const void *"],
        Form::Sets if operation.is_fused() => vec!["id", "void *", "id", "ptrdiff_t"],
        Form::Sets => vec!["id", "void *", "ptrdiff_t", "id", "bool", "signed char"],
        Form::Gets => vec!["id", "void *", "ptrdiff_t", "bool"],
        _ => {
            let [to, from] = row.sorts;
            let to = to.filter(|_| is_given_its_variable(operation)).map(|_| "id *");
            let from = from.map(|sort| if sort == Sort::Weak { "id *" } else { "id" });
            to.into_iter().chain(from).collect()
        }
    };
    let result = match row.gives {
        _ if row.needs.contains(Feature::Synchronize) => "int",
        Gives::Nothing => "void",
        _ => "id",
    };
    (result, if parameters.is_empty() { vec!["void"] } else { parameters })
}

/// Whether an entry point writes its variable itself, and is not assigned to it.
pub fn is_given_its_variable(operation: Operation) -> bool {
    matches!(operation.row().gives, Gives::Nothing | Gives::Stored)
}

/// Has glibc's malloc poison memory as a worker's does.
pub fn poisoning(poison: Poison) -> String {
    format!(
        "#ifdef __GLIBC__ /* Fills fresh and freed memory. */\n#include <malloc.h>\n\
         __attribute__((constructor)) static void poison_heap(void) {{ mallopt(M_PERTURB, {:#X}); }}\n#endif\n",
        poison as i32
    )
}
