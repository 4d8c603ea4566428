//! An `NSAutoreleasePool`, for the mode in which libobjc2 leaves pools to Foundation and keeps
//! only the return-value hand-off. It has the reference behaviour.

use super::api::{Api, Class, Method, Methods, Selector};
use super::called_back;
use crate::library::present;
use crate::port::Id;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;

#[derive(PartialEq)]
enum Entry {
    Pool(Id),
    Object(Id),
}

thread_local! {
    /// Has no destructor, because the runtime's own thread-exit handler may still add to it.
    static ENTRIES: RefCell<ManuallyDrop<Vec<Entry>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub struct PoolClass {
    class: Class,
    /// Set on each thread whose `ENTRIES` holds memory.
    exit_key: libc::pthread_key_t,
}

const INSTANCE_METHODS: Methods = &[(c"release", Method::Void(release))];
const CLASS_METHODS: Methods = &[
    (c"class", Method::Object(super::identity)),
    (c"new", Method::Object(new)),
    (c"addObject:", Method::Taking(add_object)),
];

pub fn define(api: &Api) -> Result<PoolClass, String> {
    let class = api.define(c"NSAutoreleasePool", &[INSTANCE_METHODS], CLASS_METHODS)?;
    let mut exit_key = 0;
    // SAFETY: the key is written to a local.
    match unsafe { libc::pthread_key_create(&mut exit_key, Some(exit_thread)) } {
        0 => Ok(PoolClass { class, exit_key }),
        code => Err(std::io::Error::from_raw_os_error(code).to_string()),
    }
}

impl PoolClass {
    /// Takes over one reference to the object.
    pub fn add(&self, object: Id) {
        self.append(Entry::Object(object));
    }

    fn append(&self, entry: Entry) {
        ENTRIES.with_borrow_mut(|entries| {
            if entries.capacity() == 0 {
                // SAFETY: `define` made the key, and its value is never followed.
                unsafe { libc::pthread_setspecific(self.exit_key, std::ptr::dangling()) };
            }
            entries.push(entry);
        });
    }
}

/// Releases entries, newest first, down to and including `last`.
fn drain(last: Option<Entry>) {
    let api = &called_back().api;
    while let Some(entry) = ENTRIES.with_borrow_mut(|entries| entries.pop()) {
        // SAFETY: L1, and the entry owned the pool or a reference to the object.
        unsafe {
            match entry {
                Entry::Pool(pool) => _ = present(api.dispose)(pool),
                Entry::Object(object) => (api.release)(object),
            }
        }
        if Some(entry) == last {
            break;
        }
    }
}

extern "C" fn new(_class: Id, _: Selector) -> Id {
    let runtime = called_back();
    let pools = present(runtime.pools.as_ref());
    let extra = runtime.api.extra_bytes::<Class>(pools.class);
    // SAFETY: a pool is no more than its class pointer.
    let pool = unsafe { runtime.api.instantiate(pools.class, extra, pools.class) };
    pools.append(Entry::Pool(pool));
    pool
}

extern "C" fn add_object(_class: Id, _: Selector, object: Id) {
    present(called_back().pools.as_ref()).add(object);
}

extern "C" fn release(pool: Id, _: Selector) {
    drain(Some(Entry::Pool(pool)));
}

extern "C" fn exit_thread(_: *mut c_void) {
    drain(None);
    ENTRIES.with_borrow_mut(|entries| **entries = Vec::new());
}
