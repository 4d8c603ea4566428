//! The files that `arcspec check` writes.

use anyhow::{Context, Result};
use arcspec::report::{Finding, Report};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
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

impl Outputs {
    /// Makes the folders now, so that a bad path does not cost a long campaign.
    pub fn prepare(&self) -> Result<()> {
        let files = [&self.json, &self.junit, &self.html].into_iter().flatten();
        for folder in files.filter_map(|file| file.parent()).chain(self.out.as_deref()) {
            create_folder(folder)?;
        }
        Ok(())
    }

    /// `trouble` is why the check ended before it had reported on every library.
    pub fn write(&self, reports: &[Report], trouble: Option<&anyhow::Error>) -> Result<()> {
        let error = trouble.map(|error| format!("{error:#}"));
        if let Some(path) = &self.json {
            let json = serde_json::json!({ "format": 1, "error": error, "reports": reports });
            write(path, format!("{json:#}\n"))?;
        }
        if let Some(path) = &self.junit {
            write(path, arcspec::report::junit(reports, error.as_deref()))?;
        }
        if let Some(path) = &self.html {
            write(path, arcspec::report::html(reports, error.as_deref()))?;
        }
        if let Some(out) = &self.out {
            for (report, number) in reports.iter().zip(1..) {
                let name = Path::new(&report.target).file_name().unwrap_or_default().display();
                let folder = if reports.len() == 1 {
                    out.clone()
                } else {
                    out.join(format!("{number}-{name}"))
                };
                create_folder(&folder)?;
                let fails = |finding: &Finding| report.strict || finding.failure.rule.is_binding();
                for (name, finding) in report.named_findings().filter(|(_, finding)| fails(finding))
                {
                    write(&folder.join(format!("{name}.arc")), finding.script.to_string())?;
                    let reproducer = arcspec::c::reproducer(finding, report);
                    write(&folder.join(format!("{name}.c")), reproducer)?;
                }
            }
        }
        Ok(())
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}

pub fn write(path: &Path, contents: String) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}
