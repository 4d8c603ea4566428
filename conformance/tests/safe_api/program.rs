//! Tree-shaped programs. Each is valid: an operation on an empty variable does nothing.

use arcspec_runtime::run_loop::{Activity, POP_ORDER, PUSH_ORDER};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use std::fmt;
use std::sync::Arc;

pub const STRONG: usize = 3;
pub const WEAK: usize = 2;

/// A strong variable. All threads and all drops share the variables.
type S = usize;
/// A weak variable.
type W = usize;
/// How many pools out from the innermost that the code can name, wrapping round.
pub type Up = usize;
pub type Body = Arc<[Op]>;

#[derive(Clone, Debug)]
pub enum Op {
    /// The new object keeps what `field` holds, and runs `on_drop` before it lets that go.
    New {
        to: S,
        field: Option<S>,
        on_drop: Body,
    },
    Copy {
        to: S,
        from: S,
    },
    Release(S),
    Count(S),
    /// Looks at the number of slots in use, counting a pending return.
    Measure,
    Autorelease(S),
    /// Autoreleases this many new objects, each of which runs the body when it is dropped.
    Burst(usize, Body),
    /// The borrow is read when its pool's closure ends.
    Borrow(Up, Source),
    Return {
        up: Up,
        from: S,
        between: Body,
        fate: Fate,
    },
    Weaken {
        to: W,
        from: S,
        how: Weakening,
    },
    CopyWeak {
        to: W,
        from: W,
    },
    Load {
        to: S,
        from: W,
    },
    Pool(Body),
    Current(Body),
    Each(usize, Body),
    RunLoop {
        passes: Vec<Vec<Body>>,
        observers: Vec<Observer>,
    },
    /// Another event loop, which waits after each of these.
    ForeignLoop(Vec<Body>),
    /// Starts a thread and waits for its exit.
    Thread(Body),
    Catch(Body),
    Panic,
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Move(S),
    Retain(S),
    Out(S),
    Load(W),
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Claim(S),
    Discard,
    Unclaimed,
}

#[derive(Clone, Copy, Debug)]
pub enum Weakening {
    Store,
    Set,
    Downgrade,
}

#[derive(Clone, Debug)]
pub struct Observer {
    pub order: i32,
    pub activity: Activity,
    pub body: Body,
}

/// What a program sees. Objects and panics are numbered as they are made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Dropped(u32),
    Counted { object: u32, count: usize },
    Loaded(Option<u32>),
    Measured { slots: usize },
    Caught(u32),
}

#[derive(Clone)]
pub struct Program(pub Body);

pub fn programs() -> impl Strategy<Value = Program> {
    let (s, w, up) = (|| 0..STRONG, || 0..WEAK, || 0..3usize);
    let source = prop_oneof![
        s().prop_map(Source::Move),
        s().prop_map(Source::Retain),
        s().prop_map(Source::Out),
        w().prop_map(Source::Load),
    ];
    let how = select(&[Weakening::Store, Weakening::Set, Weakening::Downgrade][..]);
    let new =
        move |on_drop: BoxedStrategy<Body>| {
            (s(), prop::option::weighted(0.2, s()), on_drop)
                .prop_map(|(to, field, on_drop)| Op::New { to, field, on_drop })
        };
    let leaf = prop_oneof![
        12 => new(Just(Body::default()).boxed()),
        3 => (s(), s()).prop_map(|(to, from)| Op::Copy { to, from }),
        3 => s().prop_map(Op::Release),
        3 => s().prop_map(Op::Count),
        3 => Just(Op::Measure),
        6 => s().prop_map(Op::Autorelease),
        1 => prop_oneof![3 => 1..4usize, 1 => 495..520usize]
            .prop_map(|objects| Op::Burst(objects, Body::default())),
        9 => (up(), source).prop_map(|(up, source)| Op::Borrow(up, source)),
        8 => (w(), s(), how).prop_map(|(to, from, how)| Op::Weaken { to, from, how }),
        2 => (w(), w()).prop_map(|(to, from)| Op::CopyWeak { to, from }),
        5 => (s(), w()).prop_map(|(to, from)| Op::Load { to, from }),
        1 => Just(Op::Panic),
    ]
    .boxed();
    let mut op = leaf.clone();
    for _depth in 0..4 {
        let body = |most| vec(op.clone(), 0..most).prop_map(Body::from).boxed();
        let fate = prop_oneof![
            2 => s().prop_map(Fate::Claim),
            1 => Just(Fate::Discard),
            1 => Just(Fate::Unclaimed),
        ];
        let orders = &[0, PUSH_ORDER - 1, PUSH_ORDER, POP_ORDER - 1, POP_ORDER];
        use Activity::*;
        let activities = &[Entry, BeforeWaiting, AfterWaiting, Exit];
        let observer = (select(&orders[..]), select(&activities[..]), body(4))
            .prop_map(|(order, activity, body)| Observer { order, activity, body });
        op = prop_oneof![
            36 => leaf.clone(),
            8 => new(body(6)),
            2 => (1..3usize, body(4)).prop_map(|(objects, body)| Op::Burst(objects, body)),
            1 => (1..3usize).prop_map(|objects| Op::Burst(objects, [Op::Panic].into())),
            5 => (up(), s(), body(3), fate)
                .prop_map(|(up, from, between, fate)| Op::Return { up, from, between, fate }),
            5 => body(8).prop_map(Op::Pool),
            1 => body(5).prop_map(Op::Current),
            1 => (0..3usize, body(5)).prop_map(|(times, body)| Op::Each(times, body)),
            1 => (vec(vec(body(5), 0..3), 1..3), vec(observer, 0..3))
                .prop_map(|(passes, observers)| Op::RunLoop { passes, observers }),
            1 => vec(body(5), 0..3).prop_map(Op::ForeignLoop),
            1 => body(6).prop_map(Op::Thread),
            2 => body(8).prop_map(Op::Catch),
        ]
        .boxed();
    }
    vec(op, 0..24).prop_map(|ops| Program(ops.into()))
}

