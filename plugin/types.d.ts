// dsh publishes no types that the plugin could depend on, so what comes from it is untyped.

/** A plugin context, or any other live object of dsh. */
type Dsh = any;
/** What rice calls in the shim. Its parameters are JSON. */
type Handler = (params: any, signal: AbortSignal) => unknown;

declare module '@deepseek-ai/schemastery' {
  const z: Dsh;
  export default z;
}
