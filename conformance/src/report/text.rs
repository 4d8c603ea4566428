//! A report as text for a terminal.

use super::{Finding, Report, RuleResult, Verdict, grouped};
use std::fmt::{self, Display, Formatter};

/// The most lines of a script that are shown. Only one that could not be shrunk has more.
const SCRIPT_LINES: usize = 40;

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.failure)?;
        if !self.modes.is_empty() {
            writeln!(f, "  mode:        {}", self.modes.join(", "))?;
        }
        if !self.reproducible {
            writeln!(
                f,
                "  note:        it did not fail again in a fresh process; try --wrapper valgrind"
            )?;
        }
        writeln!(f)?;
        let script = self.script.to_string();
        script.lines().take(SCRIPT_LINES).try_for_each(|line| writeln!(f, "    {line}"))?;
        match script.lines().count().saturating_sub(SCRIPT_LINES) {
            0 => Ok(()),
            more => writeln!(f, "    # and {more} more lines"),
        }
    }
}

impl Display for RuleResult {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:<26}{:<11}{:<16}", self.rule, self.basis, self.verdict.label())?;
        match &self.verdict {
            Verdict::Skipped(reason) => f.write_str(reason),
            _ => write!(f, "{:>12} times", grouped(self.exercised)),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} ({}){}\n",
            self.target,
            self.family,
            if self.strict { ", strictly" } else { "" }
        )?;
        self.rules.iter().try_for_each(|result| writeln!(f, "  {result}"))?;
        // Failures go last, where a CI log is read first.
        for verdict in [Verdict::Differs, Verdict::Known, Verdict::Failed] {
            for result in self.rules.iter().filter(|result| result.verdict == verdict) {
                self.findings_of(result.rule)
                    .try_for_each(|finding| write!(f, "\n{}: {finding}", verdict.label()))?;
            }
        }
        for rule in &self.unselected {
            write!(f, "\nnote: {rule} is also violated, but is not selected")?;
        }
        let (programs, calls) = (grouped(self.programs), grouped(self.calls));
        writeln!(f, "\nchecked {programs} programs and {calls} calls in {:.1} s", self.seconds)?;
        let mut verdicts: Vec<_> =
            self.rules.iter().map(|result| result.verdict.label().to_lowercase()).collect();
        verdicts.sort_by_key(|label| (label != "ok", label.clone()));
        let counts: Vec<_> = verdicts
            .chunk_by(|a, b| a == b)
            .map(|same| format!("{} {}", same.len(), same[0]))
            .collect();
        let failing: Vec<_> = self
            .rules
            .iter()
            .filter(|result| result.verdict.fails())
            .map(|result| result.rule.id())
            .collect();
        if !self.not_checked.is_empty() {
            writeln!(f, "not checked: {}", self.not_checked.join(", "))?;
        }
        let rest = if self.not_checked.is_empty() { "" } else { "the rest " };
        let counts = counts.join(", ");
        match (failing.as_slice(), &self.unfinished) {
            ([], Some(cause)) => write!(f, "no verdict, since {cause}: {counts}"),
            ([], None) if !self.checked_anything() => write!(f, "nothing was checked: {counts}"),
            ([], None) if self.lacks_required => {
                write!(f, "does not conform, since every entry point is required: {counts}")
            }
            ([], None) => write!(f, "{rest}conforms: {counts}"),
            (ids, _) => write!(f, "does not conform: {counts}\nfailing: {}", ids.join(", ")),
        }
    }
}
