//! Lists of names that stay short however many things they stand for.

use crate::lang::{Plan, Sort};
use crate::report::grouped;
use crate::trace::Slot;
use std::collections::VecDeque;

/// A long list keeps this many runs at each end.
const KEPT: usize = 6;

/// A series of this many different rows is still listed row by row.
const LISTED: u64 = 5;

/// Something to list. It is cheap to make, and is spelled only if it is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    /// A variable or, with an `ordinal` above 1, a later object that was made into it.
    Variable {
        sort: Sort,
        array: u32,
        slot: Slot,
        ordinal: u32,
    },
    /// A pool that has no variable of the script's.
    Pool(&'static str),
    Count(u64),
    Nil,
}

impl Name {
    pub fn is_pool(self) -> bool {
        matches!(self, Self::Pool(_) | Self::Variable { sort: Sort::Pool, .. })
    }

    /// The name that is `times` strides on.
    fn after(mut self, [slots, ordinals]: [u32; 2], times: u32) -> Self {
        if let Self::Variable { slot, ordinal, .. } = &mut self {
            *slot = slot.wrapping_add(slots.wrapping_mul(times));
            *ordinal = ordinal.wrapping_add(ordinals.wrapping_mul(times));
        }
        self
    }

    /// How the slot and the ordinal change from this name to the next, if they are of one array.
    fn stride(self, next: Self) -> Option<[u32; 2]> {
        match (self, next) {
            (
                Self::Variable { sort, array, slot, ordinal },
                Self::Variable {
                    sort: next_sort,
                    array: next_array,
                    slot: next_slot,
                    ordinal: next_ordinal,
                },
            ) if (sort, array) == (next_sort, next_array) => {
                Some([next_slot.wrapping_sub(slot), next_ordinal.wrapping_sub(ordinal)])
            }
            _ => (self == next).then_some([0; 2]),
        }
    }
}

/// A name, and its value if it has one.
pub(super) type Row = (Name, Name);

/// Rows that go from `first` to `last` in equal strides.
#[derive(Clone, Copy)]
pub(super) struct Series {
    pub first: Row,
    last: Row,
    length: u64,
    stride: Option<[[u32; 2]; 2]>,
}

impl Series {
    fn of(row: Row) -> Self {
        Self { first: row, last: row, length: 1, stride: None }
    }

    fn extend(&mut self, row: Row) -> bool {
        let (Some(name), Some(value)) = (self.last.0.stride(row.0), self.last.1.stride(row.1))
        else {
            return false;
        };
        let fits = *self.stride.get_or_insert([name, value]) == [name, value];
        if fits {
            (self.last, self.length) = (row, self.length + 1);
        }
        fits
    }

    /// Its rows one by one, if they read better so.
    fn split(self) -> Vec<Self> {
        match self.stride {
            Some([names, values]) if self.first != self.last && self.length <= LISTED => {
                let (name, value) = self.first;
                let row = |n| Self::of((name.after(names, n), value.after(values, n)));
                (0..self.length as u32).map(row).collect()
            }
            _ => vec![self],
        }
    }
}

/// Collapses runs, spells each with `spell`, and puts `omit` in place of the middle of a long list.
pub(super) fn abridge<T>(
    rows: impl Iterator<Item = Row>,
    spell: impl Fn(Series) -> T,
    omit: impl FnOnce(String) -> T,
) -> Vec<T> {
    let (mut head, mut tail, mut omitted) = (Vec::new(), VecDeque::<Series>::new(), 0);
    for row in rows {
        if tail.back_mut().is_some_and(|series| series.extend(row)) {
            continue;
        }
        tail.push_back(Series::of(row));
        if tail.len() > KEPT
            && let Some(oldest) = tail.pop_front()
        {
            match head.len() < KEPT {
                true => head.push(oldest),
                false => omitted += oldest.length,
            }
        }
    }
    let gap = (omitted > 0).then(|| omit(format!("… {} more …", grouped(omitted))));
    let [head, tail] =
        [head, tail.into()].map(|part| part.into_iter().flat_map(Series::split).map(&spell));
    head.chain(gap).chain(tail).collect()
}

/// Makes and spells the names of one program.
pub(super) struct Names<'a> {
    plan: &'a Plan<'a>,
    /// The sort and first slot of each array, in order.
    bases: Vec<(u8, Slot)>,
}

impl<'a> Names<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let arrays = plan.arrays.iter();
        let mut bases: Vec<_> = arrays.map(|array| (array.sort as u8, array.base)).collect();
        bases.sort_unstable();
        Self { plan, bases }
    }

    pub fn variable(&self, sort: Sort, slot: Slot, ordinal: u32) -> Name {
        let array = self.bases.partition_point(|&base| base <= (sort as u8, slot)) as u32;
        Name::Variable { sort, array, slot, ordinal }
    }

    pub fn spell(&self, name: Name) -> String {
        match name {
            Name::Variable { sort, slot, ordinal, .. } => match self.plan.slot_name(sort, slot) {
                name if ordinal > 1 => format!("{name}#{ordinal}"),
                name => name,
            },
            Name::Pool(owner) => owner.into(),
            Name::Count(count) => grouped(count),
            Name::Nil => "nil".into(),
        }
    }

    fn range(&self, first: Name, last: Name) -> String {
        match first == last {
            true => self.spell(first),
            false => format!("{}…{}", self.spell(first), self.spell(last)),
        }
    }

    /// `a`, `a ×300` or `a[0]…a[299] (300)`.
    pub fn series(&self, Series { first, last, length, .. }: Series) -> String {
        let names = self.range(first.0, last.0);
        match length {
            1 => names,
            _ if first.0 == last.0 => format!("{names} ×{}", grouped(length)),
            _ => format!("{names} ({})", grouped(length)),
        }
    }

    /// A list of names.
    pub fn list(&self, names: impl Iterator<Item = Name>) -> Vec<String> {
        let rows = names.map(|name| (name, Name::Nil));
        abridge(rows, |series| self.series(series), |gap| gap)
    }

    /// A list of names, each with `link` and its value.
    pub fn table(&self, rows: impl Iterator<Item = Row>, link: &str) -> Vec<String> {
        let spell = |series: Series| {
            let values = self.range(series.first.1, series.last.1);
            format!("{}{link}{values}", self.series(series))
        };
        abridge(rows, spell, |gap| gap)
    }
}
