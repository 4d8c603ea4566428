//! How the C makes objects, for each kind of library.

use super::adapter::ENTRY_POINTS;
use super::source::{mentions, support};
use crate::lang::{Kind, Operation};
use crate::port::library::Family;
use strum::VariantArray;

/// What the C is to be linked with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A library of this family, in the mode with this number.
    One(Family, usize),
    /// Any library, which is recognised when the program starts.
    Any,
}

impl Target {
    /// The function that makes an object of this kind.
    pub fn constructor(self, kind: Kind) -> String {
        use Family::{Blocks, Builtin, CPort, Libobjc2, ObjFwWithoutCounts, RustPort};
        let [of_c_port, of_adapter] = match kind {
            Kind::Plain => ["arc_port_new", "new_plain"],
            Kind::Traced => ["arc_port_new_traced"; 2],
            Kind::Tagged => ["arc_port_tagged", "new_tagged_pointer"],
            Kind::Immortal => ["arc_port_new_immortal", "new_immortal"],
            Kind::OwnCount => ["new_own_count"; 2],
            Kind::Subclass => ["new_subclass"; 2],
            Kind::Class => ["class_object"; 2],
            Kind::Block => ["new_block"; 2],
            Kind::ByrefBlock => ["new_byref_block"; 2],
            Kind::NestedBlock => ["new_nested_block"; 2],
            Kind::CapturingBlock => ["new_capturing_block"; 2],
            Kind::DataBlock => ["new_data_block"; 2],
            Kind::ArcBlock => ["new_arc_block"; 2],
            Kind::StoredBlock => ["new_stored_block"; 2],
            Kind::GlobalBlock => ["global_block"; 2],
        };
        let name = match (self, kind) {
            (Self::Any, Kind::Traced) => of_c_port,
            (Self::Any, Kind::Tagged) => "objects.new_tagged",
            (Self::Any, _) => return format!("objects.{of_adapter}"),
            (Self::One(Builtin | RustPort | CPort, _), _) => of_c_port,
            (Self::One(Libobjc2, _), Kind::Tagged) => "new_small_object",
            (Self::One(ObjFwWithoutCounts, _), Kind::Plain) => "new_own_count",
            (Self::One(Blocks, _), Kind::Plain) => "new_block",
            (Self::One(family, _), Kind::Immortal) if family.is_foundation() => "new_real_string",
            (Self::One(family, _), Kind::Tagged) if family.is_foundation() => "new_real_number",
            (Self::One(family, _), Kind::Class) if family.is_foundation() => "real_class_object",
            (Self::One(..), _) => of_adapter,
        };
        name.into()
    }

    /// Whether an object can do without a dealloc callback.
    pub fn takes_null_callback(self) -> bool {
        !matches!(
            self,
            Self::Any | Self::One(Family::Builtin | Family::RustPort | Family::CPort, _)
        )
    }

    /// An expression that makes an object. Only a traced one uses `on_release`.
    pub fn new_object(
        self,
        kind: Kind,
        on_dealloc: &str,
        on_release: &str,
        context: &str,
    ) -> String {
        let new = self.constructor(kind);
        match kind {
            Kind::Traced => format!("{new}({on_dealloc}, {on_release}, {context})"),
            Kind::Tagged => format!("{new}(++payload)"),
            Kind::Immortal => format!("immortal({new}, {on_dealloc})"),
            Kind::GlobalBlock | Kind::Class => format!("{new}()"),
            _ => format!("{new}({on_dealloc}, {context})"),
        }
    }

    /// A return and its claim at one call site. On x86-64 a compiler makes one of two nested calls.
    pub fn hand_off(self, claim: Operation, returner: Operation, object: &str) -> String {
        match self == Self::Any || cfg!(target_arch = "aarch64") {
            true => format!("HAND_OFF({claim}, {returner}, {object})"),
            false => format!("{claim}({returner}({object}))"),
        }
    }

    pub fn send(self, object: &str) -> String {
        format!("{}({object})", if self == Self::Any { "objects.send" } else { "send_self" })
    }

