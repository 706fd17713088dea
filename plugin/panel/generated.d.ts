// Generated from the Rust types by `UPDATE=1 cargo test`.

declare namespace Panel {
type Actor = { id: string, state: string, ageMs: number, waiters: number, messages: number, restarts: number, };

type Amounts = { ms?: number, tokens?: number, steps?: number, };

type AuditRecord = { id: number, time: number, caller: string, action: string, target: string, outcome: string,
/**
 * The reason for a refusal, or what a change was from and to.
 */
detail: string, };

type Block = "permanently blacklisted" | "dedicated tool" | "stream" | "requires approval";

type Client = { sessionId?: string, caller: string, userAgent: string, connectedAt: number, lastActivity: number, requests: number, subscriptions: number, };

type Command = { command: string, exitCode?: number, killed: boolean, };

type Denied = { tool: string, cause: string, };

type Effort = { id: string, name: string, };

type Element = { tag: string, href?: string,
/**
 * The first number of a list.
 */
start?: number, children: Array<Node>, };

type Endpoint = { endpoint: string, class: string, readOnly: boolean, writable: boolean, approvalRequired?: boolean, blockedBy?: Block, reason?: string, stream?: boolean, summary: string, };

type Job = { requestId: string, sessionId: string, title?: string, status: JobStatus, caller: string, createdAt: number, settledAt?: number, task: string,
/**
 * It waits for an approval or an answer.
 */
waits: boolean, ok?: boolean, holdsChanges: boolean, };

type JobCounts = { pending: number, running: number, parked: number, };

type JobPage = { rows: Array<Job>, next: number | null, };

type JobStatus = "pending" | "running" | "parked" | "completed" | "errored" | "blocked" | "cancelled" | "interrupted";

type Kind = "approval" | "question" | "bridge";

type Line = {
/**
 * The subagent's session, if it is not the job's own agent.
 */
subagent?: string, kind: LineKind,
/**
 * From a model or a command, so it may hold anything.
 */
text: string, };

type LineKind = "said" | "command" | "output" | "call" | "result" | "error" | "note";

type McpClient = "claude-code" | "codex" | "cursor" | "gemini" | "opencode";

type Model = { id: string, name: string, allowed: boolean, reasoningEfforts?: Array<Effort>, defaultReasoningEffort?: string, };

type Node = string | Element;

type Provider = { id: string, name: string, models: Array<Model>, };

type Recipe = {
/**
 * Where the text goes: a terminal, or a file.
 */
place: string, text: string, };

type Sample = { time: number, calls: number, p50: number | null, p95: number | null, p99: number | null, running: number, queued: number, tokens: number, };

type Sandbox = "read-only" | "workspace-write" | "danger-full-access";

type Setup = { client: McpClient, title: string,
/**
 * Needs no token.
 */
stdio: Recipe,
/**
 * Reads a token from the environment. Absent while rice is not listening, and for a client
 * that would write the token down.
 */
http: Recipe | null, };

type Stats = { connections: number, subscriptions: number, selfTools: number, jobs: JobCounts, waitingForAnswer: number, openCalls: number, openWaits: number, hostCalls: number, openHostCalls: number, hostEvents: number, actors: Array<Supervisor>, };

type Status = { name: string, version: string, pid: number, listening: boolean, httpEnabled: boolean, endpoint?: string, startedAt: number, uptimeMs: number,
/**
 * What is wrong with the settings as written.
 */
problems: Array<string>,
/**
 * The one of `problems` that keeps the port from being opened.
 */
listenerProblem?: string, stats: Stats, };

type Supervisor = { kind: string, count: number, started: number,
/**
 * Children that panicked, and were rebuilt or denied.
 */
restarts: number,
/**
 * The youngest few.
 */
children?: Array<Actor>, };

type Token = { name: string, createdAt: number,
/**
 * It opens `/metrics` alone, whatever its rights say.
 */
metrics: boolean, permission: Sandbox,
/**
 * Real paths. Empty means everywhere.
 */
roots: Array<string>, };

type Update = { status?: Status, actors?: Array<Supervisor>,
/**
 * Only the ids: the rest may be large, and is asked for once.
 */
waiting: Array<WaitingId>, jobs?: JobPage, clients?: Array<Client>, config?: Record<string, any>, fields?: Record<string, Field>, tokens?: Array<Token>, samples?: Array<Sample>, };

type Waiting = { id: string, kind: Kind, caller?: string, held: boolean, sessionId?: string, requestId?: string, title?: string, plan?: Array<Node>, approvalId?: string, questionId?: string, toolName?: string, callId?: string, endpoint?: string,
/**
 * Exactly as the model gave them.
 */
arguments?: unknown, questions?: Question[], reason?: string, requestedAt: number, expiresAt?: number,
/**
 * Whether the caller that is shown this can let the turn go on.
 */
answerable?: boolean, truncated?: boolean, note?: string, };

type WaitingId = { id: string, held: boolean, };

type WholeJob = { row: Job, folder: string, task?: string, used: Amounts, limits: Amounts, commands: Array<Command>, files: Array<string>, denied: Array<Denied>, isEvidenceCut: boolean,
/**
 * What the agent said before its last tool call.
 */
earlier: Array<Node>, answer: Array<Node>, isTextCut: boolean, };
}
