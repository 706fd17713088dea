//! A model of one dsh session: it turns steps into the events that dsh would log, and keeps its own account of how
//! each job should end.

use crate::domain::event::Event;
use crate::domain::fold::work::Status;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Queue,
    Steer,
    /// The model calls a tool, which is denied or not.
    Tool {
        denied: bool,
    },
    StartSubagent,
    SubagentEnds,
    StartBackground,
    /// A command outlasts its timeout.
    StartSlow,
    /// The newest command ends, whether slow or not.
    BackgroundEnds,
    /// A subagent's model replies.
    SubagentWorks,
    SetGoal,
    FinishGoal,
    /// The model's answer is cut off at its output limit.
    Cut,
    /// The model gives a final answer.
    Answer,
    Cancel,
    Fail,
    /// dsh is killed, and the session is woken again.
    Crash,
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    use Step::*;
    let common = [
        Queue,
        Queue,
        Queue,
        Steer,
        Answer,
        Answer,
        Answer,
        Answer,
        Tool { denied: false },
        Tool { denied: true },
    ];
    let rare = [
        StartSubagent,
        SubagentEnds,
        SubagentEnds,
        StartBackground,
        StartSlow,
        BackgroundEnds,
        SubagentWorks,
        SetGoal,
        FinishGoal,
        Cut,
        Cancel,
        Fail,
        Crash,
    ];
    prop::collection::vec(
        prop::sample::select([&common[..], &rare[..]].concat()),
        1..40,
    )
}

#[derive(Default)]
pub struct Log {
    pub events: Vec<Value>,
    /// For each job that had a turn to itself and started no subagent or command: its status and its answer.
    pub expected: BTreeMap<String, (Status, String)>,
    pub jobs: Vec<String>,
    /// The `next-step` and `next-turn` lists, as job ids; a notice has none.
    inbox: [Vec<Option<String>>; 2],
    turns: u64,
    is_open: bool,
    /// The job that the open turn is for, while that is simple.
    alone: Option<String>,
    subagents: Vec<String>,
    commands: Vec<String>,
    has_goal: bool,
    was_cut: bool,
    /// What the model has been asked for, by the session and its subagents.
    pub tokens: u64,
}

const TARGETS: [&str; 2] = ["next-step", "next-turn"];

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

impl Log {
    pub fn new() -> Self {
        let mut log = Self::default();
        log.push("sandbox/mode", json!({"mode": "workspace-write"}));
        log.push("model/selection", json!({"provider": "p", "model": "m"}));
        log
    }

    pub fn of(steps: &[Step]) -> Self {
        let mut log = Self::new();
        steps.iter().for_each(|step| log.take(*step));
        log
    }

    pub fn typed(&self) -> Vec<Event> {
        serde_json::from_str(&json!(self.events).to_string()).unwrap()
    }

    pub fn push(&mut self, kind: &str, data: Value) {
        let seq = self.events.len();
        self.events
            .push(json!({"seq": seq, "time": 1_800_000_000_000 + seq, "type": kind, "data": data}));
    }

    pub fn prompt(&mut self, job: &str, steer: bool) {
        self.jobs.push(job.into());
        self.insert(
            steer,
            Some(job.into()),
            job,
            json!({"kind": "user", "rpcId": job}),
        );
    }

    fn insert(&mut self, steer: bool, job: Option<String>, said: &str, source: Value) {
        let list = usize::from(!steer);
        let message = json!({"id": format!("message-{}", self.events.len()), "content": text(said), "source": source});
        self.push(
            "agent/inbox/spliced",
            json!({"target": TARGETS[list], "start": self.inbox[list].len(), "inserted": [message]}),
        );
        self.inbox[list].push(job);
        self.wake();
    }

