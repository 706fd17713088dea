// dsh publishes no types that the plugin could depend on, so what comes from it is untyped.

/** A plugin context, or any other live object of dsh. */
type Dsh = any;
/** What rice calls in the shim. Its parameters are JSON. */
type Handler = (params: any, signal: AbortSignal) => unknown;

declare module '@deepseek-ai/schemastery' {
  const z: Dsh;
  export default z;
}

interface Window {
  __ModuleLoader__: {
    load(module: { id: string; factory(require: (name: string) => Dsh): object }): void;
  };
}

/**
 * What the operator's API gives the panel. Times are in milliseconds since 1970, by rice's clock.
 * `panel/generated.d.ts` has all that comes from a Rust type.
 */
declare namespace Panel {
  /** The sections of `api/events`, once the page has had them all. */
  type Live = Required<Omit<Update, 'jobs' | 'tokens'>> & Pick<Update, 'jobs' | 'tokens'>;
  type Field = Page.Field;
  type Question = Page.Question;
}
