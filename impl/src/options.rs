//! The `OBJC_*` debug options, read from the environment once.

use once_cell::race::OnceBox;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum MissingPools {
    #[default]
    Silent,
    Leak,
    Fatal,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Options {
    pub(crate) page_per_pool: bool,
    pub(crate) missing_pools: MissingPools,
    pub(crate) print_high_water: bool,
}

impl Options {
    pub(crate) fn get() -> Self {
        // It never blocks, so the child of a fork cannot wait for a thread that was reading it.
        static OPTIONS: OnceBox<Options> = OnceBox::new();
        *OPTIONS.get_or_init(|| Box::new(Self::from_environment()))
    }

    pub(crate) fn any(self) -> bool {
        self != Self::default()
    }

    fn from_environment() -> Self {
        const MISSING_POOLS: &str = "OBJC_DEBUG_MISSING_POOLS";
        let is =
            |name, value| std::env::var_os(name).is_some_and(|v| v.eq_ignore_ascii_case(value));
        Self {
            page_per_pool: is("OBJC_DEBUG_POOL_ALLOCATION", "YES"),
            missing_pools: if is(MISSING_POOLS, "fatal") {
                MissingPools::Fatal
            } else if is(MISSING_POOLS, "YES") {
                MissingPools::Leak
            } else {
                MissingPools::Silent
            },
            print_high_water: is("OBJC_PRINT_POOL_HIGHWATER", "YES"),
        }
    }
}
