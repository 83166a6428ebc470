//! What the commands print.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// Text from a plugin or a server, with nothing in it that could drive a terminal.
pub fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{}", harmless(&line.to_string()));
}

/// As [`say`], on standard error.
pub fn complain(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(&line.to_string()));
}

/// Replaces the progress line, on a terminal. An empty one clears it.
pub fn progress(line: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K{}", harmless(line));
    }
}

/// Shows what is going on, and for how long, until `work` is done.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let mut work = std::pin::pin!(work);
    loop {
        if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(500), &mut work).await {
            progress("");
            return outcome;
        }
        progress(&format!("{what} ({}s)", began.elapsed().as_secs()));
    }
}

/// As [`during`], for a step of a long job. One that takes a while leaves a line behind, also in a log.
pub async fn step<T>(what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
        return outcome;
    }
    complain(format!("{what}…"));
    let outcome = during("  still at it", work).await;
    complain(format!("  {:.1} s", began.elapsed().as_secs_f64()));
    outcome
}

pub fn table(rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count() + 3).max().unwrap_or_default()
    };
    for row in rows {
        say(row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}", width(column)))
            .collect::<String>()
            .trim_end());
    }
}
