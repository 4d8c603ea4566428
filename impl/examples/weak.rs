//! A weak variable empties itself, an unretained one does not, and a weak link breaks a cycle.

use arcspec_runtime::{Strong, Weak, autoreleasepool};
use std::cell::RefCell;

#[derive(Default)]
struct Node {
    strong: RefCell<Option<Strong<Node>>>,
    weak: Weak<Node>,
}

/// Links a parent and a child both ways, lets go of both, and counts those that remain.
fn survivors(link_back: fn(child: &Node, parent: &Strong<Node>)) -> usize {
    let (parent, child) = (Strong::<Node>::default(), Strong::<Node>::default());
    let watchers = [&parent, &child].map(Strong::downgrade);
    link_back(&child, &parent);
    parent.strong.replace(Some(child));
    drop(parent);
    watchers.iter().filter_map(Weak::load).count()
}

fn main() {
    let name = Strong::new("Ada");
    let (weak, unretained) = (Strong::downgrade(&name), Strong::unretained(&name));
    autoreleasepool(|pool| {
        let loaded = weak.load_in(pool);
        drop(name);
        println!("loaded into a pool, it outlives its owner: {loaded:?}");
        assert!(weak.load().is_some());
    });
    println!("after the pool: {:?} and {unretained:?}", weak.load());
    assert!(weak.load().is_none());

    let strong_link = survivors(|child, parent| drop(child.strong.replace(Some(parent.clone()))));
    let weak_link = survivors(|child, parent| child.weak.store(Some(parent)));
    println!("a strong link back leaks {strong_link} objects, and a weak one {weak_link}");
    assert_eq!((strong_link, weak_link), (2, 0));
}
