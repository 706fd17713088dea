//! Rows in columns, and the times and counts that people read.

use std::time::Duration;

/// Prints `rows` under `head`. A cell stays on one line, whatever its text.
pub fn print<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let one_line = |cell: String| cell.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows = rows.into_iter().map(|row| row.map(one_line));
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].chars().count());
        cells.max().unwrap_or(0)
    });
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        super::show(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// A length of time in its two largest units, as in `3m 20s`.
pub fn span(ms: i64) -> String {
    let whole = Duration::from_secs(ms.max(0) as u64 / 1000);
    let written = humantime::format_duration(whole).to_string();
    written.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// As in `1 file` and `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
