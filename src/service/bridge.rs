//! The bridge to dsh's other endpoints. Their classes are data, in `config/endpoints.json`.

use super::Call;
use crate::base::error::{Code, Error, Result};
use crate::base::{NAME, limits, new_id, now_ms, text};
use crate::domain::approval::{Approval, Outcome, Subject};
use crate::domain::policy::Action;
use crate::host::catalog::Endpoint;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Read,
    Write,
    /// Not in our list, so it counts as a write.
    Unlisted,
    /// A write that sets a session to work. Holds a JSON pointer to the session's id in the arguments.
    Drives(&'static str),
    /// A write that this tool does under the policy.
    Dedicated(&'static str),
    /// Holds the reason.
    Never(&'static str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'static"))]
struct Lists {
    read: Vec<&'static str>,
    write: Vec<&'static str>,
    drives: HashMap<&'static str, &'static str>,
    dedicated: HashMap<&'static str, &'static str>,
    never: HashMap<&'static str, Vec<&'static str>>,
    closed_namespaces: Vec<&'static str>,
}

static CLASSES: LazyLock<(HashMap<&str, Class>, Vec<&str>)> = LazyLock::new(|| {
    let lists: Lists = serde_json::from_str(include_str!("../../config/endpoints.json"))
        .expect("a test reads this file");
    let mut classes = HashMap::new();
    classes.extend(lists.read.into_iter().map(|name| (name, Class::Read)));
    classes.extend(lists.write.into_iter().map(|name| (name, Class::Write)));
    classes.extend(
        lists
            .drives
            .into_iter()
            .map(|(name, pointer)| (name, Class::Drives(pointer))),
    );
    classes.extend(
        lists
            .dedicated
            .into_iter()
            .map(|(name, tool)| (name, Class::Dedicated(tool))),
    );
    for (reason, names) in lists.never {
        classes.extend(names.into_iter().map(|name| (name, Class::Never(reason))));
    }
    (classes, lists.closed_namespaces)
});

/// An endpoint that a later dsh adds is a write, unless its namespace is one where nothing new can be trusted.
pub fn classify(endpoint: &str) -> Class {
    let (classes, closed) = &*CLASSES;
    if let Some(class) = classes.get(endpoint) {
        return *class;
    }
    let namespace = |name: &str| name.split('/').next().unwrap_or_default().to_owned();
    let own = namespace(endpoint);
    let mut siblings = classes
        .iter()
        .filter(|(name, _)| namespace(name) == own)
        .map(|(_, class)| class)
        .peekable();
    let all_never =
        siblings.peek().is_some() && siblings.all(|class| matches!(class, Class::Never(_)));
    if all_never || own.starts_with('$') || closed.contains(&&*own) {
        Class::Never("its namespace is closed")
    } else {
        Class::Unlisted
    }
}

fn check_arguments(endpoint: &Endpoint, args: &Map<String, Value>) -> Result<()> {
    let contract = format!(
        "bridge_describe with endpoint {} has the contract.",
        endpoint.endpoint
    );
    let invalid = |fault: String| Err(Code::InvalidArgument.error(fault).hint(&contract));
    let wires = || endpoint.parameters.iter().map(|parameter| &parameter.wire);
    if let Some(stray) = args.keys().find(|name| !wires().any(|wire| wire == *name)) {
        return Err(Error::unknown("argument", stray, wires()));
    }
    for parameter in &endpoint.parameters {
        let validator = parameter
            .json_schema
            .as_ref()
            .and_then(|schema| jsonschema::validator_for(schema).ok());
        match (args.get(&parameter.wire), validator) {
            (None, _) if parameter.required => {
                return invalid(format!("args.{} is required", parameter.wire));
            }
            (Some(value), Some(validator)) => {
                if let Err(fault) = validator.validate(value) {
                    let said = fault.masked().to_string();
                    return invalid(format!(
                        "args.{}{}: {}",
                        parameter.wire,
                        fault.instance_path(),
                        text::head(&said, 500)
                    ));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Call {
    pub async fn endpoints(&self) -> Result<Rc<Vec<Endpoint>>> {
        self.decide(Action::BridgeRead)?;
        self.parts().host.endpoints().await
    }

    pub fn find_endpoint<'a>(endpoints: &'a [Endpoint], name: &str) -> Result<&'a Endpoint> {
        endpoints
            .iter()
            .find(|endpoint| endpoint.endpoint == name)
            .ok_or_else(|| {
                let nearest =
                    text::nearest(name, endpoints.iter().map(|endpoint| &*endpoint.endpoint))
                        .unwrap_or_default();
                let hint = format!("The nearest is {nearest}. Search with bridge_describe.");
                Code::NotFound
                    .error(format!("unknown endpoint {}", text::quote(name)))
                    .hint(hint)
            })
    }

    pub async fn bridge(&self, name: &str, args: Map<String, Value>) -> Result<Value> {
        let class = classify(name);
        if class != Class::Read {
            self.acts_on(name);
        }
        let refused = |why: String| {
            Code::Forbidden.error(format!(
                "{} is not bridge-callable: {why}",
                text::head(name, 200)
            ))
        };
        match class {
            Class::Never(reason) => return Err(refused(reason.into())),
            Class::Dedicated(tool) => {
                return Err(refused(format!("{tool} does this")).hint(format!("Call {tool}.")));
            }
            Class::Read => {}
            _ => self.decide(Action::Unbounded("a bridge write"))?,
        }
        let endpoints = self.endpoints().await?;
        let endpoint = Self::find_endpoint(&endpoints, name)?;
        if endpoint.stream {
            return Err(refused("it is a stream".into())
                .hint("Use session_poll, or subscribe to a dsh:// resource."));
        }
        check_arguments(endpoint, &args)?;
        let args = Value::Object(args);
        if let Class::Drives(pointer) = class {
            let session = self
                .controlled(
                    args.pointer(pointer)
                        .and_then(Value::as_str)
                        .unwrap_or_default(),
                )
                .await?;
            self.check_runnable(&session).await?;
        }
        if class != Class::Read && !self.config().allows_bridge_write(name) {
            self.hold(name, &args).await?;
        }
        let mut result: Value = self.parts().host.bridge(name, args).await?;
        if let ("settings/describe", Some(Value::Array(entries))) =
            (name, result.get_mut("namespaces"))
        {
            entries.retain(|entry| entry["ns"] != NAME);
        }
        Ok(result)
    }

    /// Holds a call until a person allows it in the panel.
    async fn hold(&self, endpoint: &str, args: &Value) -> Result<()> {
        let approvals = &self.parts().approvals;
        if approvals
            .matching(|held| held.approval.session.is_none())
            .len()
            >= limits::HELD_CALLS
        {
            let error = Code::Overloaded.error(format!(
                "rice is at its limit of {} held bridge calls",
                limits::HELD_CALLS
            ));
            return Err(error.hint("Retry when the operator has decided some."));
        }
        let subject = Subject::Bridge {
            endpoint: endpoint.to_owned(),
            args: args.clone(),
        };
        let now = now_ms();
        let approval = Approval {
            id: new_id(),
            subject,
            session: None,
            job: None,
            owner: Some(self.caller.key()),
            requested_at: now,
            expires_at: Approval::expiry(now, self.config().approval_timeout_ms),
        };
        let held = approvals.hold(approval, self.cancel.clone());
        let decided = async {
            let (outcome, by) = held.outcome().await;
            self.service
                .audit_outcome(&held.approval, &by, outcome.name());
            outcome
        };
        // However the wait ends, nothing is left for a person to allow.
        let waited = self.while_waiting(decided).await;
        if waited.is_err() {
            self.cancel.cancel();
        }
        let why = match waited? {
            Outcome::Allowed if !self.cancel.is_cancelled() => return Ok(()),
            Outcome::Rejected => "it was declined by the human reviewer",
            Outcome::TimedOut => "it timed out before a person decided",
            Outcome::Failed => "rice stopped holding it",
            _ => "the caller disconnected",
        };
        let hint = "A person decides these in rice's panel, or lists the endpoint in bridgeWriteAllowlist.";
        Err(Code::Denied
            .error(format!("{endpoint} did not run: {why}"))
            .hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unlisted_endpoint_is_a_write_unless_its_namespace_is_closed() {
        assert_eq!(
            [classify("goals/new"), classify("novel/thing")],
            [Class::Unlisted; 2]
        );
        for endpoint in [
            "terminal/new",
            "settings/new",
            "pluginManager/new",
            "$events/result",
            "$events",
        ] {
            assert!(matches!(classify(endpoint), Class::Never(_)), "{endpoint}");
        }
    }

    #[test]
    fn each_endpoint_is_listed_once() {
        let file = include_str!("../../config/endpoints.json");
        assert!(
            CLASSES
                .0
                .keys()
                .all(|name| file.matches(&format!("\"{name}\"")).count() == 1)
        );
    }
}
