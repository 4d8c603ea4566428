//! How the C makes objects, for each kind of library.

use super::source::mentions;
use crate::lang::{Kind, Operation};
use crate::port::library::Family;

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
    fn constructor(self, kind: Kind) -> &'static str {
        use Family::{Builtin, CPort, Libobjc2, ObjFw, ObjFwWithoutCounts, RustPort};
        let [of_c_port, of_adapter, of_any] = match kind {
            Kind::Plain => ["arc_port_new", "new_plain", "objects.new_plain"],
            Kind::Traced => ["arc_port_new_traced"; 3],
            Kind::OwnCount => ["new_own_count", "new_own_count", "objects.new_own_count"],
            Kind::Block => ["new_block", "new_block", "objects.new_block"],
            Kind::Tagged => ["arc_port_tagged", "new_tagged_pointer", "objects.new_tagged"],
            Kind::Immortal => ["arc_port_new_immortal", "new_immortal", "objects.new_immortal"],
            _ => unreachable!("no library has this kind yet"),
        };
        match (self, kind) {
            (Self::Any, _) => of_any,
            (Self::One(Builtin | RustPort | CPort, _), _) => of_c_port,
            (Self::One(Libobjc2, _), Kind::Tagged) => "new_small_object",
            (Self::One(ObjFwWithoutCounts, _), Kind::Plain) => "new_own_count",
            (Self::One(Libobjc2 | ObjFw | ObjFwWithoutCounts, _), _) => of_adapter,
        }
    }

    /// Whether an object can do without a dealloc callback.
    pub fn takes_null_callback(self) -> bool {
        matches!(self, Self::One(Family::Libobjc2 | Family::ObjFw | Family::ObjFwWithoutCounts, _))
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
            Kind::Plain | Kind::OwnCount | Kind::Block => format!("{new}({on_dealloc}, {context})"),
            Kind::Traced => format!("{new}({on_dealloc}, {on_release}, {context})"),
            Kind::Tagged => format!("{new}(++payload)"),
            Kind::Immortal => format!("immortal({new}, {on_dealloc})"),
            _ => unreachable!("no library has this kind yet"),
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

    /// A block takes no associations, since its dispose helper cannot have them removed.
    pub fn associate(self, object: &str, kind: Kind) -> Option<String> {
        let function = if self == Self::Any { "objects.associate" } else { "associate" };
        let (keeps_own_count, new) = (kind == Kind::OwnCount, self.constructor(Kind::Plain));
        (kind != Kind::Block).then(|| format!("{function}({object}, {keeps_own_count}, {new})"))
    }

    /// The statements that define the classes which `code` needs, and no others.
    pub fn set_up(self, code: &str) -> String {
        let Self::One(
            family @ (Family::Libobjc2 | Family::ObjFw | Family::ObjFwWithoutCounts),
            mode,
        ) = self
        else {
            return String::new();
        };
        let uses = |words: &[&str]| words.iter().any(|word| mentions(code, word));
        let is_libobjc2 = family == Family::Libobjc2;
        let has_counted = uses(&["new_plain", "new_own_count", "new_block"]);
        let has_own_pools = is_libobjc2 && mode == Family::FOUNDATION_POOLS;
        // libobjc2 asks about no object whose count it keeps, until an association hides its class.
        let is_asked = uses(&["objc_initWeak", "objc_initWeakOrNil"])
            && uses(&[
                "new_own_count",
                "new_block",
                "new_immortal",
                "new_small_object",
                "associate",
                "attach",
            ]);
        let inherits_try_retain = family == Family::ObjFw && uses(&["new_tagged_pointer"]);
        let steps = [
            (has_counted && is_libobjc2 && !has_own_pools, "add_to_pool = objc_autorelease;"),
            (has_counted && !is_libobjc2, "add_to_pool = _objc_rootAutorelease;"),
            (uses(&["new_plain"]) && is_libobjc2, "define_libobjc2_class();"),
            (uses(&["new_plain"]) && !is_libobjc2, "define_objfw_class();"),
            (uses(&["new_own_count"]), "define_own_count_class();"),
            (uses(&["new_immortal"]), "define_immortal_class();"),
            (uses(&["new_block"]), "define_block_class();"),
            (uses(&["new_small_object"]), "define_small_object_class();"),
            (inherits_try_retain, "define_tagged_pointer_class(root_try_retain);"),
            (
                uses(&["new_tagged_pointer"]) && !inherits_try_retain,
                "define_tagged_pointer_class(yes);",
            ),
            (has_own_pools, "define_pool_class();"),
            (is_libobjc2 && is_asked, "set_weak_hook();"),
        ];
        steps
            .into_iter()
            .filter(|(is_needed, _)| *is_needed)
            .map(|(_, step)| format!("{step}\n"))
            .collect()
    }
}
