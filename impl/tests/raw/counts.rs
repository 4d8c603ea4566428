use crate::*;
use std::cell::RefCell;

#[test]
fn counts_of_each_kind_of_id() {
    unsafe {
        let object = raw::retain(plain());
        let immortal = raw::new_immortal(None, null_mut());
        (0..3).for_each(|_| raw::release(immortal));
        let counts = [null_mut(), object, immortal, raw::tagged(3)].map(|id| raw::retain_count(id));
        assert_eq!(counts, [0, 2, usize::MAX, usize::MAX]);
        assert_eq!(raw::tagged(3).addr(), 7);
        (0..2).for_each(|_| raw::release(object));
    }
}

#[test]
fn a_run_of_equal_entries_releases_once_for_each() {
    on_new_thread(|| unsafe {
        let log = Deallocs::default();
        let (kept, given) = (log.object(1), log.object(2));
        let pool = raw::push();
        raw::autorelease(given);
        for object in [given, kept] {
            (0..1200).for_each(|_| _ = raw::retain_autorelease(object));
        }
        raw::pop(pool).unwrap();
        assert_eq!((log.take(), raw::retain_count(kept)), (vec![2], 1));
        raw::release(kept);
    });
}

#[test]
fn a_traced_object_sees_each_release_of_a_run_and_no_internal_one() {
    extern "C" fn record(object: Id, counts: *mut c_void) {
        unsafe {
            (*counts.cast::<RefCell<Vec<usize>>>()).borrow_mut().push(raw::retain_count(object))
        }
    }
    on_new_thread(|| unsafe {
        let counts = RefCell::new(Vec::<usize>::new());
        let object =
            raw::new_traced(Some(record), Some(record), (&raw const counts).cast_mut().cast());
        let [mut first, mut second] = [null_mut(); 2];
        let pool = raw::push();
        raw::init_weak(&mut first, raw::autorelease(object));
        raw::copy_weak(&mut second, &mut first);
        raw::load_weak(&mut second);
        raw::retain_autorelease(object);
        assert_eq!(counts.take(), []);
        raw::pop(pool).unwrap();
        assert_eq!(counts.take(), [3, 2, 1, 0]);
    });
}
