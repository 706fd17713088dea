//! The settings as they are written in dsh's patch files, against those in force.
//!
//! dsh passes over a misplaced key, an entry that a later one replaces and a file that does not
//! parse, all in silence. So rice reads the files too, reports each difference with its line, and
//! closes what a lost restriction would have judged.

pub mod edit;
mod restrictions;
#[cfg(test)]
mod tests;
mod written;
mod yaml;

pub use restrictions::meant;
pub use written::Written;

use crate::base::error::{Code, Error};
use crate::base::{NAME, text};
use crate::domain::config::{Config, read_field};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use written::{Place, Setting};

pub type Values = Map<String, Value>;

/// Where dsh has the plugin's `config` from.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    /// With its `!!js` expressions not yet worked out.
    pub source: Values,
    /// A `--patch` overlay sets it, in place of the files.
    pub is_overlaid: bool,
}

/// All that is known about the settings.
#[derive(Default)]
pub struct Sources {
    /// The profile's file, then the home's, which dsh applies after it.
    pub files: Vec<Written>,
    /// The plugin's `config`, as dsh last gave it.
    pub given: Values,
    pub origin: Origin,
}

pub struct Verdict {
    /// What the values say, before anything is closed. A bad value falls back on the last of these.
    pub read: Config,
    pub in_force: Config,
    pub problems: Vec<Error>,
    /// Why no job may start.
    pub refusal: Option<Error>,
}

impl Sources {
    /// With no dsh to ask, each expression counts as giving its setting's default.
    pub fn of_files(files: Vec<Written>) -> Self {
        let mut sources = Self {
            files,
            ..Self::default()
        };
        for setting in sources.files.iter().flat_map(|file| &file.settings) {
            let source = setting.value.clone().unwrap_or_default();
            sources.origin.source.insert(setting.key.clone(), source);
        }
        sources
    }

    pub fn mentions(&self, key: &str) -> bool {
        let mut settings = self.files.iter().flat_map(|file| &file.settings);
        settings.any(|setting| setting.key == key)
    }

    /// The file whose entry counts, and that entry's line.
    fn winner(&self) -> Option<(&Written, usize)> {
        let mut files = self.files.iter().filter(|_| !self.origin.is_overlaid);
        let file = files.rfind(|file| file.entry.is_some())?;
        Some((file, file.entry?))
    }

    pub fn has_entry(&self) -> bool {
        self.winner().is_some()
    }

    pub fn is_broken(&self) -> bool {
        self.files.iter().any(|file| file.fault.is_some())
    }

    /// The values to apply. They come from the file, which dsh reads late, or never with its `hmr`
    /// off. Only dsh can work out an expression, or knows an overlay.
    pub fn values(&self) -> Values {
        let Some((file, entry)) = self.winner().filter(|_| !self.is_broken()) else {
            return self.given.clone();
        };
        let settings = file.settings.iter();
        let applied = settings.filter(|setting| setting.place == Place::Entry(entry));
        applied
            .filter_map(|setting| Some((setting.key.clone(), self.worked_out(setting)?)))
            .collect()
    }

    fn worked_out(&self, setting: &Setting) -> Option<Value> {
        let value = setting.value.as_ref()?;
        if !value.to_string().contains(yaml::EXPRESSION) {
            return Some(value.clone());
        }
        let is_known = self.origin.source.get(&setting.key) == Some(value);
        is_known.then(|| self.given.get(&setting.key).cloned().unwrap_or_default())
    }

    /// `old` is the last verdict's `read`.
    pub fn judge(&self, old: &Config) -> Verdict {
        let values = self.values();
        let (read, mut unplaced) = old.reload(&values);
        let mut judge = Judge {
            read: json!(read),
            closed: json!(read),
            problems: self.files.iter().flat_map(|it| it.fault.clone()).collect(),
            refusal: None,
        };
        for file in &self.files {
            for setting in &file.settings {
                let Some(fault) = self.fault_of(file, setting, &judge.read) else {
                    continue;
                };
                unplaced.retain(|problem| *problem != fault);
                let place = format!("{}, line {}: ", file.name, setting.line);
                judge.report(&place, &setting.key, self.worked_out(setting), fault);
            }
        }
        // What is left came from an overlay, or concerns several settings.
        for problem in unplaced {
            let is_cause = |(key, value): &(&String, &Value)| {
                read_field(key, (*value).clone()).is_err_and(|fault| fault == problem)
            };
            match values.iter().find(is_cause) {
                Some((key, value)) => judge.report("", key, Some(value.clone()), problem),
                None => judge.problems.push(problem),
            }
        }
        Verdict {
            in_force: serde_json::from_value(judge.closed).expect("the strictest values are valid"),
            read,
            problems: judge.problems,
            refusal: judge.refusal,
        }
    }

