//! One finding as one C file.

use super::statements::{Translation, declare};
use super::support::{Parts, Support};
use super::text::{comment, literal, shell_word};
use crate::checker::Reference;
use crate::feature::Feature;
use crate::program::{Plan, Program};
use crate::report::{Finding, Report};
use crate::rule::Rule;
use crate::script::Script;
use crate::trace::{Call, Event, Naming};
use std::fmt::Write;
use std::path::Path;

/// The fewest rounds of a race that should overlap, since a reproducer gets only one try.
const RACE_ROUNDS: u32 = 200_000;

/// A standalone C program that fails while the library has this fault, and exits 0 otherwise.
///
/// Its opening comment says how to build it. It also runs on any C port.
pub fn reproducer(finding: &Finding, report: &Report) -> String {
    let rule = finding.failure.rule;
    let name = report
        .named_findings()
        .find(|(_, other)| std::ptr::eq(*other, finding))
        .map_or(rule.id().into(), |(name, _)| name);
    let mut script = finding.script.clone();
    if let Script::Race(race) = &mut script {
        race.rounds = race.rounds.max(RACE_ROUNDS);
    }
    let model = match &script {
        Script::Program(program) if !rule.is_binding() || rule == Rule::ScriptExpect => {
            Some(Model::new(program, rule, report.strict))
        }
        _ => None,
    };
    let is_libobjc2 = report.family == "libobjc2";
    let foundation_pools = is_libobjc2 && finding.mode == 1;
    let parts = Parts::new(script.features())
        .with("PROGRAMS", script.program().is_some())
        .with("LIBOBJC2", is_libobjc2)
        .with("FOUNDATION_POOLS", foundation_pools)
        .with("OBJFW", report.family.starts_with("ObjFW"))
        .with("OWN_COUNT", report.family == "ObjFW 1.3")
        .with("MODEL", model.is_some())
        .with("STRICT", model.is_some() && report.strict)
        .with("OWN_THREAD", model.as_ref().is_some_and(|m| m.own_thread));

    let Translation { variables, functions, start } = Translation::new(&script, "");
    let model = model.map_or(String::new(), |model| model.table);
    let main = format!(
        "int main(void) {{\n    begin_test({}, {foundation_pools});\n{start}    pass();\n}}\n",
        literal(&name)
    );
    let support = Support::new(&parts, &format!("{functions}{main}"));
    let types = Support::types(&parts);
    let prototypes = support.prototypes(&format!("{types}{functions}"));
    [
        comment(&introduction(finding, report, &name)),
        types + &prototypes + &declare(&variables),
        format!("/* ---- The script ---- */\n{functions}{model}"),
        support.definitions(),
        main,
    ]
    .join("\n")
}

fn introduction(finding: &Finding, report: &Report, name: &str) -> String {
    let script = finding.script.to_string();
    let script: String = script.lines().map(|line| format!("    {line}\n")).collect();
    let modes = match finding.modes.as_slice() {
        [] => String::new(),
        modes => format!(", with {}", modes.join(" and with ")),
    };
    let (library, launch) = match std::path::absolute(&report.target) {
        Ok(path) if report.family != "arcspec-runtime" => {
            (path.display().to_string(), launch(&path))
        }
        _ => ("libarcrt.so".into(), "LD_LIBRARY_PATH=.".into()),
    };
    let after = match &finding.script {
        Script::Race(_) => "The two sides run at once, round after round.",
        _ if finding.script.features().contains(Feature::Soaks) => {
            "The script and a clean-up that balances it are repeated while the heap is measured."
        }
        _ => {
            "A clean-up then releases each variable, pops each pool, and loads and destroys\neach weak variable."
        }
    };
    let checker = match finding.failure.rule {
        Rule::SafetyMemory => " valgrind --error-exitcode=1",
        _ => "",
    };
    // Old runtimes name functions that only their Foundation defines.
    let lenient = match report.family.as_str() {
        "libobjc2" => " -Wl,--allow-shlib-undefined",
        _ => "",
    };
    format!(
        "{}\n\n{script}\n{after}\n\nFound by arcspec in {} ({}{modes}). Build and run:\n\n    \
         cc -o {name} {name}.c {} -pthread{lenient}\n    {launch}{checker} ./{name}\n\n\
         It exits 0 once the fault is gone, and 77 if the library lacks something that it needs.",
        finding.failure,
        report.target,
        report.family,
        shell_word(&library),
    )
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

/// What the model does with a program.
struct Model {
    /// The events that a port has a say in, as C.
    table: String,
    /// Whether the program's first thread exits.
    own_thread: bool,
}

impl Model {
    fn new(program: &Program, rule: Rule, strict: bool) -> Self {
        let plan = Plan::new(program);
        let trace = Reference::default().execute(&plan, strict, Vec::new()).observer;
        let naming = Naming::of_trace(&plan, &trace);
        let (mut rows, mut moment, mut thread, mut own_thread) = (String::new(), 0, 0, false);
        for event in trace {
            let shown = match event {
                Event::Dealloc(_) | Event::Released(_) | Event::Count(..) => true,
                Event::Leave(Call::Copy { .. } | Call::Move { .. } | Call::Destroy(_), _) => false,
                Event::Leave(call, _) => !call.variables().is_empty(),
                _ => false,
            };
            if shown {
                _ = writeln!(rows, "    {{{moment}, {}}},", literal(&naming.event(event)));
            }
            if let Event::Switch(next) = event {
                thread = next;
            }
            own_thread |= event == Event::Enter(Call::Exit) && thread == 0;
            moment += u32::from(matches!(event, Event::Enter(_) | Event::Leave(..)));
        }
        let table = format!(
            "\n/* What the model does, and how many times a call has begun or returned by then. */\n\
             static const struct Event {{ unsigned moment; const char *text; }} model[] = {{\n\
             {rows}    {{-1u, \"the end\"}},\n}};\n\
             static const char model_rule[] = \"{rule}\";\n"
        );
        Self { table, own_thread }
    }
}
