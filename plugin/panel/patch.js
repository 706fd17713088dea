// Reads a patch, as git writes it, into each file's numbered lines.

/**
 * @typedef {{kind: 'added' | 'removed' | 'same' | 'note', text: string, before?: number, after?: number}} Line
 * @typedef {{header: string, lines: Line[], isBinary: boolean}} Section
 */

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
/** The lines of a header that say something which the file's name and its change do not. */
const TELLING = /^(old mode|new mode|new file mode 1(20000|00755))/;

export class Patch {
  /** @type {Section[]} One for each file, in the order of the list of files. */
  sections = [];
  /** The start of a line whose end is in the next page. */
  #rest = '';
  #isInHunk = false;
  #before = 0;
  #after = 0;

  /** @param {string} page The next part of the patch. It may end anywhere. */
  add(page) {
    const lines = (this.#rest + page).split('\n');
    this.#rest = lines.pop() ?? '';
    for (const line of lines) {
      const section = this.sections.at(-1);
      if (line.startsWith('diff --git ')) {
        this.#isInHunk = false;
        // A file that becomes a link is written as its deletion and its creation.
        if (line !== section?.header)
          this.sections.push({ header: line, lines: [], isBinary: false });
      } else if (section) this.#read(line, section);
    }
  }

  /**
   * @param {string} line
   * @param {Section} section
   */
  #read(line, section) {
    const { lines } = section;
    const hunk = HUNK.exec(line);
    const text = line.slice(1);
    if (hunk) {
      this.#isInHunk = true;
      this.#before = Number(hunk[1]);
      this.#after = Number(hunk[2]);
      lines.push({ kind: 'note', text: line });
    } else if (!this.#isInHunk) {
      section.isBinary ||= line === 'GIT binary patch';
      if (TELLING.test(line)) lines.push({ kind: 'note', text: line });
    } else if (line.startsWith('+')) lines.push({ kind: 'added', text, after: this.#after++ });
    else if (line.startsWith('-')) lines.push({ kind: 'removed', text, before: this.#before++ });
    else if (line.startsWith('\\')) lines.push({ kind: 'note', text: line });
    else lines.push({ kind: 'same', text, before: this.#before++, after: this.#after++ });
  }
}
