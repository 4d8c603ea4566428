//! A race as two C functions that two threads call at once, round after round.

use super::conditions::indent;
use super::target::Target;
use crate::lang::{Feature, Move, Operation, Race};

/// The variables and functions of a race, and the statement that plays it for up to `seconds`.
/// `suffix` follows each name.
pub fn translate(race: &Race, target: Target, seconds: u32, suffix: &str) -> (String, String) {
    let race = &race.legal();
    let uses_weak = race.features().contains(Feature::Weak);
    let variables = [format!("x{suffix}[0]"), format!("x{suffix}[1]"), format!("w{suffix}")];
    let w = &variables[Race::SHARED];
    let mut registered = [false, false, uses_weak];

    let new = target.new_object(race.kind, "on_dealloc", "NULL", "NULL");
    let mut set_up = format!("a = {new}, b = {new};\nobjc_retain(a);\n");
    if uses_weak {
        set_up += &format!("{w} = POISON;\nobjc_initWeak(&{w}, a);\n");
    }
    let sides = [0, 1].map(|side| moves(race, target, side, &variables, &mut registered[side]));
    let settle = settle(race, &variables, registered);

    let functions = [
        ("set_up", &set_up),
        ("one_side", &sides[0]),
        ("other_side", &sides[1]),
        ("settle", &settle),
    ];
    let mut code = String::new();
    if sides.iter().any(|side| side.contains(&format!("x{suffix}["))) {
        code += &format!("static id x{suffix}[2];\n");
    }
    if uses_weak {
        code += &format!("static id {w};\n");
    }
    for (name, body) in functions {
        code += &format!("\nstatic void {name}{suffix}(void) {{\n{}}}\n", indent(body));
    }
    let names = functions.map(|(name, _)| format!("{name}{suffix}")).join(", ");
    (code, format!("race({}, {seconds}, {names});\n", race.rounds))
}

fn moves(
    race: &Race,
    target: Target,
    side: usize,
    variables: &[String; 3],
    is_registered: &mut bool,
) -> String {
    let (x, w) = (&variables[side], &variables[Race::SHARED]);
    let (mut code, mut owns) = (String::new(), true);
    for step in &race.sides[side] {
        let may_be_null = race.may_clear_w() || !owns && race.gives_up(1 - side);
        let load = |from| {
            format!("objc_release(check_load(objc_loadWeakRetained(&{from}), {may_be_null}));\n")
        };
        let in_pool = |calls: String| {
            let calls = format!(
                "id pool = objc_autoreleasePoolPush();\n{calls}objc_autoreleasePoolPop(pool);\n"
            );
            format!("{{\n{}}}\n", indent(&calls))
        };
        let mut destroy = || match std::mem::take(is_registered) {
            true => format!("objc_destroyWeak(&{x});\n"),
            false => String::new(),
        };
        let mut initialise =
            |call: String| format!("{}{x} = POISON;\n{call};\n{}", destroy(), load(x));
        code += &match step {
            Move::Release => format!("held[{side}] = 0;\nobjc_release(a);\n"),
            Move::Autorelease => in_pool(format!("objc_autorelease(a);\nheld[{side}] = 0;\n")),
            Move::Retain => "objc_release(objc_retain(a));\n".into(),
            Move::Claim => in_pool(format!(
                "objc_release({});\n",
                target.hand_off(Operation::Claim, Operation::RetainReturn, "a")
            )),
            Move::Load => load(w),
            Move::LoadAutorelease => {
                in_pool(format!("check_load(objc_loadWeak(&{w}), {may_be_null});\n"))
            }
            Move::StoreA => format!("objc_storeWeak(&{w}, a);\n"),
            Move::StoreB => format!("objc_storeWeak(&{w}, b);\n"),
            Move::StoreNil => format!("objc_storeWeak(&{w}, NULL);\n"),
            Move::Init => initialise(format!("objc_initWeak(&{x}, a)")),
            Move::WeakCopied => initialise(format!("objc_copyWeak(&{x}, &{w})")),
            Move::WeakMoved => initialise(format!("objc_moveWeak(&{x}, &{w})")),
            Move::Destroy => destroy(),
        };
        owns &= !matches!(step, Move::Release | Move::Autorelease);
        *is_registered |= matches!(step, Move::Init | Move::WeakCopied | Move::WeakMoved);
    }
    code
}

/// With both sides done, checks what they left, and lets `a` and then `b` go.
fn settle(race: &Race, variables: &[String; 3], registered: [bool; 3]) -> String {
    let each = |line: &dyn Fn(&str) -> String| -> String {
        (0..3).filter(|&number| registered[number]).map(|number| line(&variables[number])).collect()
    };
    let keeps_a = (0..2).filter(|&side| !race.gives_up(side));
    let mut code =
        String::from_iter(keeps_a.map(|side| format!("held[{side}] = 0;\nobjc_release(a);\n")));
    code += "assert(a_is_gone);\n";
    code += &each(&|it| format!("objc_release(check_load(objc_loadWeakRetained(&{it}), true));\n"));
    if let Some(keepers) = race.keepers_of_b() {
        let keepers = Vec::from_iter(keepers.iter().filter(|&&it| registered[it]));
        let loads =
            keepers.iter().map(|&&it| format!("objc_loadWeakRetained(&{}) == b", variables[it]));
        let mut loads = Vec::from_iter(loads);
        loads.dedup();
        code += &format!("assert({});\nobjc_release(b);\n", loads.join(" || "));
    }
    let let_b_go = "objc_release(take(&b));\nassert(b_is_gone);\n";
    if !registered.contains(&true) {
        return code + let_b_go;
    }
    let destroy_first = [
        "id old = b;\n".into(),
        each(&|it| format!("objc_destroyWeak(&{it});\n{it} = old;\n")),
        let_b_go.into(),
        each(&|it| format!("assert({it} == old);\n")),
    ];
    let destroy_last =
        each(&|it| format!("assert(!objc_loadWeakRetained(&{it}));\nobjc_destroyWeak(&{it});\n"));
    code + "/* Destroying first finds a stale registration, and letting `b` go first finds a missing one. */\n"
        + &format!(
            "if (meetings[0] & 2) {{\n{}}} else {{\n{}}}\n",
            indent(&destroy_first.concat()),
            indent(&format!("{let_b_go}{destroy_last}"))
        )
}
