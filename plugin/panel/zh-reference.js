// The Chinese for what rice and dsh describe in English.

/** @type {Record<string, string>} What each setting does. The English is in rice's schema. */
export const SETTINGS_ZH = {
  http: '通过 HTTP 提供 MCP。关闭后，面板、原生工具和 `rice` 命令仍可使用。',
  host: '要监听的地址：IP 地址或 `localhost`。',
  port: '要监听的端口。0 表示自动选择空闲端口，只要仍空闲，重启后沿用。',
  authEnabled: '仅在监听回环地址时可以关闭；关闭后，沙箱中的会话可借此越出沙箱。',
  authToken:
    '额外的完全访问令牌，调用方名为 `config`。会话能读到它，建议改用 `rice token create`。',
  allowedHosts: '`Host` 和 `Origin` 中额外接受的名称，不区分大小写。',
  sessionTtlMs: 'MCP 传输会话空闲这么久后失效，0 表示永不失效。不影响 dsh 会话。',
  toolset: '向 MCP 客户端列出的工具；URL 中的 `?toolset=` 优先。',
  selfToolsEnabled: '以 `rice_*` 的名称把工具提供给 dsh 自己的会话。',
  selfToolset: 'dsh 自己的会话获得的工具。',
  maxDelegationDepth: '会话之间逐层委派的最大层数。0 表示禁止会话委派。',
  defaultDetail: '调用方未指定时，结果包含多少内容。',
  defaultWaitMs: '调用方未指定时，提示或轮询等待多久。',
  allowedModelsEnabled: '只允许 `allowedModels` 中的模型。开启且列表为空时，不允许任何模型。',
  allowedModels: '调用方可以使用的模型，写作 `provider/model`。',
  approvalControl: '调用方发起的轮次中，审批和提问由谁应答：仅调用方、调用方或 dsh 界面、仅界面。',
  approvalTimeoutMs: '审批、提问或桥接调用等待这么久后被拒绝：1000 至 600000，0 表示不限时。',
  bridgeWriteAllowlist: '`bridge_call` 无需审批即可调用的写端点，写作 `namespace/method`。',
  hiddenPaths:
    '除 `DSH_HOME` 外，调用方的沙箱会话既不能读也不能写的路径。列表会替换默认值。`~` 和 `$NAME` 会被展开。',
  readablePaths:
    '限定了文件夹的令牌，其会话除这些文件夹和系统目录外还可读取的路径。列表会替换默认值。',
  requireConfinement:
    '无法隔离时拒绝受限令牌的任务。关闭后，这些任务只受 dsh 自身沙箱约束，可以读取所有文件。',
  defaultModel:
    '`job_run` 未指定模型时使用的模型，写作 `provider/model`。留空则使用 dsh 的默认模型。',
  maxRunningJobs: '最多同时运行多少个 `job_run` 任务，其余的排队等待。',
  maxJobSeconds: '任何调用方的任务运行这么多秒后即被取消。0 表示不限。',
  maxJobTokens: '任何调用方的任务用掉这么多 token 后即被取消。0 表示不限。',
  copiesMaxBytes: '任务的私有副本最多占用的磁盘空间。超出后先删除空闲的副本。',
  attachmentAllowedHosts: '即使位于回环、内网或链路本地地址，图片 URL 也可以指向的主机。',
};

/** @type {Record<string, string>} What each endpoint that can be ticked does. */
export const ENDPOINTS_ZH = {
  'agentPresets/select': '为会话选择智能体预设。',
  'fileUploads/upload': '上传文件，供提示使用。',
  'goals/clear': '清除会话的目标。',
  'goals/complete': '把目标标记为已完成。',
  'goals/create': '为会话设定目标并开始执行。',
  'goals/edit': '修改会话的目标。',
  'goals/pause': '暂停目标。',
  'goals/resume': '继续执行已暂停的目标。',
  'job/kill': '终止后台命令。',
  'schedule/delete': '删除定时任务。',
  'schedule/update': '修改定时任务。',
  'session/cancel': '停止会话当前的轮次。',
  'session/rename': '重命名会话。',
  'subagents/interruptByParent': '中断子智能体。',
  'subagents/prompt': '向子智能体发送提示。',
  'userQuestions/attachWait': '接管对限时提问的等待。',
  'workspace/archiveSession': '归档会话。',
  'workspace/create': '把文件夹添加为工作区。',
  'workspace/delete': '移除工作区。',
  'workspace/initializeDefault': '创建默认工作区。',
  'workspace/insertBefore': '调整工作区的顺序。',
  'workspace/insertSessionBefore': '调整会话在工作区中的顺序。',
  'workspace/pinSession': '置顶会话。',
  'workspace/rename': '重命名工作区。',
  'workspace/unarchiveSession': '恢复已归档的会话。',
  'workspace/unpinSession': '取消置顶会话。',
};

/**
 * rice's own sentences. The first that fits is taken. `{word}` is translated too, and any other placeholder is quoted as it
 * is. The English is read as a regular expression.
 * @type {Record<string, string>}
 */
export const SENTENCES_ZH = {
  // What a job is doing
  thinking: '思考',
  stopping: '停止',
  'compacting its context': '压缩上下文',
  'waiting for an approval': '等待审批',
  'waiting for an answer': '等待回答',
  'waiting for a rate limit': '等待限流解除',
  'waiting to retry a failed model call': '等待重试模型调用',
  'waiting for its next turn': '等待下一轮',
  'waiting for a subagent': '等待子智能体',
  'waiting for {count} subagents': '等待 {count} 个子智能体',
  'running workflow {name}': '运行工作流 {name}',
  'running {name}': '运行 {name}',
  'calling {name} on {file}': '对 {file} 调用 {name}',
  'calling {name}': '调用 {name}',

  // Notes in a job's log
  'it goes on in the background': '转入后台继续运行',
  'exit code {code}: {command}': '退出码 {code}：{command}',
  'exit code {code}': '退出码 {code}',
  'the model call failed, and will be retried: {cause}': '模型调用失败，即将重试：{cause}',
  'compacting the context': '正在压缩上下文',
  'some output came too fast, and is left out': '部分输出过快，已省略',
  'approval: {word}': '审批：{word}',
  'goal: {word}': '目标：{word}',
  'completed: {command}': '已完成：{command}',
  'failed: {command}': '失败：{command}',
  'killed: {command}': '已强制结束：{command}',
  '{tool} needs an approval': '{tool} 需要审批',

  // Causes
  'the first snapshot of this folder took too long': '此文件夹的首次快照耗时过长',
  'its token was revoked': '其令牌已被吊销',
  "this needs dsh's login": '需要先登录 dsh。',
  'rice is starting': 'rice 正在启动。',
  'rice stopped and is starting again': 'rice 已停止，正在重新启动。',
};