    /// Gives a live plain object a subclass of its class.
    pub fn set_class(self, object: &str) -> String {
        format!("{}set_class({object})", if self == Self::Any { "objects." } else { "" })
    }

    /// A block takes no associations, since its dispose helper cannot have them removed.
    pub fn associate(self, object: &str, kind: Kind) -> Option<String> {
        let function = if self == Self::Any { "objects.associate" } else { "associate" };
        let (keeps_own_count, new) = (kind == Kind::OwnCount, self.constructor(Kind::Plain));
        (!kind.is_block()).then(|| format!("{function}({object}, {keeps_own_count}, {new})"))
    }

    /// All that `code` needs in front of it, with the entry points that its library lacks.
    pub fn support(self, code: &str) -> String {
        match self {
            Self::One(Family::Blocks, _) => {
                let names =
                    Family::BLOCK_CALLS.map(|(name, call)| format!("#define {name} {call}\n"));
                names.concat() + &support(code)
            }
            Self::One(Family::GnustepBaseOnGcc, _) => {
                support(&format!("{ENTRY_POINTS}{code}")) + "\n" + ENTRY_POINTS
            }
            _ => support(code),
        }
    }

    /// The statements that define the classes which `code` needs, and no others.
    pub fn set_up(self, code: &str) -> String {
        let uses = |words: &[&str]| words.iter().any(|word| mentions(code, word));
        let captures = match uses(&["new_capturing_block", "new_stored_block"]) {
            true => format!("new_captured = {};\n", self.constructor(Kind::Plain)),
            false => String::new(),
        };
        match self {
            Self::Any => String::new(),
            Self::One(Family::Builtin | Family::RustPort | Family::CPort | Family::Blocks, _) => {
                captures
            }
            Self::One(family, _) if family.is_foundation() => {
                real_classes(family, &format!("{captures}{code}")) + &captures
            }
            Self::One(family, mode) => {
                stand_ins(family, mode, &format!("{captures}{code}")) + &captures
            }
        }
    }
}

/// The statements that prepare those of a Foundation's classes which `code` needs.
fn real_classes(family: Family, code: &str) -> String {
    let uses = |words: &[&str]| words.iter().any(|word| mentions(code, word));
    let is_objfw = family == Family::ObjFwFramework;
    let (prefix, allocate) =
        if is_objfw { ("OF", "allocate_of_object") } else { ("NS", "allocate_ns_object") };
    let has_plain = uses(&["new_plain", "new_subclass", "set_class"]);
    let has_class = uses(&["real_class_object"]);
    statements([
        (!is_objfw, "start_gnustep_base();"),
        (has_plain, &format!("define_real_class(\"{prefix}Object\", {allocate});")),
        (uses(&["new_subclass"]), "define_subclass();"),
        (uses(&["set_class"]), "define_observed_class(plain_class);"),
        (
            has_class,
            &format!(
                "real_class = message(objc_lookUpClass(\"{prefix}ConstantString\"), \"class\");"
            ),
        ),
        (uses(&["new_real_string"]), &format!("define_real_string(\"{prefix}ConstantString\");")),
        (
            uses(&["new_real_number"]),
            &format!("number_class = objc_lookUpClass(\"{prefix}Number\");"),
        ),
    ])
}

/// Those of the steps that are needed, each on a line.
fn statements<const N: usize>(steps: [(bool, &str); N]) -> String {
    let needed = steps.into_iter().filter(|(is_needed, _)| *is_needed);
    needed.map(|(_, step)| format!("{step}\n")).collect()
}

