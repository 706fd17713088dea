import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target/', 'dist/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' },
  },
  {
    files: ['plugin/panel/**', 'plugin/client.js', 'tests/**'],
    languageOptions: { globals: globals.browser },
  },
];
