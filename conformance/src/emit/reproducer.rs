//! One finding as one C file: the script's calls, and the one check that they broke.

use super::checks::Checks;
use super::conditions::indent;
use super::record::{Explicit, Recording};
use super::target::Target;
use super::text::{comment, shell_word};
use super::{program, race, source};
use crate::lang::{
    Effect, Feature, Operation, Plan, Program, Script, Statement, Var, with_cleanup,
};
use crate::lang::{Operand, walk_mut};
use crate::port::library::{Family, POISONED_HEAP};
use crate::trace::{Failure, Rule, Symptom};
use std::path::Path;

/// How many batches of rounds a race has, which takes a few seconds where the fault is absent.
const BATCHES: u32 = 300;

/// How long a program that hangs is left to do so. One that does not takes milliseconds.
const HANG_SECONDS: u32 = 5;

/// A finding, and where it was found.
pub struct Reproducer<'a> {
    /// The file's name, without its extension.
    pub name: &'a str,
    pub script: &'a Script,
    pub failure: &'a Failure,
    /// Whether the script made the calls that only reference behaviour makes valid.
    pub strict: bool,
    pub library: &'a str,
    pub family: Family,
    pub mode: usize,
}

impl Reproducer<'_> {
    /// A C program that fails while the library has this fault, and exits 0 otherwise. Its opening
    /// comment says how to build it.
    pub fn to_c(&self) -> String {
        let target = Target::One(self.family, self.mode);
        let mut caveat = "";
        let is_race = self.script.program().race().is_some();
        let (definitions, body) = match self.script {
            Script::Program(found) if is_race => race::translate(found, target, BATCHES, ""),
            Script::Program(found) | Script::Soak { program: found, .. } => {
                let (explicit, steps) = self.explicit(found);
                let recording = Recording::new(&explicit.program, self.strict && !explicit.is_soak);
                if !recording.indeterminate.is_empty() && self.failure.rule.is_binding() {
                    caveat = "\nIts calls are those of a runtime that drains newest first and hands every return off.";
                }
                let checks = Checks::broken_by(self.failure, steps, &recording);
                let it = program::translate(&explicit, &recording, &checks, target, "");
                match self.script {
                    Script::Soak { repeats, .. } => (
                        format!(
                            "{}\nstatic void script(void) {{\n{}}}\n",
                            it.definitions,
                            indent(&it.body)
                        ),
                        format!("soak(script, {});\n", repeats.max(&1)),
                    ),
                    _ => (it.definitions, it.body),
                }
            }
        };
        let alarm = match self.failure.symptom == Symptom::Hang && !is_race {
            true => format!("alarm({HANG_SECONDS});\n"),
            false => String::new(),
        };
        let calls = format!("{definitions}{body}");
        let at_call_site = |claim: &&Operation| {
            claim.has(Effect::Claims) && calls.contains(&format!("{claim}(objc_"))
        };
        let binding = Operation::ALL.iter().filter(at_call_site).map(|claim| {
            format!("{claim}(NULL); /* Binds the symbol, for a runtime that reads its caller's code. */\n")
        });
        let main = alarm + &target.set_up(&calls) + &String::from_iter(binding) + &body;
        let code = format!("{definitions}\nint main(void) {{\n{}}}\n", indent(&main));
        format!(
            "{}{}{}\n{}",
            comment(&self.introduction(caveat)),
            target.support(&code),
            if self.poisons_heap() {
                source::poisoning(self.failure.poison)
            } else {
                String::new()
            },
            code.trim_start()
        )
    }

    /// Reading poison mostly shows as a crash or a hang, so those do not rely on how they are launched.
    fn poisons_heap(&self) -> bool {
        matches!(self.failure.symptom, Symptom::Crash | Symptom::Hang)
    }

    /// The program to translate, and the steps of it in which the failure came.
    fn explicit(&self, found: &Program) -> (Explicit, std::ops::RangeInclusive<u64>) {
        let (position, is_soak) =
            (self.failure.position, matches!(self.script, Script::Soak { .. }));
        let found = match (self.failure.rule, self.failure.symptom) {
            (Rule::CountAttached | Rule::PropertySet, Symptom::Early) => {
                with_bodies_for_owners(found)
            }
            _ => found.clone(),
        };
        let (found, plan) = (&found, Plan::new(&found));
        // What is autoreleased with no pool goes when its thread exits, which `main` never does.
        let is_wrapped = self.strict
            && position.in_cleanup
            && plan.features.contains(Feature::Pools)
            && !plan.features.contains(Feature::Threads)
            && !plan.keeps_a_pool;
        let mut explicit = match (is_soak || position.in_cleanup, is_wrapped) {
            (false, _) => Explicit::unbalanced(found),
            (true, false) => Explicit::balanced(found, is_soak, self.strict && !is_soak),
            (true, true) => {
                let (thread, body) = (Var::plain(0), with_cleanup(found, &[]).statements);
                let wrapped = vec![Statement::On { thread, body }, Operation::Exit.of(thread)];
                Explicit::balanced(&wrapped.into(), is_soak, true)
            }
        };
        explicit.added_steps += u64::from(is_wrapped);
        let step = position.step + explicit.added_steps;
        (explicit, step..=if position.in_cleanup { u64::MAX } else { step })
    }

    fn introduction(&self, caveat: &str) -> String {
        let Self { name, failure, family, .. } = *self;
        let Failure { rule, expected, observed, .. } = failure;
        let observed = observed.lines().next().unwrap_or_default();
        let (library, launch) = match std::path::absolute(self.library) {
            Ok(path) if family != Family::Builtin => (path.display().to_string(), launch(&path)),
            _ => ("libarcrt.so".into(), "LD_LIBRARY_PATH=.".into()),
        };
        let checker = if *rule == Rule::SafetyMemory { " valgrind --error-exitcode=1" } else { "" };
        let places = failure.stacks.iter().filter(|stack| !stack.frames.is_empty());
        let places = String::from_iter(
            places.map(|it| format!("\nWhere {}: {}", it.title, it.frames.join(" < "))),
        );
        let options = match family {
            // Old runtimes name functions that only their Foundation defines.
            Family::Libobjc2 => "-Wl,--allow-shlib-undefined ",
            // The program calls the runtime that its Foundation is linked with.
            _ if family.is_foundation() => "-Wl,--no-as-needed,--copy-dt-needed-entries ",
            _ => "",
        };
        let (at_link, at_launch) =
            if family.is_foundation() { search_path() } else { Default::default() };
        format!(
            "{rule}: {}\nExpected: {expected}. Observed: {observed}.{places}{caveat}\n    \
             cc -o {name} {name}.c {options}{at_link}{} -ldl -pthread\n    \
             GLIBC_TUNABLES={POISONED_HEAP} {at_launch}{launch}{checker} ./{name}",
            rule.requirement(),
            shell_word(&library),
        )
    }
}

