// How each real client is run: with a home of its own, a scripted model, and its telemetry and updates off.

import fs from 'node:fs';
import path from 'node:path';

const PROMPT = 'Hand the job to rice.';

/** For each name that `rice connect` takes: writes its settings, and gives its environment and its command line. */
export const PROGRAMS = {
  'claude-code': (home, url) => ({
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: 'scripted',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '1',
      DISABLE_AUTOUPDATER: '1',
      DISABLE_ERROR_REPORTING: '1',
      DISABLE_TELEMETRY: '1',
    },
    // `--allowedTools` is the yes that a person gives to the first call.
    command: ['claude', '--print', PROMPT, '--allowedTools', 'mcp__rice'],
  }),

  codex(home, url) {
    const folder = path.join(home, '.codex');
    fs.mkdirSync(folder);
    const settings = `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
apps = false
daemon_auto_start = false
daemon_updates = false
plugins = false
remote_plugin = false

[model_providers.scripted]
name = "Scripted"
base_url = "${url}/v1"
wire_api = "responses"
`;
    fs.writeFileSync(path.join(folder, 'config.toml'), settings);
    // The override is the yes that a person gives to the first call.
    const approve = 'mcp_servers.rice.default_tools_approval_mode="approve"';
    return {
      env: { CODEX_HOME: folder },
      command: ['codex', 'exec', '--config', approve, PROMPT],
    };
  },
};

/** All of a client's environment. It inherits nothing, so no key or setting of the user's reaches it. */
export function environment(home, url, own) {
  return {
    HOME: home,
    PATH: [process.env.CLIENTS, process.env.PATH].join(path.delimiter),
    HTTP_PROXY: url,
    HTTPS_PROXY: url,
    NO_PROXY: '127.0.0.1',
    ...own,
  };
}