    fn remove(&mut self, list: usize, most: usize, outcome: Option<&str>) -> Vec<Option<String>> {
        let count = most.min(self.inbox[list].len());
        if count > 0 {
            self.push(
                "agent/inbox/spliced",
                json!({"target": TARGETS[list], "start": 0, "removedCount": count, "outcome": outcome}),
            );
        }
        self.inbox[list].drain(..count).collect()
    }

    fn wake(&mut self) {
        let is_at_rest = !self.is_open && self.inbox.iter().all(Vec::is_empty);
        if is_at_rest && self.has_goal && self.subagents.is_empty() {
            return self.insert(false, None, "round", json!({"kind": "goal"}));
        }
        if self.is_open || self.inbox.iter().all(Vec::is_empty) {
            return;
        }
        (self.is_open, self.turns) = (true, self.turns + 1);
        self.push("turn/start", json!({"turn": self.turns}));
        let taken = [self.remove(0, usize::MAX, None), self.remove(1, 1, None)].concat();
        self.alone = if let [job] = &taken[..] {
            job.clone()
        } else {
            None
        };
        self.push("step/start", json!({}));
    }

    fn next_step(&mut self) {
        if !self.remove(0, usize::MAX, None).is_empty() {
            self.alone = None;
        }
        self.push("step/start", json!({}));
    }

    fn say(&mut self, content: Value, finish: &str) {
        self.tokens += 7;
        self.push(
            "assistant/message",
            json!({"message": {"content": content}, "usage": {"totalTokens": 7}, "finish": finish}),
        );
    }

    fn answer(&mut self, cut: bool) {
        let answer = format!("answer {}", self.events.len());
        self.say(text(&answer), if cut { "max-tokens" } else { "stop" });
        self.was_cut |= cut;
        if !self.inbox[0].is_empty() {
            return self.next_step();
        }
        if self.was_cut {
            self.end("max-tokens", Status::Errored, &answer);
        } else {
            self.end("completed", Status::Completed, &answer);
        }
        self.wake();
    }

    fn start_command(&mut self, on_purpose: bool) {
        let arguments = json!({"command": "make", "run_in_background": on_purpose});
        self.call_with("bash", arguments, |log, id| {
            log.alone = None;
            log.commands.push(format!("{id}."));
            log.push(
                "job/registered",
                json!({"jobId": format!("{id}."), "label": "make", "toolCall": {"callId": id}}),
            );
        });
    }

    fn change_goal(&mut self, tool: &str, operation: &str) {
        self.call(tool, |log, _| {
            log.alone = None;
            log.has_goal = operation == "create";
            log.push("goal/change", json!({"operation": operation}));
        });
    }

    fn call(&mut self, name: &str, during: impl FnOnce(&mut Self, &str)) {
        self.call_with(name, json!({"command": "make"}), during);
    }

    fn call_with(&mut self, name: &str, arguments: Value, during: impl FnOnce(&mut Self, &str)) {
        let id = format!("call-{}", self.events.len());
        self.say(json!([{"type": "tool-call"}]), "tool-calls");
        self.push(
            "tool/call",
            json!({"callId": id, "name": name, "arguments": arguments.to_string()}),
        );
        during(self, &id);
        self.push(
            "tool/result",
            json!({"message": {"toolCallId": id, "content": text(&format!("did {id}"))}}),
        );
        self.next_step();
    }

    fn end(&mut self, reason: &str, status: Status, answer: &str) {
        self.expected
            .extend(self.alone.take().map(|job| (job, (status, answer.into()))));
        self.push(
            "turn/end",
            json!({"turn": self.turns, "reason": {"kind": reason}}),
        );
        self.is_open = false;
        self.was_cut = false;
        self.has_goal &= reason == "completed";
    }

