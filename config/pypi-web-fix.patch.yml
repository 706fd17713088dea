# The PyPI build of dsh 0.2.1-rc.2 keeps one package where workspace-controller cannot import it, so its web UI never
# starts. This points the import at that copy. On any other build it does nothing. `rice up` applies it by itself.
- id: workspace-controller
  disabled: !!js >-
    ((name, copy) => {
      if (process.getBuiltinModule('fs').existsSync(copy)) globalThis.__pickerFix ??= process.getBuiltinModule('module').registerHooks({
        resolve: (wanted, context, next) => next(wanted === name && context.parentURL?.includes('/dsh-api-workspace-controller/')
          ? 'file://' + copy : wanted, context) });
      return false;
    })('@deepseek-ai/dsh-host-directory-picker',
      '/snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/@deepseek-ai/dsh-host-directory-picker-browse/node_modules/@deepseek-ai/dsh-host-directory-picker/lib/index.js')
