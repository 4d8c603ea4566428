//! C for a statement in a loop that does not do the same in every round.

use std::collections::BTreeMap;

/// Lines of C, indented by one level.
pub fn indent(code: &str) -> String {
    code.lines().map(|line| format!("    {line}\n")).collect()
}

/// `head`, such as `if (i == 0)`, with `body` after it, in braces if it needs them.
pub fn block(head: &str, body: &str) -> String {
    match body.lines().count() {
        1 if !body.starts_with("if ") && !body.starts_with("for ") => format!("{head} {body}"),
        _ => format!("{head} {{\n{}}}\n", indent(body)),
    }
}

/// C that runs the right text each time, given `i` and the text of each run in order. Also gives
/// how many ranges of runs it tells apart.
pub fn choose(runs: &[(u32, &str)]) -> (String, usize) {
    let mut by_i = BTreeMap::new();
    let depends_on_i =
        runs.iter().all(|&(i, text)| *by_i.entry(i as usize).or_insert(text) == text);
    let (variable, keyed): (_, Vec<_>) = match depends_on_i {
        true => ("i", by_i.into_iter().collect()),
        false => ("run", runs.iter().map(|&(_, text)| text).enumerate().collect()),
    };
    let ranges = Vec::from_iter(keyed.chunk_by(|one, other| one.1 == other.1));
    let Some((last, others)) = ranges.split_last() else { return Default::default() };
    let otherwise = last[0].1;
    let mut conditions = BTreeMap::<_, Vec<_>>::new();
    for (position, range) in others.iter().enumerate().filter(|(_, range)| range[0].1 != otherwise)
    {
        let (first, last) = (range[0].0, range[range.len() - 1].0);
        conditions.entry(range[0].1).or_default().push(match position {
            _ if first == last => format!("{variable} == {first}"),
            0 => format!("{variable} <= {last}"),
            _ => format!("({variable} >= {first} && {variable} <= {last})"),
        });
    }
    let branches = conditions.iter().map(|(text, conditions)| (text, conditions.join(" || ")));
    let code = match Vec::from_iter(branches).as_slice() {
        [] => return (otherwise.into(), 1),
        &[(&"", ref condition)] => block(&format!("if (!({condition}))"), otherwise),
        branches => {
            let branches =
                branches.iter().map(|(text, condition)| block(&format!("if ({condition})"), text));
            let rest = (!otherwise.is_empty()).then(|| block("", otherwise).trim_start().into());
            Vec::from_iter(branches.chain(rest)).join("else ")
        }
    };
    // A soak goes through all the runs again in each repeat.
    let counted = || format!("static long runs;\nlong run = runs++ % {};\n{code}", runs.len());
    let code = if depends_on_i { code.clone() } else { format!("{{\n{}}}\n", indent(&counted())) };
    (code, ranges.len())
}

/// An expression that has each value for its `i`, if a linear one does.
pub fn linear(values: &[(u32, u32)]) -> Option<String> {
    let points = || values.iter().map(|&(i, value)| (i64::from(i), i64::from(value)));
    let (first_i, first) = points().next()?;
    let other = points().find(|&(i, _)| i != first_i);
    let slope = other.map_or(0, |(i, value)| (value - first) / (i - first_i));
    let offset = first - slope * first_i;
    points().all(|(i, value)| value == slope * i + offset).then(|| match (slope, offset) {
        (0, _) => offset.to_string(),
        (1, 0) => "i".into(),
        (1, _) => format!("i + {offset}"),
        (_, 0) => format!("{slope} * i"),
        _ => format!("{slope} * i + {offset}"),
    })
}
