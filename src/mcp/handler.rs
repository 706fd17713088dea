//! The methods of MCP, each turned into a request to the gateway.

use super::call::{Open, run_tool};
use super::progress::Progress;
use super::{Answer, Context, Mcp, message, notifications, tasks, tool_list};
use crate::base::error::{Code, Error};
use crate::base::{NAME, VERSION, limits};
use crate::domain::config::Toolset;
use crate::service::clients::Conversation;
use crate::tools::dispatch::Request;
use crate::tools::reply::{Content, Reply, unexpected};
use crate::tools::{self, resources};
use futures_util::{FutureExt, StreamExt};
use rmcp::model::*;
use rmcp::service::SubscriptionContext;
use rmcp::{ErrorData, ServerHandler};
use serde::Serialize;
use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

impl Mcp {
    /// For requests other than tool calls, whose failures are protocol errors.
    pub(super) async fn ask(&self, context: &Context, request: Request) -> Answer<Reply> {
        Ok(self.visit.ask(request, &context.ct).await?)
    }

    async fn read(&self, context: &Context, uri: &str) -> Answer<Content> {
        #[derive(Serialize)]
        struct Missing<'a> {
            uri: &'a str,
            #[serde(flatten)]
            error: &'a Error,
        }
        let request = Request::ReadResource {
            uri: uri.to_owned(),
        };
        match self.visit.ask(request, &context.ct).await {
            Err(error) if error.code == Code::NotFound => {
                let data = serde_json::to_value(Missing { uri, error: &error }).ok();
                Err(ErrorData::resource_not_found(error.error, data))
            }
            reply => Ok(reply?.content()?),
        }
    }

    fn edit_subscriptions(
        &self,
        edit: impl FnOnce(&mut BTreeSet<String>) -> Answer<()>,
    ) -> Answer<()> {
        let sessionless = || {
            ErrorData::invalid_request("subscriptions need an MCP session: initialize first", None)
        };
        let conversation = self.visit.conversation.as_ref().ok_or_else(sessionless)?;
        let mut uris = conversation.subscriptions.lock();
        edit(&mut uris)?;
        if let Some(share) = &self.visit.own_share {
            share.set(uris.len());
        }
        conversation.unsaved.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl From<Error> for ErrorData {
    fn from(error: Error) -> Self {
        let data = serde_json::to_value(&error).ok();
        match error.code {
            Code::InvalidArgument | Code::NotFound | Code::Forbidden | Code::TooLarge => {
                Self::invalid_params(error.error, data)
            }
            _ => Self::internal_error(error.error, data),
        }
    }
}

fn check_subscription_count(count: usize) -> Answer<()> {
    let over = || {
        ErrorData::invalid_params(
            format!("over the limit of {} subscriptions", limits::SUBSCRIPTIONS),
            None,
        )
    };
    (count <= limits::SUBSCRIPTIONS)
        .then_some(())
        .ok_or_else(over)
}

/// Handlers box their futures: rmcp makes one future big enough for any of them, and copies it several times a call.
impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_tasks()
            .enable_resources();
        let capabilities = capabilities
            .enable_resources_subscribe()
            .enable_resources_list_changed();
        ServerConfig::new(
            capabilities
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new(NAME, VERSION))
        .with_instructions(tools::INSTRUCTIONS)
    }

    fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> impl Future<Output = Answer<ListToolsResult>> + Send {
        Box::pin(async move {
            let toolset = match self.visit.toolset {
                Some(toolset) => toolset,
                // Over stdio the server may not be up yet, and the tools are listed all the same.
                None => match self.ask(&context, Request::Toolset).await {
                    Ok(Reply::Toolset(toolset)) => toolset,
                    _ => Toolset::default(),
                },
            };
            Ok(ListToolsResult::with_all_items(tool_list(toolset)))
        })
    }

    fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> impl Future<Output = Answer<CallToolResponse>> + Send {
        if let Err(unknown) = tools::find(&call.name) {
            let error = ErrorData::invalid_params(unknown.to_string(), None);
            return std::future::ready(Err(error)).boxed();
        }
        let visit = self.visit.clone();
        let mut args = call.arguments.unwrap_or_default();
        visit.add_folder(&call.name, &mut args);
        let patience_ms = visit.patience_ms(&call.name, &args, &context);
        let gives_task = tasks::is_wanted(&call.name, &mut args, &context);
        let token = context
            .meta
            .get_progress_token()
            .filter(|_| visit.takes_progress);
        let progress = token.map(|token| Progress::of(token, &mut args));
        let request = Request::McpTool {
            name: call.name.into_owned(),
            args,
            toolset: visit.toolset,
            patience_ms,
        };
        if gives_task {
            return tasks::start(visit, request, context.ct).boxed();
        }
        run_tool(
            visit,
            request,
            Open {
                ct: context.ct,
                peer: context.peer,
                progress,
            },
        )
        .boxed()
    }

    fn get_task(
        &self,
        params: GetTaskParams,
        context: Context,
    ) -> impl Future<Output = Answer<GetTaskResult>> + Send {
        Box::pin(async move {
            let task = tasks::get(&self.visit, &params.task_id, &context.ct).await?;
            Ok(GetTaskResult::new(task))
        })
    }

    /// No task asks for input, and answers to nothing are passed over.
    fn update_task(
        &self,
        params: UpdateTaskParams,
        context: Context,
    ) -> impl Future<Output = Answer<()>> + Send {
        Box::pin(async move {
            tasks::get(&self.visit, &params.task_id, &context.ct).await?;
            Ok(())
        })
    }

    fn cancel_task(
        &self,
        params: CancelTaskParams,
        context: Context,
    ) -> impl Future<Output = Answer<()>> + Send {
        Box::pin(async move { tasks::cancel(&self.visit, params.task_id, &context.ct).await })
    }

    fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> impl Future<Output = Answer<ListResourcesResult>> + Send {
        Box::pin(async move {
            let request = Request::ListResources {
                cursor: page.and_then(|page| page.cursor),
            };
            let Reply::Resources(page) = self.ask(&context, request).await? else {
                return Err(unexpected().into());
            };
            let resources = page.resources.into_iter().map(|listed| {
                let mime_type = resources::mime_type(&listed.uri);
                Resource::new(listed.uri, listed.name).with_mime_type(mime_type)
            });
            Ok(ListResourcesResult {
                next_cursor: page.next_cursor,
                ..ListResourcesResult::with_all_items(resources.collect())
            })
        })
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        let template = |(uri, name)| {
            ResourceTemplate::new(uri, name).with_mime_type(resources::mime_type(uri))
        };
        Ok(ListResourceTemplatesResult::with_all_items(
            resources::TEMPLATES.map(template).into(),
        ))
    }

    fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        context: Context,
    ) -> impl Future<Output = Answer<ReadResourceResponse>> + Send {
        Box::pin(async move {
            let content = self.read(&context, &uri).await?;
            let contents = ResourceContents::text(content.text, &uri)
                .with_mime_type(resources::mime_type(&uri));
            Ok(ReadResourceResult::new(vec![contents]).into())
        })
    }

    fn complete(
        &self,
        CompleteRequestParams { argument, .. }: CompleteRequestParams,
        context: Context,
    ) -> impl Future<Output = Answer<CompleteResult>> + Send {
        Box::pin(async move {
            let request = Request::Complete {
                variable: argument.name,
                prefix: argument.value,
            };
            let Reply::Completions(values) = self.ask(&context, request).await? else {
                return Err(unexpected().into());
            };
            Ok(CompleteResult::new(
                CompletionInfo::new(values)
                    .map_err(|error| ErrorData::internal_error(error, None))?,
            ))
        })
    }

    /// A trial read checks that the resource exists and that the caller may see it.
    fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        context: Context,
    ) -> impl Future<Output = Answer<()>> + Send {
        Box::pin(async move {
            self.read(&context, &uri).await?;
            self.edit_subscriptions(|uris| {
                check_subscription_count(uris.len() + 1)?;
                uris.insert(uri);
                Ok(())
            })
        })
    }

    async fn unsubscribe(
        &self,
        UnsubscribeRequestParams { uri, .. }: UnsubscribeRequestParams,
        _: Context,
    ) -> Answer<()> {
        self.edit_subscriptions(|uris| {
            uris.remove(&uri);
            Ok(())
        })
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: Context,
    ) -> Answer<CustomResult> {
        let has_sessions = context
            .protocol_version()
            .is_none_or(|version| version < ProtocolVersion::V_2026_07_28);
        Err(message::misfit(
            &request.method,
            request.params,
            has_sessions,
        ))
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        if let Some(uris) = &mut accepted.resource_subscriptions {
            uris.retain(|uri| resources::is_ours(uri));
            uris.truncate(limits::SUBSCRIPTIONS);
        }
        Some(accepted)
    }

    fn listen(&self, listener: SubscriptionContext) -> impl Future<Output = Answer<()>> + Send {
        Box::pin(async move {
            let uris = listener
                .accepted()
                .resource_subscriptions
                .clone()
                .unwrap_or_default();
            let feed = self.changes.subscribe();
            let conversation = Arc::new(Conversation::default());
            // The client has been told that these are accepted, so one that it cannot read is only never heard of.
            for uri in uris {
                if self.read(listener.request_context(), &uri).await.is_ok() {
                    conversation.subscriptions.lock().insert(uri);
                }
            }
            let share = self.visit.subscribed.share();
            share.set(conversation.subscriptions.lock().len());
            let mut told = pin!(notifications(feed, conversation).take_until(listener.cancelled()));
            while let Some(notification) = told.next().await {
                // The sink refuses the kinds that the client did not ask for.
                let _ = listener.sink().send(notification).await;
            }
            Ok(())
        })
    }
}
