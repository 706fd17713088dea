//! Command lines that work when they are pasted.

use crate::base::home::Home;
use crate::service::setup::shell_word;

/// `rice`, where that name finds this very program.
fn program() -> String {
    let Ok(own) = std::env::current_exe().and_then(dunce::canonicalize) else {
        return "rice".into();
    };
    let found = which::which("rice").ok();
    if found.is_some_and(|found| dunce::canonicalize(found).is_ok_and(|found| found == own)) {
        return "rice".into();
    }
    own.display().to_string()
}

/// The line that gives `command` to the server of `home`.
pub fn of(home: &Home, command: &str, arguments: &[&str]) -> String {
    let program = program();
    let folder = home.dsh.to_string_lossy();
    let mut words = vec![program.as_str(), command];
    if !Home::from_env(&home.profile).is_ok_and(|default| default.dsh == home.dsh) {
        words.extend(["--home", &folder]);
    }
    words.extend(home.profile_flag());
    words.extend(arguments);
    let quoted: Vec<String> = words.into_iter().map(shell_word).collect();
    quoted.join(" ")
}
