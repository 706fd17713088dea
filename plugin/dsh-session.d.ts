declare module '@deepseek-ai/dsh-session' {
  export function appendPluginRecord(session: Dsh, type: string, data: unknown): number;
}
