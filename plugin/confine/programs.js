// Confines programs: a session's commands, its searches, and the git that dsh runs on its folder.

import { mkdirSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { basename, dirname } from 'node:path';
import { handedIn } from './handed.js';
import { isWithin, real } from './paths.js';
import { View } from './view.js';

/** What `run_code` and the search tools start: dsh's own executable and its ripgrep, or its installed packages. */
const RUNTIME = [
  process.execPath,
  `${process.execPath}-rg`,
  /^.*?\/node_modules(?=\/)/.exec(real(process.argv[1] ?? '') ?? '')?.[0] ?? process.execPath,
];

/**
 * @param {Limits} limits
 * @param {boolean} writing
 * @param {Place[]} over
 */
export function commandView(limits, writing, over) {
  /** @type {Place[]} As in dsh's own sandbox. */
  const under = writing ? [{ path: '/tmp', access: 'scratch' }] : [];
  return new View({ ...limits, shared: [...limits.shared, ...RUNTIME] }, { writing, under, over });
}

/**
 * What a running shell would have to be started again for.
 * @param {Limits | undefined} limits
 */
const reach = (limits) =>
  JSON.stringify(
    limits && [limits.roots, limits.writable, limits.copy, limits.hidden, limits.readable],
  );

/**
 * The program to which dsh gives bubblewrap's arguments, and its own. The user may have set one that is stricter.
 * @param {string[]} argv
 */
function runnerOf(argv) {
  const start = argv.findIndex((_, at) => argv.slice(at, at + 4).join() === '--ro-bind,/,/,--dev');
  return start > 0 ? argv.slice(0, start) : undefined;
}

/** @param {import('./index.js').Confiner} confiner */
export function confinePrograms(confiner) {
  const { ctx, records, seams, bubblewrap } = confiner;
  /** @type {WeakMap<Dsh, Map<Dsh, string>>} Each agent's open shells, and the reach that each was started with. */
  const shells = new WeakMap();

  /**
   * dsh runs git outside its sandbox, and git runs whatever the repository's settings name. A job can write those, so
   * git is confined wherever a job has been, also for a person's own session.
   * @param {Dsh} spec
   */
  function confinedGit({ argv: [git, ...args], cwd, env = {} }) {
    const own = confiner.sandboxed(confiner.actor());
    // This one runs no program, and is the only one in a folder outside git.
    if (args[0] === 'rev-parse' && !own?.roots) return undefined;
    const limits = own ?? visitorLimits(cwd, env.GIT_ALTERNATE_OBJECT_DIRECTORIES ?? cwd);
    if (!limits) return undefined;
    const objects = env.GIT_OBJECT_DIRECTORY;
    /** @type {Place[]} */
    const over = [objects, env.GIT_INDEX_FILE && dirname(env.GIT_INDEX_FILE)]
      .filter(Boolean)
      .map((path) => ({ path, access: 'write', pinned: true }));
    const view = commandView({ ...limits, readable: [...limits.readable, git] }, false, over);
    // git-lfs stores what it hashes, and may not write the repository here.
    const lfs = objects ? ['-c', `lfs.storage=${objects}/lfs`] : [];
    return bubblewrap.command(view, [git, ...lfs, ...args], ['--unshare-net']);
  }

  /**
   * The limits of a git that runs for no confined session, if a job could have written its settings or a submodule's.
   * @param {string} folder
   * @param {string} objects Lies in the repository, which for a linked work tree is somewhere else.
   * @returns {Limits | undefined}
   */
  function visitorLimits(folder, objects) {
    const isReached = (/** @type {string} */ exposed) =>
      [folder, objects].some((path) => isWithin(path, exposed) || isWithin(exposed, path));
    if (!records.exposedFolders().some(isReached)) return undefined;
    const boundaries = records.boundaries();
    const hidden = boundaries.hidden.filter(({ path }) => !isWithin(folder, real(path) ?? path));
    const nothingMore = { roots: null, writable: [], copy: null, limited: false, ceilings: {} };
    return { ...boundaries, ...nothingMore, hidden, folder, temporary: tmpdir() };
  }

  /**
   * Whether this is how dsh looks for the repository behind its card of changed files, in a copy.
   * @param {Dsh} spec
   */
  const seeksRepositoryOfCopy = ({ argv }) =>
    argv[1] === 'rev-parse' &&
    argv.includes('--absolute-git-dir') &&
    confiner.sandboxed(confiner.actor())?.copy;

  /** @param {Dsh} spec */
  function confinedSearch({ argv }) {
    const limits = confiner.sandboxed(confiner.actor());
    return limits && bubblewrap.command(commandView(limits, false, handedIn(limits, argv)), argv);
  }

  /** @param {Dsh} shell */
  function remember(shell) {
    const agent = confiner.actor();
    if (!agent) return shell;
    const open = shells.get(agent) ?? new Map();
    shells.set(agent, open.set(shell, reach(confiner.sandboxed(agent))));
    const forget = () => open.delete(shell);
    shell.done.then(forget, forget);
    return shell;
  }

  seams.wrap('sandbox', {
    async confine(confine, argv, policy, signal) {
      const confined = await confine(argv, policy, signal);
      const limits = records.limits(policy.sessionId ?? confiner.actor()?.session.id);
      if (!limits) return confined;
      await confiner.require(limits);
      if (confiner.sandboxProblem) return confined;
      const writing = policy.mode === 'workspace-write';
      if (writing) mkdirSync(limits.temporary, { recursive: true });
      const view = commandView(limits, writing, handedIn(limits, argv));
      const options = writing ? ['--setenv', 'TMPDIR', limits.temporary] : [];
      return {
        ...confined,
        argv: bubblewrap.command(view, argv, options, runnerOf(confined.argv)),
      };
    },
  });

  seams.wrap('subprocess', {
    spawn(spawn, spec) {
      if (confiner.sandboxProblem) return spawn(spec);
      const program = basename(spec.argv[0]);
      // rice takes a copy's snapshots itself. dsh's would double the work, so it is shown no repository.
      if (program === 'git' && seeksRepositoryOfCopy(spec))
        return spawn({ ...spec, env: { ...spec.env, GIT_DIR: devNull } });
      let argv;
      if (program === 'git') argv = confinedGit(spec);
      else if (/(^|-)rg$/.test(program)) argv = confinedSearch(spec);
      const started = spawn(argv ? { ...spec, argv } : spec);
      // Some installations keep the process of `run_code` between calls.
      return spec.stdio?.control ? remember(started) : started;
    },

    async spawnTerminal(spawnTerminal, spec) {
      const argv = bubblewrap.withPrompt(spec.argv, spec.env?.PS1);
      return remember(await spawnTerminal({ ...spec, argv }));
    },
  });

  // A shell outlives its turn, and would keep the reach that it had before this caller came.
  ctx.on('tools/pre-execute', async (/** @type {Dsh} */ { agent }, /** @type {Dsh} */ next) => {
    for (const [shell, started] of shells.get(agent) ?? [])
      if (started !== reach(confiner.sandboxed(agent))) await shell.terminate();
    return next();
  });
}