    fn fault_of(&self, file: &Written, setting: &Setting, read: &Value) -> Option<Error> {
        let value = self.worked_out(setting);
        let winner = self.winner();
        let is_applied = winner.is_some_and(|(winner, entry)| {
            winner.name == file.name && setting.place == Place::Entry(entry)
        });
        if let Some(value) = value.clone().filter(|_| is_applied && !self.is_broken()) {
            return read_field(&setting.key, value).err();
        }
        let key = meant(&setting.key)?;
        let is_well_placed = matches!(setting.place, Place::Entry(_) | Place::Unread);
        if is_well_placed && is_in_force(key, value, read) {
            return None;
        }
        let (why, fix): (String, String) = match (setting.place, winner) {
            (Place::Outside, _) => (
                "it is not directly under `config:`".into(),
                "Indent it one step more than `config:`.".into(),
            ),
            (Place::Misnamed(line), _) => (
                format!("dsh does not take the entry on line {line} for rice's"),
                format!("Start it with `- id: {NAME}`, at the margin and with no other `name`."),
            ),
            _ if self.is_broken() => (
                "dsh cannot read its files".into(),
                "Correct their YAML.".into(),
            ),
            _ if is_applied => (
                "dsh has not worked out its expression".into(),
                "If this lasts, restart dsh.".into(),
            ),
            (_, Some((winner, line))) => (
                format!(
                    "the entry on line {line} of {} replaces this one",
                    winner.name
                ),
                "Keep all of rice's settings in one entry.".into(),
            ),
            (_, None) => (
                "a --patch overlay replaces this entry".into(),
                "Keep all of rice's settings in one place.".into(),
            ),
        };
        let fault = Code::InvalidArgument.error(format!("{key} is not applied, because {why}"));
        Some(fault.hint(fix))
    }
}

fn is_in_force(key: &str, value: Option<Value>, read: &Value) -> bool {
    match value.map(|value| read_field(key, value)) {
        Some(Ok(Some(value))) => read[key] == value,
        Some(Ok(None)) => read[key] == Config::fields()[key]["default"],
        _ => false,
    }
}

/// A verdict in the making.
struct Judge {
    read: Value,
    closed: Value,
    problems: Vec<Error>,
    refusal: Option<Error>,
}

impl Judge {
    /// Notes a problem, and closes what its setting would have judged. Callers read problems, and
    /// a setting may be a secret, so none quotes a value.
    fn report(&mut self, place: &str, written: &str, value: Option<Value>, fault: Error) {
        // `key:value`, with no space, can come here as one key.
        let name = written.split([':', '=']).next().unwrap_or_default();
        let error = fault
            .error
            .replace(&text::quote(written), &text::quote(name));
        let mut problem = Error {
            error: format!("{place}{error}"),
            ..fault
        };
        let value = value.filter(|_| name == written);
        let doubted = meant(written).filter(|key| !is_in_force(key, value, &self.read));
        let mut advice: Vec<String> = problem.hint.iter().cloned().collect();
        match doubted.map(|key| (key, restrictions::strictest(key))) {
            Some((key, _)) if restrictions::judges_jobs(key) => {
                let error = format!("no job can start while the setting {key} is not in force");
                let hint = format!("The operator must mend this: {problem}");
                self.refusal
                    .get_or_insert(Code::Forbidden.error(error).hint(hint));
                advice.push("No job starts until this is mended.".into());
            }
            Some((key, Some(strictest))) => {
                advice.push(format!("Until this is mended, {key} is {strictest}."));
                self.closed[key] = strictest;
            }
            _ => {}
        }
        problem.hint = (!advice.is_empty()).then(|| advice.join(" "));
        self.problems.push(problem);
    }
}
