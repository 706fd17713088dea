# Every setting of rice. Change one with `rice config set KEY VALUE`, or in the one entry for rice in
# $DSH_HOME/profiles/web/cordis.patch.yml. A second entry would replace the first. Keep only what you change:
# the values here are the defaults, and those that are commented out are examples. Edits apply without a restart.
# docs/configuration.md is the reference.
- id: dsh-rice-on-a-stick
  config:
    # MCP over HTTP. With it off, `rice stdio`, the panel and the native tools still work.
    http: true
    host: 127.0.0.1
    # 0 picks a free port.
    port: 5642
    # More names to accept in Host and Origin, such as a reverse proxy's.
    allowedHosts: []
    # An idle MCP transport session is forgotten after this long. 0 means never.
    sessionTtlMs: 604800000

    # Without a token, a sandboxed session can leave its sandbox through the port.
    authEnabled: true
    # A full-access token in plain text, which sessions can read. Prefer `rice token create NAME`.
    # authToken: a-long-random-text

    # The tools that MCP clients are shown: full, core or jobs.
    toolset: full
    # The same tools as rice_*, for dsh's own sessions.
    selfToolsEnabled: true
    selfToolset: full
    maxDelegationDepth: 3

    # How much a result holds (summary, normal or full) and how long a call waits, unless the caller says.
    defaultDetail: summary
    defaultWaitMs: 25000

    # The models that callers may use. The list is enforced when it has entries, unless the switch says otherwise.
    # allowedModels: [deepseek-official/deepseek-flash]
    # allowedModelsEnabled: true

    # Who answers approvals and questions, the caller (exclusive), the caller or dsh's UI (fallback), or the UI (off).
    approvalControl: exclusive
    # What is unanswered after this long is denied. 0 means no limit.
    approvalTimeoutMs: 120000

    # Writing endpoints that bridge_call runs without asking a person.
    # bridgeWriteAllowlist: [workspace/create]
    # Private or loopback hosts that image URLs may name.
    # attachmentAllowedHosts: [images.internal]

    # For jobs, see docs/job-run.md. The ceilings bind every caller's job; 0 means none.
    # defaultModel: deepseek-official/deepseek-flash
    # maxRunningJobs: 8
    # maxJobSeconds: 0
    # maxJobTokens: 0
    # copiesMaxBytes: 21474836480

    # For confinement, see docs/confinement.md. Each list replaces its default, which docs/configuration.md has in full.
    # hiddenPaths: [~/.ssh, ~/.aws, $SSH_AUTH_SOCK, $XDG_RUNTIME_DIR, /run/docker.sock, ~/private]
    # readablePaths: [~/.gitconfig, ~/.cargo, ~/.rustup, ~/sdk]
    # requireConfinement: true
