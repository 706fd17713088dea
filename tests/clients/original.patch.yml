# Settings as they are written for the original plugin.
- id: dsh-rice-on-a-stick
  name: dsh-rice-on-a-stick
  config:
    http: true
    host: 127.0.0.1
    port: 5642
    authToken: kP3v-original_token-9xQ
    allowedHosts:
      - Dsh.Example
    allowedModels:
      - deepseek-official/deepseek-flash
    defaultDetail: normal
    selfToolsEnabled: false
    sessionTtlMs: 3600000
    approvalControl: fallback
    approvalTimeoutMs: 0
    bridgeWriteAllowlist:
      - workspace/create
