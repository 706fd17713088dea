// The members of dsh that confinement wraps. A later dsh may lack one: it then still boots, and the gap has a name.

export class Seams {
  #ctx;
  /** @type {Set<string>} */
  #missing = new Set();
  /** @type {Set<string>} */
  #optional = new Set();

  /** @param {Dsh} ctx */
  constructor(ctx) {
    this.#ctx = ctx;
  }

  get missing() {
    const matters = (/** @type {string} */ service) =>
      !this.#optional.has(service) || this.#ctx.get(service);
    return [...this.#missing]
      .filter((name) => matters(name.split('.')[0]))
      .map((name) => `${name} is unavailable in this dsh`);
  }

  /**
   * Runs `use` whenever the service is loaded and has all of `members`.
   * @param {string} service
   * @param {string[]} members
   * @param {(service: Dsh, scope: Dsh) => void} [use]
   */
  need(service, members, use) {
    const mark = () => members.forEach((member) => this.#missing.add(`${service}.${member}`));
    mark();
    this.#ctx.inject([service], (/** @type {Dsh} */ scope) => {
      const found = members.filter((member) => typeof scope[service][member] === 'function');
      for (const member of found) this.#missing.delete(`${service}.${member}`);
      scope.effect(() => mark);
      if (found.length === members.length) use?.(scope[service], scope);
    });
  }

  /**
   * Wraps methods of a service for as long as it and the plugin are loaded. Each plugin sees a service through a proxy
   * of its own, so the wrappers go on the prototype. A wrapper gets the original method, then its arguments.
   * @param {string} service
   * @param {Record<string, (original: (...args: any[]) => any, ...args: any[]) => unknown>} wrappers
   * @param {{optional?: boolean}} [options] An optional service opens no way out unless it is loaded.
   */
  wrap(service, wrappers, { optional = false } = {}) {
    if (optional) this.#optional.add(service);
    for (const [name, wrapper] of Object.entries(wrappers)) {
      this.need(service, [name], (instance, scope) => {
        const prototype = Object.getPrototypeOf(instance);
        const original = prototype[name];
        scope.effect(() => {
          prototype[name] = function (/** @type {unknown[]} */ ...args) {
            return wrapper(original.bind(this), ...args);
          };
          return () => (prototype[name] = original);
        });
      });
    }
  }
}
