//! What a block's helpers, and those of a `__block` variable, call for each captured field.

use super::{release, retain, retain_block};
use crate::byref;
use crate::id::Id;
use std::ffi::c_int;

const FIELD_IS_OBJECT: c_int = 3;
const FIELD_IS_BLOCK: c_int = 7;
const FIELD_IS_BYREF: c_int = 8;

enum Field {
    Object,
    Block,
    Byref,
    /// An object or a block that is marked weak (16), or is the value of a `__block` variable
    /// (128). Only code without ARC has these, and there such a variable owns nothing.
    Unowned,
}

impl Field {
    fn of(flags: c_int) -> Self {
        match flags {
            FIELD_IS_OBJECT => Self::Object,
            FIELD_IS_BLOCK => Self::Block,
            _ if flags & FIELD_IS_BYREF != 0 => Self::Byref,
            _ => Self::Unowned,
        }
    }
}

/// `_Block_object_assign`. It fills a field of a new copy, without reading the field.
pub unsafe fn block_object_assign(field: *mut Id, value: Id, flags: c_int) {
    // SAFETY: I1. The field is valid, and the caller keeps a value of the kind that the flags give.
    unsafe {
        field.write(match Field::of(flags) {
            Field::Object => retain(value),
            Field::Block => retain_block(value),
            Field::Byref => {
                super::prepare_for_fork();
                byref::retain(value.cast()).cast()
            }
            Field::Unowned => value,
        });
    }
}

/// `_Block_object_dispose`. It undoes an assign with the same flags, or ends the scope of a
/// `__block` variable.
pub unsafe fn block_object_dispose(value: Id, flags: c_int) {
    // SAFETY: I1. The caller gives up what the assign, or the variable's scope, owned.
    unsafe {
        match Field::of(flags) {
            Field::Object | Field::Block => release(value),
            Field::Byref => byref::release(value.cast()),
            Field::Unowned => {}
        }
    }
}
