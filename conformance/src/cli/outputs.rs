//! The files that `arcspec check` writes.

use super::folder::{self, Folder};
use crate::port::library::Family;
use crate::report::{self, Finding, Report, Verdict};
use crate::trace::Rule;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

/// What a report says until the check has ended, so that an old verdict is never taken for a new one.
const NOT_FINISHED: &str = "the check did not finish";

#[derive(Default, clap::Args)]
pub struct Outputs {
    /// Save each failure in this folder, as <rule>-<n>.arc and as a standalone C file
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the results as JUnit XML, for a CI system
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the results as one self-contained web page, with several libraries side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Format {
    Json,
    Junit,
    Html,
}

impl Format {
    /// `error` is why the check ended before it had reported on every library.
    fn render(self, reports: &[Report], error: Option<&str>) -> String {
        match self {
            Self::Json => {
                format!(
                    "{:#}\n",
                    serde_json::json!({ "format": 1, "error": error, "reports": reports })
                )
            }
            Self::Junit => report::junit(reports, error),
            Self::Html => report::html(reports, error),
        }
    }

    /// Whether a file that starts so is a report of this format, from any release.
    fn recognises(self, start: &str) -> bool {
        let marks: &[&str] = match self {
            Self::Json => &["{\n  \"error\": ", "\n  \"format\": 1,\n  \"reports\": ["],
            Self::Junit => &["<?xml ", "<testsuites name=\"arcspec\" "],
            Self::Html => &["<!DOCTYPE html>", "<title>arcspec report"],
        };
        start.is_empty() || start.starts_with(marks[0]) && start.contains(marks[1])
    }

    fn write(self, path: &Path, reports: &[Report], error: Option<&str>) -> Result<()> {
        let text = self.render(reports, error);
        let cannot = || format!("cannot write {}", path.display());
        if is_stream(path) {
            let file = File::options().append(true).open(path);
            return file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(cannot);
        }
        if path.exists() {
            let mut start = Vec::new();
            File::open(path)
                .and_then(|it| it.take(1 << 20).read_to_end(&mut start))
                .with_context(cannot)?;
            ensure!(
                self.recognises(&String::from_utf8_lossy(&start)),
                "--{self} would overwrite {}, which is no report of arcspec's; the option takes the \
                 name of the file to write",
                path.display()
            );
        }
        folder::replace(path, &text)
    }
}

/// Whether it is a pipe, a terminal or the like, which can be written only once.
fn is_stream(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    is_special
        || ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
}

impl Outputs {
    /// The reports that a command line names, even if the rest of it makes no sense.
    pub fn named_in(arguments: &[OsString]) -> Self {
        let value_of = |option: &str| {
            let spaced =
                arguments.windows(2).find(|pair| pair[0] == option).map(|pair| (&pair[1]).into());
            let joined =
                |it: &OsString| Some(it.to_str()?.strip_prefix(option)?.strip_prefix('=')?.into());
            spaced
                .or_else(|| arguments.iter().find_map(joined))
                .filter(|path: &PathBuf| path.is_file())
        };
        Self {
            out: None,
            json: value_of("--json"),
            junit: value_of("--junit"),
            html: value_of("--html"),
        }
    }

    fn reports(&self) -> impl Iterator<Item = (Format, &Path)> {
        let all =
            [(Format::Json, &self.json), (Format::Junit, &self.junit), (Format::Html, &self.html)];
        all.into_iter().filter_map(|(format, path)| Some((format, path.as_deref()?)))
    }

    /// Tries every path now, so that a bad one does not cost a long campaign.
    pub fn prepare(&self, libraries: usize) -> Result<SavedFindings> {
        let files = self.reports().filter(|(_, path)| !is_stream(path));
        let mut results =
            Vec::from_iter(files.map(|(format, path)| format.write(path, &[], Some(NOT_FINISHED))));
        let folder = self.out.as_deref().map(|out| Folder::open(out, "check")).transpose();
        let folder = folder.unwrap_or_else(|error| {
            results.push(Err(error));
            None
        });
        all_of(results)?;
        folder.iter().try_for_each(Folder::retire_all)?;
        Ok(SavedFindings { folder, has_subfolders: libraries > 1, written: Vec::new() })
    }

