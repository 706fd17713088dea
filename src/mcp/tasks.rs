//! The tasks extension: for a client that declares it, a call that would wait for a job gives a
//! task instead, whose id is the job's `requestId`.

use super::{Answer, Context, Visit, tool_result};
use crate::base::limits::RETENTION_MS;
use crate::base::schema::is_absent;
use crate::tools::Tool;
use crate::tools::dispatch::Request;
use crate::tools::jobs::Cancel;
use crate::tools::reply::{Content, Reply, unexpected};
use crate::tools::result::JobResult;
use crate::tools::task::{JobTask, State};
use chrono::{DateTime, SecondsFormat};
use rmcp::model::{CallToolResponse, CreateTaskResult, DetailedTask, Task, TaskPayload};
use serde_json::{Map, Value, json};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL_MS: u64 = 1000;

/// Whether a call is to give a task. If so, its arguments are changed so that it does not wait.
pub fn is_wanted(tool: &str, args: &mut Map<String, Value>, context: &Context) -> bool {
    let wait = match tool {
        "job_run" => "waitMs",
        "session_prompt" => "timeoutMs",
        _ => return false,
    };
    let capabilities = context.meta.client_capabilities();
    let is_declared = capabilities.is_some_and(|declared| declared.supports_tasks());
    // A task's result has the default detail, and its id travels in a header.
    let has_detail = args.get("detail").is_some_and(|detail| !is_absent(detail));
    let id = args.get("requestId").and_then(Value::as_str);
    let fits_header = id.is_none_or(|id| id.bytes().all(|byte| matches!(byte, b' '..=b'~')));
    if !is_declared || has_detail || !fits_header {
        return false;
    }
    args.insert(wait.into(), 0.into());
    true
}

pub async fn start(
    visit: Arc<Visit>,
    request: Request,
    cancel: CancellationToken,
) -> Answer<CallToolResponse> {
    let content = Content::from(visit.ask(request, &cancel).await);
    let job = content.read::<JobResult>().ok();
    // A refusal has no job. One that was accepted must reach its caller, if only as a plain result.
    if let Some(id) = job.and_then(|job| job.request_id)
        && let Ok(task) = get(&visit, &id, &cancel).await
    {
        return Ok(CallToolResponse::Task(CreateTaskResult::new(task.task)));
    }
    Ok(tool_result(content).into())
}

pub async fn get(visit: &Visit, id: &str, cancel: &CancellationToken) -> Answer<DetailedTask> {
    let Reply::Task(job) = visit.ask(Request::Task(id.into()), cancel).await? else {
        return Err(unexpected().into());
    };
    let JobTask {
        created_at,
        updated_at,
        state,
    } = *job;
    let mut task = Task::new(id, Default::default(), time(created_at), time(updated_at))
        .with_poll_interval_ms(POLL_INTERVAL_MS)
        // It counts from the task's start, and a job is kept for that long after its end.
        .with_ttl_ms((updated_at - created_at + RETENTION_MS).unsigned_abs());
    let payload = match state {
        State::Working(doing) => {
            task.status_message = doing;
            TaskPayload::Working
        }
        State::Cancelled => TaskPayload::Cancelled,
        State::Ended(content) => TaskPayload::Completed {
            result: rmcp::model::object(json!(tool_result(content))),
        },
    };
    Ok(DetailedTask::new(task, payload))
}

pub async fn cancel(visit: &Visit, id: String, cancel: &CancellationToken) -> Answer<()> {
    let request = Request::Tool {
        name: Cancel::NAME.into(),
        args: Map::from_iter([("requestId".into(), id.into())]),
    };
    visit.ask(request, cancel).await?;
    Ok(())
}

fn time(ms: i64) -> String {
    let time = DateTime::from_timestamp_millis(ms).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
