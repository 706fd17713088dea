// What the list of tools costs an agent's context.

import { newHost } from '../support/rig.js';
import { alone } from '../support/table.js';

export const title = '`tools/list`';

const MOST_BYTES = { full: 18_000, core: 11_000, jobs: 7000 };

export async function measure() {
  const host = await (await newHost()).start();
  const rows = [];
  for (const [toolset, most] of Object.entries(MOST_BYTES)) {
    const client = await host.client(host.token, undefined, `?toolset=${toolset}`);
    const listed = await client.request('tools/list');
    rows.push(
      alone(
        `\`${toolset}\`, ${listed.tools.length} tools`,
        'bytes',
        Buffer.byteLength(JSON.stringify(listed)),
        most,
      ),
    );
  }
  return { rows };
}