impl Op {
    fn bodies(&mut self) -> Vec<&mut Body> {
        match self {
            Op::New { on_drop: body, .. }
            | Op::Return { between: body, .. }
            | Op::Burst(_, body)
            | Op::Each(_, body)
            | Op::Pool(body)
            | Op::Current(body)
            | Op::Thread(body)
            | Op::Catch(body) => vec![body],
            Op::ForeignLoop(turns) => turns.iter_mut().collect(),
            Op::RunLoop { passes, observers } => {
                let observers = observers.iter_mut().map(|observer| &mut observer.body);
                passes.iter_mut().flatten().chain(observers).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Each way of deleting one operation, or of putting one of its bodies in its place. proptest's own
/// shrinking cannot do the second, and so leaves a fault wrapped in whatever it was found in.
pub fn simplifications(body: &[Op]) -> Vec<Body> {
    let mut simpler = Vec::new();
    for (at, op) in body.iter().enumerate() {
        let mut put =
            |ops: &[Op]| simpler.push([&body[..at], ops, &body[at + 1..]].concat().into());
        put(&[]);
        for (index, inner) in op.clone().bodies().into_iter().enumerate() {
            put(inner);
            for inner in simplifications(inner) {
                let mut op = op.clone();
                *op.bodies()[index] = inner;
                put(&[op]);
            }
        }
    }
    simpler
}

impl fmt::Debug for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&text(&self.0))
    }
}

fn text(body: &[Op]) -> String {
    body.iter().map(|op| statement(op) + "\n").collect()
}

fn block(head: impl fmt::Display, inside: String) -> String {
    let indented = inside.lines().map(|line| format!("    {line}\n"));
    match String::from_iter(indented) {
        lines if lines.is_empty() => format!("{head} {{}}"),
        lines => format!("{head} {{\n{lines}}}"),
    }
}

fn blocks(head: &str, bodies: &[Body]) -> String {
    let each = bodies.iter().map(|body| block(head, text(body)) + "\n");
    each.collect()
}

fn statement(op: &Op) -> String {
    match op {
        Op::New { to, field, on_drop } => {
            let field = field.map_or(String::new(), |field| format!(" holding s{field}"));
            block(format!("s{to} = new{field}, on drop"), text(on_drop))
        }
        Op::Copy { to, from } => format!("s{to} = s{from}"),
        Op::Release(s) => format!("release s{s}"),
        Op::Count(s) => format!("count s{s}"),
        Op::Measure => "measure the pools".into(),
        Op::Autorelease(s) => format!("autorelease s{s}"),
        Op::Burst(objects, on_drop) => {
            block(format!("autorelease {objects} new, on drop"), text(on_drop))
        }
        Op::Borrow(up, Source::Move(s)) => format!("pool^{up}.autorelease(s{s})"),
        Op::Borrow(up, Source::Retain(s)) => format!("pool^{up}.retain(s{s})"),
        Op::Borrow(up, Source::Out(s)) => format!("Out::new(pool^{up}).set(s{s})"),
        Op::Borrow(up, Source::Load(w)) => format!("w{w}.load_in(pool^{up})"),
        Op::Return { up, from, between, fate } => {
            let head = format!("pool^{up}.returning(s{from}), then");
            block(head, text(between))
                + &match fate {
                    Fate::Claim(s) => format!(" s{s} = claim"),
                    Fate::Discard => " discard".into(),
                    Fate::Unclaimed => " leave unclaimed".into(),
                }
        }
        Op::Weaken { to, from, how } => format!("w{to} = s{from}, by {how:?}"),
        Op::CopyWeak { to, from } => format!("w{to} = w{from}"),
        Op::Load { to, from } => format!("s{to} = w{from}.load()"),
        Op::Pool(body) => block("autoreleasepool", text(body)),
        Op::Current(body) => block("Pool::current", text(body)),
        Op::Each(times, body) => block(format!("(0..{times}).for_each_pooled"), text(body)),
        Op::RunLoop { passes, observers } => {
            let observers = observers.iter().map(|Observer { order, activity, body }| {
                block(format!("observer {order} at {activity:?}"), text(body))
            });
            let passes = passes.iter().map(|tasks| block("pass", blocks("task", tasks)));
            block("run loop", observers.chain(passes).map(|part| part + "\n").collect())
        }
        Op::ForeignLoop(turns) => block("RunLoopPool", blocks("turn", turns)),
        Op::Thread(body) => block("thread", text(body)),
        Op::Catch(body) => block("catch", text(body)),
        Op::Panic => "panic".into(),
    }
}
