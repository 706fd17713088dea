// The five ways to call a tool, and a table that times cases through each.

import assert from 'node:assert/strict';
import { PLUGIN, toolReply } from './rig.js';
import { Stdio } from './stdio.js';
import { figure } from './table.js';
import { alternate, median, timed } from './timing.js';

/** @typedef {(tool: string, args: object) => Promise<{ms: number, value: any}>} Route Fails if the tool does. */

/**
 * @typedef {object} Case
 * @property {string} tool
 * @property {string} [label] What sets it apart from other cases of its tool.
 * @property {boolean} [slow] It costs dsh a turn or a new session, so it is sampled less often.
 * @property {object | ((route: Route) => Promise<object>)} args A function sets the scene too, outside the time.
 * @property {(value: any, args: any) => unknown} check Gives something truthy for a right reply.
 * @property {(value: any, args: any) => Promise<unknown>} [after] Tidies up, outside the time.
 */

/** @param {string} text */
const valueOf = (text) => toolReply({ content: [{ text }] }).value;

/**
 * @param {import('./rig.js').Rig} rig
 * @returns {Promise<Record<string, Route>>}
 */
export async function openRoutes({ host, probe }) {
  const stdio = await Stdio.ofRice(host);
  const sessionId = await host.session({ permission: 'danger-full-access' });
  return {
    HTTP: (tool, args) => timed(() => host.mcp.call(tool, args)),
    stdio: (tool, args) => timed(() => stdio.call(tool, args)),
    async native(tool, args) {
      const { ms, value } = await probe('tool', { sessionId, name: `rice_${tool}`, args });
      const { text } = value.content.at(-1);
      assert.ok(!value.isError, `${tool}: ${text}`);
      return { ms, value: valueOf(text) };
    },
    CLI: (tool, args) =>
      timed(async () => valueOf(await host.rice('call', tool, JSON.stringify(args)))),
    panel: (tool, args) =>
      timed(async () => {
        const response = await host.ui.fetch(`/_dsh/${PLUGIN}/api/call`, { tool, args });
        const text = await response.text();
        assert.equal(response.status, 200, `${tool}: ${text}`);
        return valueOf(text);
      }),
  };
}

/**
 * A row for each case, with its median time through each route.
 * @param {Record<string, Route>} routes
 * @param {Case[]} cases
 * @param {{fast: number, slow: number, slowWarmUp?: number}} rounds
 * @returns {Promise<import('./table.js').Table>}
 */
export async function timeCases(routes, cases, rounds) {
  const rows = [];
  for (const { tool, label, slow, args, check, after } of cases) {
    const contenders = Object.entries(routes).map(([name, route]) => async () => {
      const given = typeof args === 'function' ? await args(route) : args;
      const { ms, value } = await route(tool, given);
      if (!check(value, given))
        assert.fail(
          `a wrong reply of ${tool} through ${name}: ${JSON.stringify(value).slice(0, 2000)}`,
        );
      await after?.(value, given);
      return ms;
    });
    const samples = await alternate(
      slow
        ? { warmUp: rounds.slowWarmUp ?? 1, rounds: rounds.slow }
        : { warmUp: 1, rounds: rounds.fast },
      contenders,
    );
    rows.push([
      `\`${tool}\`${label ? `, ${label}` : ''}`,
      ...samples.map((times) => figure(median(times))),
    ]);
  }
  return { head: ['p50 in ms', ...Object.keys(routes)], rows };
}

/**
 * Runs each command once, and gives a sentence with their times.
 * @param {import('./rig.js').Host} host
 * @param {Record<string, string[]>} commands The arguments, by what to call the command.
 */
export async function timeCommands(host, commands) {
  const times = [];
  for (const [name, args] of Object.entries(commands))
    times.push(`${name} ${figure((await timed(() => host.rice(...args))).ms)} ms`);
  return `Commands: ${times.join(', ')}.`;
}
