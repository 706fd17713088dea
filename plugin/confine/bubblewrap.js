// Turns a view into the command line that runs a program inside it.

import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { isWithin, real } from './paths.js';

const FIRST_DESCRIPTOR = 20;

/**
 * Opens each folder before `--`, and checks that what it opened is at that very path. bubblewrap then mounts the open
 * folder, so no swap of a link can come between the check and the mount. dsh cannot hand a program an open file,
 * hence the shell. `$0` is the number of words after `--` that name bubblewrap.
 */
const LAUNCHER = `here=$PWD n=${FIRST_DESCRIPTOR}
while [ "$1" != -- ]; do
  eval "exec $n<\\"\\$1/.\\"" && cd -P /proc/self/fd/$n && [ "$PWD" = "$1" ] ||
    { echo "The folder $1 now leads somewhere else, so nothing was run." >&2; exit 126; }
  n=$((n + 1)); shift
done
unset OLDPWD
exec "\${@:2:$0}" --chdir "$here" "\${@:$0+2}"`;

/** root keeps what it needs to work on files. With the rest it could take the mounts away. */
const CAPABILITIES =
  process.getuid?.() === 0
    ? ['--cap-drop', 'ALL'].concat(
        ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'SETGID', 'SETUID'].flatMap(
          (name) => ['--cap-add', `CAP_${name}`],
        ),
      )
    : [];

export class Bubblewrap {
  #shell;
  #program;

  /** @param {string[]} exposed Folders in which a job could have planted a program. `PATH` may name one. */
  constructor(exposed) {
    const folders = ['/usr/bin', '/bin', ...(process.env.PATH ?? '').split(delimiter)];
    const find = (/** @type {string} */ name) =>
      folders
        .filter((folder) => isAbsolute(folder))
        .map((folder) => real(join(folder, name)))
        .find(
          (path) =>
            path && (statSync(path).uid === 0 || !exposed.some((open) => isWithin(path, open))),
        ) ?? join('/usr/bin', name);
    this.#shell = find('bash');
    this.#program = find('bwrap');
  }

  /** @returns {Promise<string | undefined>} Why it cannot be used here, if it cannot. */
  async probe() {
    const places = /** @type {Place[]} */ ([{ path: '/', access: 'read', pinned: true }]);
    const view = { places, links: new Map(), at: () => places[0] };
    const [program, ...args] = this.command(view, ['true']);
    try {
      await promisify(execFile)(program, args, { cwd: '/' });
      return undefined;
    } catch (/** @type {any} */ error) {
      const cause = error.stderr?.trim() || error.code;
      return `bubblewrap 0.10 or later, or one with --bind-fd, does not run here (${cause})`;
    }
  }

  /**
   * @param {Pick<import('./view.js').View, 'places' | 'links' | 'at'>} view
   * @param {string[]} argv
   * @param {string[]} [options] More of bubblewrap's own.
   * @param {string[]} [runner] What to run as bubblewrap.
   */
  command(view, argv, options = [], runner = ['bwrap']) {
    /** @type {string[]} */
    const opened = [];
    /** @type {string[]} */
    const mounts = [];
    /** @type {string[]} Sealed last, since what is mounted in them needs a mount point. */
    const covers = [];
    const isShown = (/** @type {string} */ path) =>
      ['read', 'write'].includes(view.at(path).access);

    for (const { path, access, source = path, pinned } of view.places) {
      const bind = access === 'write' ? '--bind' : '--ro-bind';
      if (access === 'scratch') {
        mounts.push('--tmpfs', path);
      } else if (access !== 'none' && pinned) {
        mounts.push(`${bind}-fd`, String(FIRST_DESCRIPTOR + opened.length), path);
        opened.push(source);
      } else if (access !== 'none') {
        mounts.push(bind, source, path);
      } else if (path === '/') {
        covers.push(path);
      } else if (isShown(dirname(path)) && real(path) === path) {
        const isFolder = statSync(path).isDirectory();
        mounts.push(...(isFolder ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path]));
        if (isFolder) covers.push(path);
      }
      if (path === '/') mounts.push('--dev', '/dev', '--proc', '/proc');
    }
    const links = [...view.links].filter(([link]) => !isShown(link));
    for (const [link, target] of links)
      if (!links.some(([other]) => other !== link && isWithin(link, other)))
        mounts.push('--symlink', target, link);

    return [
      // With -p the shell takes no start-up file or function from its environment.
      ...[this.#shell, '--norc', '-pc', LAUNCHER, String(runner.length), ...opened, '--'],
      ...runner.map((word) => (word === 'bwrap' ? this.#program : word)),
      ...['--unshare-pid', '--die-with-parent', ...CAPABILITIES, ...options],
      ...mounts,
      ...covers.flatMap((path) => ['--remount-ro', path]),
      ...['--', ...argv],
    ];
  }

  /**
   * The launcher is a shell without a terminal, and such a shell drops the prompt from its environment.
   * @param {string[]} argv
   * @param {string | undefined} prompt
   */
  withPrompt(argv, prompt) {
    if (argv[3] !== LAUNCHER || prompt === undefined) return argv;
    return argv.toSpliced(argv.indexOf('--die-with-parent'), 0, '--setenv', 'PS1', prompt);
  }
}
