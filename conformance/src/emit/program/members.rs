//! The C of a call on an association or a slot.

use super::Translator;
use super::calls::Site;
use crate::lang::{Effect, Form, Index, Operation, Sort};

impl Translator<'_> {
    /// The owner and the key, as two arguments.
    fn owner_and_key(&self, site: &Site) -> (String, String) {
        let owner = if site.operation.row().form == Form::Sets { site.to } else { site.from };
        let key = match site.key {
            Index::At(key) => key.to_string(),
            Index::Loop => "i".into(),
        };
        (self.operand(Sort::Strong, owner, false), key)
    }

    /// The expression that gets the member, or sets it to `value`.
    pub(super) fn access(&self, site: &Site, value: &str) -> String {
        let (operation, (owner, key)) = (site.operation, self.owner_and_key(site));
        let (is_atomic, copies) = (operation.has(Effect::Atomic), operation.has(Effect::Copies));
        let policy = match (if copies { "COPY" } else { "RETAIN" }, is_atomic) {
            _ if operation == Operation::AttachAssign => "ASSIGN".into(),
            (policy, true) => policy.into(),
            (policy, false) => format!("{policy}_NONATOMIC"),
        };
        let offset = format!("OFFSET({owner}, {key})");
        let arguments = match (operation.row().form, operation.has(Effect::Associates)) {
            (Form::Gets, true) => format!("KEY({key})"),
            (Form::Gets, false) => format!("NULL, {offset}, {is_atomic}"),
            (_, true) => format!("KEY({key}), {value}, {policy}"),
            _ if operation == Operation::StoreSlot => {
                return format!("objc_storeStrong(SLOT({owner}, {key}), {value})");
            }
            _ if operation.is_fused() => format!("NULL, {value}, {offset}"),
            _ => format!("NULL, {offset}, {value}, {is_atomic}, {copies}"),
        };
        format!("{operation}({owner}, {arguments})")
    }

    /// Where the C remembers the member's last value.
    pub(super) fn last_set(&self, site: &Site) -> String {
        let (owner, key) = self.owner_and_key(site);
        match site.operation.has(Effect::Associates) {
            true => format!("LAST({owner}, {key})"),
            false => format!("LAST(SLOT({owner}, {key}), 0)"),
        }
    }
}