/// What an object owns must outlive its dealloc, which needs a statement to check that at.
fn with_bodies_for_owners(program: &Program) -> Program {
    let owners = Recording::new(program, false).owners(|_| true);
    let (mut program, mut number) = (program.clone(), 0);
    let later = Operation::Later.of(Operand::Nil);
    walk_mut(&mut program.statements, &mut |statement| match statement {
        Statement::New { kind, body, .. }
            if owners.contains(&number) && kind.is_mortal() && body.is_empty() =>
        {
            // The walk goes on to the new statement, which counts in this one's place.
            body.push(later.clone());
        }
        _ => number += 1,
    });
    program
}

/// What tells the linker, and then the loader, where this process finds a Foundation's runtime.
fn search_path() -> (String, String) {
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&folders).filter_map(|it| std::path::absolute(it).ok());
    match std::env::join_paths(folders).ok().filter(|it| !it.is_empty()) {
        Some(folders) => {
            let folders = shell_word(&folders.to_string_lossy());
            (format!("-Wl,-rpath-link,{folders} "), format!("LD_LIBRARY_PATH={folders} "))
        }
        None => Default::default(),
    }
}

/// What makes the loader use this very file, even if its soname is another file's name.
fn launch(library: &Path) -> String {
    let path = library.display().to_string();
    // The loader splits `LD_PRELOAD` at these.
    match library.parent().filter(|_| path.contains([' ', ':'])) {
        None => format!("LD_PRELOAD={}", shell_word(&path)),
        Some(folder) => format!("LD_LIBRARY_PATH={}", shell_word(&folder.to_string_lossy())),
    }
}
