//! What `job_run` asks of rice around the agent's work, and the limits on any job.

use crate::base::Id;
use crate::base::error::{Code, Error, Result};
use crate::base::text;
use crate::domain::confinement::Driver;
use crate::domain::event::Model;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::path::PathBuf;

/// How many of an answer's faults the agent is told.
const FAULTS_TOLD: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// The real path of the folder that is copied, or worked in.
    pub folder: PathBuf,
    /// Absent for a follow-up.
    pub new_session: Option<NewSession>,
    pub driver: Driver,
    pub isolate: bool,
    pub apply: bool,
    pub verify: Option<String>,
    /// JSON text.
    pub output_schema: Option<String>,
    pub retries: u32,
    pub after: Vec<Id>,
    pub allow: Vec<String>,
    /// Real paths.
    pub writable: Vec<PathBuf>,
    pub approval_timeout_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewSession {
    pub model: Model,
    pub preset: String,
    pub permission: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Limit {
    #[serde(rename = "maxSeconds")]
    #[strum(serialize = "maxSeconds")]
    Seconds,
    #[serde(rename = "maxTokens")]
    #[strum(serialize = "maxTokens")]
    Tokens,
    #[serde(rename = "maxSteps")]
    #[strum(serialize = "maxSteps")]
    Steps,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    pub max_seconds: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_steps: Option<u64>,
}

/// What a job has used, with its subagents and the jobs that it delegated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub ms: u64,
    pub tokens: u64,
    pub steps: u64,
}

impl Limits {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// These, under the operator's ceilings, of which 0 is none.
    pub fn under(self, seconds: u64, tokens: u64) -> Self {
        let lower = |given: Option<u64>, ceiling: u64| {
            let ceiling = Some(ceiling).filter(|ceiling| *ceiling > 0);
            given.into_iter().chain(ceiling).min()
        };
        Self {
            max_seconds: lower(self.max_seconds, seconds),
            max_tokens: lower(self.max_tokens, tokens),
            max_steps: self.max_steps,
        }
    }

    pub fn passed_by(&self, spent: Spent) -> Option<Limit> {
        let ms = self.max_seconds.map(|seconds| seconds.saturating_mul(1000));
        let each = [
            (Limit::Seconds, ms, spent.ms),
            (Limit::Tokens, self.max_tokens, spent.tokens),
            (Limit::Steps, self.max_steps, spent.steps),
        ];
        let mut passed = each
            .into_iter()
            .filter(|(_, most, used)| most.is_some_and(|most| *used > most));
        passed.next().map(|(limit, ..)| limit)
    }
}

/// One run of a job's check.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckRun {
    /// Absent if it was killed, timed out or could not start.
    pub exit_code: Option<i64>,
    pub timed_out: bool,
    /// dsh's sandbox refused it something.
    pub denied: bool,
    pub stdout: String,
    pub stderr: String,
}

/// The `verify` of a result: the last run of the check.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase", default)]
pub struct Verify {
    pub command: String,
    pub exit_code: Option<i64>,
    pub attempts: u32,
    pub output_tail: String,
    pub timed_out: Option<bool>,
    pub sandbox_denied: Option<bool>,
}

impl Verify {
    pub(super) fn of(command: &str, attempts: u32, run: &CheckRun) -> Self {
        let exit_code = run.exit_code.filter(|_| !run.timed_out);
        let has_passed = exit_code == Some(0);
        let chars = if has_passed { 80 } else { 2_000 };
        let tails = [&run.stdout, &run.stderr].map(|said| text::tail(said.trim_end(), chars));
        Self {
            command: text::head(command, 2_000).to_owned(),
            exit_code,
            attempts,
            output_tail: tails.join("\n").trim_matches('\n').to_owned(),
            timed_out: run.timed_out.then_some(true),
            sandbox_denied: (run.denied && !has_passed).then_some(true),
        }
    }

    pub fn has_passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}

/// The schema of a job's `output`.
pub struct OutputSchema(jsonschema::Validator);

impl OutputSchema {
    /// The validator is built without the features that fetch, so a reference to anything outside
    /// the schema fails here.
    pub fn new(schema: &Value) -> Result<Self> {
        let invalid = |fault: jsonschema::ValidationError| -> Error {
            let fault = fault.to_string();
            let fault = text::head(&fault, 500);
            Code::InvalidArgument
                .error(format!("outputSchema is not a valid JSON Schema: {fault}"))
                .hint("It must be whole in itself: a $ref may only start with #.")
        };
        jsonschema::validator_for(schema).map(Self).map_err(invalid)
    }

    /// The JSON text of the first of `answers` that fits, or what is wrong with the first.
    pub(super) fn pick(&self, answers: &[String]) -> Result<String, String> {
        let mut first_fault = None;
        for answer in answers {
            match self.check(answer) {
                Ok(()) => return Ok(answer.trim().to_owned()),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        Err(first_fault.unwrap_or_default())
    }

    fn check(&self, answer: &str) -> Result<(), String> {
        let value: Value =
            serde_json::from_str(answer).map_err(|error| format!("it is not JSON: {error}"))?;
        let describe = |fault: jsonschema::ValidationError| {
            let said = fault.masked().to_string();
            format!(
                "output{}: {}",
                fault.instance_path(),
                text::head(&said, 300)
            )
        };
        let faults = self.0.iter_errors(&value).take(FAULTS_TOLD).map(describe);
        let faults: Vec<_> = faults.collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(faults.join("\n"))
        }
    }
}
