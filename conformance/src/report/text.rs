//! A report as text for a terminal.

use super::{Finding, Report, RuleResult, Verdict, grouped};
use std::fmt::{self, Display, Formatter};

/// The most lines of a script that are shown. Only one that could not be shrunk has more.
const SCRIPT_LINES: usize = 40;

impl Finding {
    /// What there is to say besides its failure and its script, each after a label.
    pub(super) fn details(&self) -> Vec<(&'static str, String)> {
        let note = match (self.reproducible, self.is_shrunk) {
            (false, _) => Some(
                "it did not fail again in a fresh process, so its rule is a guess; try --wrapper valgrind",
            ),
            (true, false) => Some("it could not be shrunk further, so its rule is a guess"),
            (true, true) => None,
        };
        let saved = self.saved.as_ref().map(|script| format!("{script}, with a .c beside it"));
        let details = [
            ("Cause", self.cause.clone().filter(|_| self.is_shrunk)),
            ("Mode", (!self.modes.is_empty()).then(|| self.modes.join(", "))),
            ("Note", note.map(String::from)),
            ("Excused by", self.excused_by.clone()),
            ("Saved", saved),
            ("Replay", self.replay.clone()),
        ];
        details.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.failure)?;
        for (label, text) in self.details() {
            writeln!(f, "  {:<13}{text}", format!("{}:", label.to_lowercase()))?;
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
            _ => write!(f, "{:>15}", grouped(self.exercised)),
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
        writeln!(f, "  {:<26}{:<11}{:<16}{:>15}", "rule", "basis", "verdict", "times exercised")?;
        self.rules.iter().try_for_each(|result| writeln!(f, "  {result}"))?;
        for finding in &self.findings {
            let harm =
                finding.is_fault().then(|| format!(" ({})", finding.failure.symptom.harm().1));
            write!(f, "\n{}{}: {finding}", finding.verdict.label(), harm.unwrap_or_default())?;
        }
        for path in &self.stale {
            let label = Verdict::UnexpectedPass.label();
            writeln!(f, "\n{label}: {path} no longer fails; take it out of the known failures")?;
        }
        for rule in &self.unselected {
            write!(f, "\nnote: {rule} is also violated, but is not selected")?;
        }
        let (programs, calls) = (grouped(self.programs), grouped(self.calls));
        writeln!(f, "\nchecked {programs} programs and {calls} calls in {:.1} s", self.seconds)?;
        self.races().iter().try_for_each(|races| writeln!(f, "{races}"))?;
        let failing =
            self.rules.iter().filter(|result| result.verdict.fails()).map(|it| it.rule.id());
        let failing = Vec::from_iter(failing.chain(self.stale.iter().map(String::as_str)));
        if !self.not_checked.is_empty() {
            writeln!(f, "not checked: {}", self.not_checked.join(", "))?;
        }
        let rest = if self.not_checked.is_empty() { "" } else { "the rest " };
        let skipped =
            self.rules.iter().filter(|it| matches!(it.verdict, Verdict::Skipped(_))).count();
        let counts = format!("{}; {skipped} of {} rules skipped", self.counts(), self.rules.len());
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