    /// Takes one message out of the inbox, if it is still there.
    pub fn withdraw(&mut self, message: &str) {
        let inserted = self
            .events
            .iter()
            .map(|event| &event["data"]["inserted"][0]);
        let mut found = inserted.filter(|each| each["id"] == message);
        let job = found
            .next()
            .and_then(|each| each["source"]["rpcId"].as_str().map(str::to_owned));
        for list in [0, 1] {
            if let Some(at) = self.inbox[list].iter().position(|each| *each == job) {
                self.inbox[list].remove(at);
                let data = json!({"target": TARGETS[list], "start": at, "removedCount": 1, "outcome": "canceled"});
                self.push("agent/inbox/spliced", data);
            }
        }
    }

    /// What the shim does to stop the job that has the turn, or with `None` the session.
    pub fn stop(&mut self, job: Option<&str>) {
        let turn = job.map(|_| self.turns);
        self.push(
            "plugin:rice/stopping",
            json!({"requestId": job, "turn": turn}),
        );
        if self.is_open {
            self.end("aborted", Status::Cancelled, "");
        }
        self.push("plugin:rice/stopped", json!({}));
        if job.is_some() {
            self.wake();
        }
    }

    /// What rice does to an inbox that has stalled.
    fn park(&mut self) {
        for list in [0, 1] {
            let parked = self.remove(list, usize::MAX, Some("canceled"));
            self.expected.extend(
                parked
                    .into_iter()
                    .flatten()
                    .map(|job| (job, (Status::Parked, String::new()))),
            );
        }
    }

    pub fn take(&mut self, step: Step) {
        match step {
            Step::Queue | Step::Steer => self.prompt(
                &format!("job-{}", self.jobs.len()),
                matches!(step, Step::Steer),
            ),
            Step::SubagentEnds => {
                if let Some(child) = self.subagents.pop() {
                    self.insert(
                        self.is_open,
                        None,
                        "report",
                        json!({"kind": "subagent-settled", "senderSessionId": child}),
                    );
                }
            }
            Step::BackgroundEnds => {
                if let Some(command) = self.commands.pop() {
                    self.push(
                        "job/settled",
                        json!({"jobId": command, "detail": "exit code: 2"}),
                    );
                    self.insert(self.is_open, None, &command, json!({"kind": "tool-jobs"}));
                }
            }
            Step::SubagentWorks => {
                if let Some(child) = self.subagents.last() {
                    let from = json!({"child": child, "session": child});
                    self.tokens += 5;
                    self.push(
                        "plugin:rice/subagent",
                        json!({"from": from, "type": "assistant/message", "data": {"usage": {"totalTokens": 5}}}),
                    );
                }
            }
            Step::Crash => {
                self.has_goal = false;
                if self.is_open {
                    self.end("interrupted", Status::Interrupted, "");
                }
                self.push("session/end-seed", json!({}));
                (self.subagents, self.commands) = Default::default();
                self.park();
            }
            _ if !self.is_open => {}
            Step::Tool { denied } => self.call("bash", |log, id| {
                log.push(
                    "approval/asked",
                    json!({"id": id, "toolName": "bash", "callId": id}),
                );
                log.push(
                    "approval/decided",
                    json!({"id": id, "outcome": if denied { "rejected" } else { "allowed-once" }}),
                );
            }),
            Step::StartSubagent => self.call("subagent", |log, id| {
                log.alone = None;
                log.subagents.push(id.into());
                log.push(
                    "subagent/catalog",
                    json!({"childId": id, "mode": "continuable"}),
                );
            }),
            Step::StartBackground => self.start_command(true),
            Step::StartSlow => self.start_command(false),
            Step::SetGoal => self.change_goal("create_goal", "create"),
            Step::FinishGoal => self.change_goal("update_goal", "complete"),
            Step::Answer => self.answer(false),
            Step::Cut => self.answer(true),
            Step::Cancel | Step::Fail => {
                let (reason, status) = if matches!(step, Step::Cancel) {
                    ("aborted", Status::Cancelled)
                } else {
                    ("error", Status::Errored)
                };
                self.end(reason, status, "");
                self.park();
            }
        }
    }
}
