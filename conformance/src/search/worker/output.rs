//! What a failing port, or the memory checker that watches it, has printed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

const BYTES: i64 = 1 << 16;
const LINES: usize = 32;
/// A checker's report has several stacks, such as the one that freed the block. Each is cut short,
/// so that all fit.
const FRAMES: usize = 5;

/// The start of the last output in `file`, with a line break before each line.
pub fn excerpt(file: &mut File) -> String {
    let mut bytes = Vec::new();
    _ = file.seek(SeekFrom::End(-BYTES)).or_else(|_| file.seek(SeekFrom::Start(0)));
    _ = file.read_to_end(&mut bytes);
    let (text, mut frames) = (String::from_utf8_lossy(&bytes), 0);
    let lines = text.lines().map(without_process).filter(|line| {
        let is_frame = ["at 0x", "by 0x", "#"].iter().any(|it| line.trim_start().starts_with(it));
        frames = if is_frame { frames + 1 } else { 0 };
        !line.trim().is_empty() && frames <= FRAMES
    });
    lines
        .take(LINES)
        .map(|line| format!("\n| {:.200}", line.replace(char::is_control, " ")))
        .collect()
}

/// Checkers start a line with `==1234==`, which differs from run to run.
fn without_process(line: &str) -> &str {
    let rest =
        line.strip_prefix("==").map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
    rest.and_then(|it| it.strip_prefix("==")).unwrap_or(line)
}
