//! A line on the terminal that says what is being waited for, and for how long.

use crate::base::text;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// It is drawn on standard error if that is a terminal, and cleared when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(label: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg}, {elapsed}")
            .expect("the template is valid");
        let bar = ProgressBar::new_spinner()
            .with_style(style.tick_chars(r"|/-\ "))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        let progress = Self(bar);
        progress.say(label);
        progress
    }

    /// A line for a wait that began `elapsed` ago.
    pub fn resume(label: &str, elapsed: Duration) -> Self {
        let progress = Self::start(label);
        progress.0.set_elapsed(elapsed);
        progress
    }

    pub fn say(&self, label: &str) {
        self.0
            .set_message(text::printable(label).replace('\n', " "));
    }
}
