// A poll of as many jobs as one can name, with small results and with large ones.

import assert from 'node:assert/strict';
import { sized } from '../support/options.js';
import { TASK, newHost } from '../support/rig.js';
import { POLLED, settleTogether } from '../support/settled.js';
import { within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

const KIB = 100;

export const title = `A poll of ${POLLED} settled jobs`;

export async function measure() {
  const host = await (await newHost()).start();
  const groups = [await settleTogether(host, `@kb ${KIB}`), await settleTogether(host, TASK)];
  const page = await host.mcp.call('session_result', { requestId: groups[0][1], detail: 'full' });
  assert.ok(page.totalBytes >= KIB * 1024);
  await host.restart();

  const polls = groups.map((requestIds) => async () => {
    const { ms, value } = await timed(() => host.mcp.call('session_poll', { requestIds }));
    assert.equal(value.requests.filter((/** @type {{ok: boolean}} */ { ok }) => ok).length, POLLED);
    return ms;
  });
  const [[firstLarge, ...large], [firstSmall, ...small]] = await alternate(
    { warmUp: 0, rounds: sized(52, 4) },
    polls,
  );
  const work = `results of ${KIB} KiB each`;
  return {
    rows: [
      within(`${work}: p50`, 'ms', median(large), ['small results', median(small)], 2),
      within(`${work}: the first poll after a restart`, 'ms', firstLarge, [
        'small results',
        firstSmall,
      ]),
    ],
  };
}
