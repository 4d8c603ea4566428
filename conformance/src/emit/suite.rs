//! Many scripts as one C test suite.

use super::checks::Checks;
use super::conditions::indent;
use super::record::Recording;
use super::selection::{Body, Test};
use super::source::{self, mentions};
use super::target::Target;
use super::text::{comment, literal};
use super::{adapter, program, race};
use crate::lang::{Feature, Features, Kind, Operation};
use crate::trace::Poison;
use strum::VariantArray;

/// How many batches of rounds a race has.
const BATCHES: u32 = 6;

/// What a library may lack, besides entry points.
const HOOKS: [&str; 7] = [
    "arc_port_options",
    "arc_port_new",
    "arc_port_new_traced",
    "arc_port_new_immortal",
    "arc_port_tagged",
    "arc_port_retain_count",
    "arc_port_run_loop",
];

/// The name and text of each file of a suite that runs `tests`, none of which uses a feature of
/// `without`. `origin` is how it was made.
pub fn suite(tests: &[Test], without: Features, origin: &str) -> [(&'static str, String); 3] {
    let (mut functions, mut rows) = (String::new(), String::new());
    for (number, test) in tests.iter().enumerate() {
        functions += &format!("\n{}{}", comment(&test.name), function(test, number));
        let text = test.script().to_string();
        let lines = text.split_inclusive('\n').map(literal);
        let text = lines.reduce(|all, line| all + "\n     " + &line).unwrap_or(literal(""));
        rows += &format!("    {{{}, test_{number},\n     {text}}},\n", literal(&test.name));
    }
    let main = format!("{}return run_suite(all_tests, arguments);\n", whole_families(without));
    let code = format!(
        "{functions}\nstatic const Test all_tests[] = {{\n{rows}    {{NULL, NULL, NULL}},\n}};\n\n\
         int main(int count, char **arguments) {{\n    if (count == 0) return 2;\n{}}}\n",
        indent(&main)
    );
    let harness = include_str!("c/harness.c");
    let poison = source::poisoning(Poison::Pattern);
    let support = source::support(&format!("{harness}{code}"));
    // One suite links with any library. `objc_release` stays strong, or the linker would drop that.
    let symbols = Operation::ALL
        .iter()
        .filter_map(|it| it.symbol())
        .chain(HOOKS)
        .chain(adapter::IMPORTS.lines());
    let is_declared = |symbol| mentions(&support, symbol) || mentions(harness, symbol);
    let optional = symbols.filter(|&symbol| symbol != "objc_release" && is_declared(symbol));
    let optional = std::collections::BTreeSet::from_iter(optional);
    let weak = String::from_iter(optional.iter().map(|symbol| format!("#pragma weak {symbol}\n")));
    let heading = comment(&format!("Written by `{origin}`. See README.md."));
    [
        ("tests.c", format!("{heading}#include \"support.h\"\n{code}")),
        (
            "support.h",
            format!("{heading}#define _GNU_SOURCE\n{weak}\n{support}\n{poison}\n{harness}"),
        ),
        ("README.md", include_str!("c/README.md").replace("ORIGIN", origin)),
    ]
}

fn function(test: &Test, number: usize) -> String {
    let suffix = format!("_{number}");
    let (definitions, body) = match &test.body {
        Body::Race(race) => race::translate(race, Target::Any, BATCHES, &suffix),
        Body::Program(explicit, repeats) => {
            let recording = Recording::new(&explicit.program, false);
            let checks =
                if repeats.is_none() { Checks::all(&recording) } else { Checks::default() };
            let it = program::translate(explicit, &recording, &checks, Target::Any, &suffix);
            match repeats {
                None => (it.definitions, it.body),
                Some(repeats) => (
                    format!(
                        "{}\nstatic void script{suffix}(void) {{\n{}}}\n",
                        it.definitions,
                        indent(&it.body)
                    ),
                    format!("soak(script{suffix}, {});\n", repeats.max(&1)),
                ),
            }
        }
    };
    let code = format!("{definitions}{body}");
    let symbols = Operation::ALL.iter().filter_map(|it| it.symbol()).chain(HOOKS);
    let symbols = symbols
        .filter(|&symbol| symbol != "objc_release" && mentions(&code, symbol))
        .map(String::from);
    let constructors = Kind::VARIANTS.iter().map(|&kind| Target::Any.constructor(kind));
    let methods = ["send", "associate", "set_class"].map(|name| format!("objects.{name}"));
    let constructors =
        constructors.chain(methods).filter(|it| it.contains('.') && code.contains(it));
    let copies =
        test.script().features().contains(Feature::CopyValues).then(|| "copies_values".into());
    let macros = [
        ("STORE_STRONG", "objc_storeStrong"),
        ("clear_slots", "objc_storeStrong"),
        ("holds", "objc_loadWeakRetained"),
    ];
    let in_macros = macros
        .into_iter()
        .filter(|(name, _)| mentions(&code, name))
        .map(|(_, symbol)| symbol.into());
    let needs = Vec::from_iter(
        symbols.chain(constructors).chain(copies).chain(in_macros).map(|it| format!("NEED({it})")),
    );
    let needs = String::from_iter(needs.chunks(3).map(|line| line.join(", ") + ";\n"));
    format!("{definitions}\nstatic void test{suffix}(void) {{\n{}}}\n", indent(&(needs + &body)))
}

/// Statements that refuse a library with only part of a family, which would otherwise pass with
/// most of that family's tests skipped.
fn whole_families(without: Features) -> String {
    let wanted = Feature::usable(without.complement());
    let checks = Feature::FAMILIES.iter().flat_map(|&(_, family)| {
        let members = Operation::entry_points(family & wanted);
        members.iter().map(move |member| {
            let needs = Feature::with_prerequisites(member.row().needs) - family;
            let others =
                Vec::from_iter((members - member).iter().map(|it| it.to_string())).join(" || ");
            let given = String::from_iter(
                Operation::entry_points(needs).iter().map(|it| format!(" && {it}")),
            );
            match others.is_empty() {
                true => String::new(),
                false => format!(
                    "if (!{member}{given} && ({others})) return incomplete(\"{member}\");\n"
                ),
            }
        })
    });
    checks.collect()
}