/// The statements that define the classes which `code` needs in a runtime without a Foundation.
fn stand_ins(family: Family, mode: usize, code: &str) -> String {
    let uses = |words: &[&str]| words.iter().any(|word| mentions(code, word));
    let is_libobjc2 = family == Family::Libobjc2;
    let sets_class = uses(&["set_class"]);
    let has_counts = family != Family::ObjFwWithoutCounts;
    let has_plain = uses(&["new_plain", "new_subclass"]) || (sets_class && has_counts);
    let has_own_count = uses(&["new_own_count"]) || (sets_class && !has_counts);
    let mut blocks = Kind::VARIANTS.iter().filter(|kind| kind.is_block());
    let has_blocks =
        blocks.any(|&kind| mentions(code, &Target::One(family, mode).constructor(kind)));
    let has_counted = has_plain || has_own_count || has_blocks;
    let has_own_pools = is_libobjc2 && mode == Family::FOUNDATION_POOLS;
    // libobjc2 asks about no object whose count it keeps, until it gives that a hidden class.
    let hides_class = uses(&["associate", "objc_setAssociatedObject", "objc_sync_enter"]);
    let is_uncounted = uses(&["new_subclass", "new_immortal", "new_small_object", "class_object"]);
    let is_asked = uses(&["objc_initWeak", "objc_initWeakOrNil", "objc_storeWeak"])
        && (has_own_count || has_blocks || is_uncounted || hides_class);
    let (try_retain, of_class) = match family {
        Family::ObjFw => ("root_try_retain", "class_try_retain"),
        _ => ("yes", "yes"),
    };
    statements([
        (has_counted && is_libobjc2 && !has_own_pools, "add_to_pool = objc_autorelease;"),
        (has_counted && !is_libobjc2, "add_to_pool = _objc_rootAutorelease;"),
        (has_plain && is_libobjc2, "define_libobjc2_class();"),
        (has_plain && !is_libobjc2, "define_objfw_class();"),
        (has_own_count, "define_own_count_class();"),
        (uses(&["new_subclass"]), "define_subclass();"),
        (sets_class && has_counts, "define_observed_class(plain_class);"),
        (sets_class && !has_counts, "define_observed_class(own_count_class);"),
        (uses(&["class_object"]), &format!("define_uncounted_class({of_class});")),
        (uses(&["new_immortal"]), &format!("define_immortal_class({try_retain});")),
        (has_blocks, "define_block_class();"),
        (uses(&["new_small_object"]), "define_small_object_class();"),
        (uses(&["new_tagged_pointer"]), &format!("define_tagged_pointer_class({try_retain});")),
        (
            is_libobjc2 && !has_own_pools && uses(&["objc_autoreleasePoolPush"]),
            "define_runtime_pool_class();",
        ),
        (has_own_pools, "define_pool_class();"),
        (is_libobjc2 && is_asked, "set_weak_hook();"),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use std::io::Write;
    use std::process::{Command, Stdio};

    /// The compiler sees whatever is missing or unused.
    #[rstest]
    #[case(
        Family::CPort,
        "block byref-block nested-block capturing-block data-block arc-block stored-block global-block"
    )]
    #[case(
        Family::Libobjc2,
        "plain subclass class block byref-block nested-block capturing-block data-block arc-block stored-block global-block"
    )]
    #[case(Family::ObjFw, "plain subclass class immortal")]
    #[case(Family::ObjFwFramework, "plain subclass class immortal tagged capturing-block")]
    #[case(Family::GnustepBase, "plain subclass class immortal tagged block")]
    #[case(Family::GnustepBaseOnGcc, "plain subclass class immortal")]
    #[case(Family::Blocks, "plain byref-block global-block")]
    #[case(Family::ObjFwWithoutCounts, "plain class")]
    fn each_kind_has_the_parts_that_it_needs_and_no_more(
        #[case] family: Family,
        #[case] kinds: &str,
    ) {
        let target = Target::One(family, 0);
        for kind in kinds.split(' ').map(|kind| kind.parse().unwrap()) {
            let mut calls = format!("id a = {};\n", target.new_object(kind, "NULL", "", "NULL"));
            if kind == Kind::Plain && family != Family::Blocks {
                calls += &(target.set_class("a") + ";\n");
            }
            calls += "objc_release(a);\n";
            let code = format!("int main(void) {{\n{}{calls}}}\n", target.set_up(&calls));
            let text = target.support(&code) + &code;
            let mut cc = Command::new(std::env::var("CC").unwrap_or("cc".into()));
            cc.args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-S", "-o/dev/null", "-xc", "-"]);
            let mut cc = cc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            cc.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
            let output = cc.wait_with_output().unwrap();
            assert!(output.status.success(), "{}{text}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