    /// Writes each report that it can. `error` is why the check ended before it had reported on
    /// every library.
    pub fn write(&self, reports: &[Report], error: Option<&str>) -> Result<()> {
        all_of(self.reports().map(|(format, path)| format.write(path, reports, error)))
    }
}

/// Goes through all of `results`, and gives every error among them.
pub fn all_of(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let errors = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}"));
    errors
        .reduce(|all, next| format!("{all}\nerror: {next}"))
        .map_or(Ok(()), |all| Err(anyhow!(all)))
}

/// The folder of `--out`, kept in step with the findings as they come and go.
pub struct SavedFindings {
    folder: Option<Folder>,
    has_subfolders: bool,
    /// The number of the library, the finding, and its name without an extension.
    written: Vec<(usize, Finding, PathBuf)>,
}

impl SavedFindings {
    /// Saves the findings of the library with this number, in place of those saved for it before.
    pub fn save(&mut self, library: usize, report: &Report) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let is_saved = |it: &&Finding| it.verdict != Verdict::Differs;
        let findings = Vec::from_iter(report.findings.iter().filter(is_saved));
        let old = || self.written.iter().filter(|(number, ..)| *number == library);
        if old().map(|(_, finding, _)| finding).eq(findings.iter().copied()) {
            return Ok(());
        }
        let mut results = Vec::from_iter(
            old().flat_map(|(.., name)| files_of(name)).map(|it| folder.remove(&it)),
        );
        self.written.retain(|(number, ..)| *number != library);
        let file = Path::new(&report.target).file_name().unwrap_or_default().display();
        let subfolder =
            if self.has_subfolders { format!("{library}-{file}").into() } else { PathBuf::new() };
        for finding in findings {
            let script = finding.script.to_string();
            // A name that a file of the user's has taken is passed over.
            let candidate = |number| {
                let name = format!("{}-{number}", finding.failure.rule);
                let texts = [script.clone(), report.reproducer(&name, finding)];
                let path = subfolder.join(name);
                let is_free = self.written.iter().all(|(.., other)| *other != path)
                    && files_of(&path)
                        .iter()
                        .zip(&texts)
                        .all(|(file, text)| folder.may_write(file, Some(text)));
                is_free.then_some((path, texts))
            };
            let Some((path, texts)) = (1..1000).find_map(candidate) else {
                bail!(
                    "every name for {} is taken in {}",
                    finding.failure.rule,
                    folder.path_of("").display()
                );
            };
            results.extend(
                files_of(&path).iter().zip(&texts).map(|(file, text)| folder.write(file, text)),
            );
            self.written.push((library, finding.clone(), path));
        }
        all_of(results)
    }

    /// Tells each finding of this library where its script is, and how to replay that.
    pub fn name_files(&self, library: usize, report: &mut Report, options: &[&str]) {
        let port =
            ["--port", &report.target].into_iter().chain(report.strict.then_some("--strict"));
        let port = Vec::from_iter(port.filter(|_| report.family != Family::Builtin));
        for finding in &mut report.findings {
            let written =
                self.written.iter().find(|(number, it, _)| *number == library && it == finding);
            let path = written
                .zip(self.folder.as_ref())
                .map(|((.., name), it)| it.path_of(&files_of(name)[0]));
            finding.saved = path.map(|path| path.display().to_string());
            let script = finding.saved.as_ref().or(finding.excused_by.as_ref());
            finding.replay = script.map(|script| {
                shell_words::join([&["arcspec", "run", script], &port[..], options].concat())
            });
        }
    }

    /// Says which scripts in the folder only look as if they were saved by this check.
    pub fn summary(&self) -> Vec<String> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let scripts = Vec::from_iter(
            self.written.iter().map(|(.., name)| folder.path_of(&files_of(name)[0])),
        );
        let is_named_for_a_rule = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".arc")
                && Rule::ALL.iter().any(|rule| name.starts_with(&format!("{rule}-")))
        };
        let entries = fs::read_dir(folder.path_of("")).into_iter().flatten().flatten();
        let mut others =
            Vec::from_iter(entries.map(|entry| entry.path()).filter(is_named_for_a_rule));
        others.retain(|path| !scripts.contains(path));
        others.sort();
        let note = |it: &PathBuf| {
            format!("note: {} is not from this check, and was left alone", it.display())
        };
        others.iter().map(note).collect()
    }
}

fn files_of(name: &Path) -> [PathBuf; 2] {
    ["arc", "c"].map(|extension| name.with_added_extension(extension))
}
