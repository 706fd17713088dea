// Reads one file's patch, as git writes it, into numbered lines.

/** @typedef {{kind: 'added' | 'removed' | 'same' | 'note', text: string, before?: number, after?: number}} Line */

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
/** The lines of a header that say something which the file's name and its change do not. */
const TELLING = /^(old mode|new mode|new file mode 1(20000|00755)|rename from) ?/;

export class Patch {
  /** @type {Line[]} */
  lines = [];
  isBinary = false;
  /** The start of a line whose end is in the next page. */
  #rest = '';
  #isInHunk = false;
  #before = 0;
  #after = 0;

  /** @param {string} page The next part of the patch. It may end anywhere. */
  add(page) {
    const lines = (this.#rest + page).split('\n');
    this.#rest = lines.pop() ?? '';
    for (const line of lines) this.#read(line);
  }

  /** @param {string} line */
  #read(line) {
    const hunk = HUNK.exec(line);
    const text = line.slice(1);
    if (line.startsWith('diff --git ')) this.#isInHunk = false;
    else if (hunk) {
      this.#isInHunk = true;
      this.#before = Number(hunk[1]);
      this.#after = Number(hunk[2]);
      this.lines.push({ kind: 'note', text: line });
    } else if (!this.#isInHunk) {
      this.isBinary ||= line === 'GIT binary patch' || line.startsWith('Binary files ');
      if (TELLING.test(line)) this.lines.push({ kind: 'note', text: line });
    } else if (line.startsWith('+')) this.lines.push({ kind: 'added', text, after: this.#after++ });
    else if (line.startsWith('-'))
      this.lines.push({ kind: 'removed', text, before: this.#before++ });
    else if (line.startsWith('\\')) this.lines.push({ kind: 'note', text: line });
    else this.lines.push({ kind: 'same', text, before: this.#before++, after: this.#after++ });
  }
}
