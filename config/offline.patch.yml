# Runs the web profile of dsh offline, with model calls going to the scripted model of `rice up --demo`.
# MOCK_LLM_PORT is that model's port, and MOCK_LLM_KEY is any text.
- { id: session-telemetry-otel, disabled: true }
- { id: desktop-product-telemetry, disabled: true }
- { id: product-analytics, disabled: true }
- { id: session-log-deepseek, disabled: true }
- { id: plugin-package-inventory-deepseek, disabled: true }
- { id: deepseek-account, disabled: true }
- { id: llm-deepseek-account, disabled: true }
- { id: account-controller, disabled: true }
- { id: ui-settings-account, disabled: true }
- { id: llm-pi-ai, disabled: true }
- { id: web-search-deepseek, disabled: true }
- { id: web-deepseek-api, disabled: true }
- { id: web-fetch-http, disabled: true }
- { id: ui-plugin-manager, disabled: true }
- { id: session-title-llm, disabled: true }
- { id: office-to-pdf, disabled: true }
- id: plugin-manager
  config:
    registry: !!js "'http://127.0.0.1:' + process.env.MOCK_LLM_PORT + '/'"
    fallbackRegistries: []
- id: llm-deepseek
  config:
    baseURL: !!js "'http://127.0.0.1:' + process.env.MOCK_LLM_PORT"
    apiKeyEnv: MOCK_LLM_KEY
    retryPolicy: { mode: normal, maxRetries: 1, backoff: { initialDelayMs: 20, maxDelayMs: 50 } }
    models:
      - { id: deepseek-flash, name: Scripted model (not an AI), inputModalities: [text, image], systemPromptUpdate: in-history, toolUpdate: addition-only }
      - { id: deepseek-v4-pro, name: Scripted text-only model (not an AI) }
# The two dialogs of a first run.
- { id: ui-settings-general, config: { welcomeNoticeVersion: "2026-09-28.1" } }
- { id: ui-settings-models, config: { credentialOnboarding: false } }
