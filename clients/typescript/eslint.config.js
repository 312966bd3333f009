// Covers all of clients/: `npm run lint` runs it from there.
import js from "@eslint/js";
import typescript from "typescript-eslint";

const globals = (...names) => Object.fromEntries(names.map((name) => [name, "readonly"]));

export default typescript.config(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  {
    rules: {
      "eqeqeq": ["error", "always", { null: "ignore" }],
      "max-len": ["error", 120],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["**/*.ts", "**/*.tsx"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
  {
    // What a browser loads too.
    files: ["typescript/src/**/*.ts"],
    ignores: ["typescript/src/node/*"],
    rules: {
      "no-restricted-globals": ["error", "Buffer", "process", "setImmediate"],
      "no-restricted-imports": ["error", { patterns: ["node:*"] }],
    },
  },
  {
    files: ["**/test/*.js"],
    languageOptions: { globals: globals("AbortController", "AbortSignal", "Buffer", "URL", "process", "setTimeout") },
  },
  {
    files: ["examples/board/public/*.js", "typescript/test/browser/*.js"],
    languageOptions: {
      globals: globals("AbortController", "Node", "TextEncoder", "URLSearchParams", "WebSocket", "addEventListener",
        "btoa", "confirm", "crypto", "document", "fetch", "location", "performance", "queueMicrotask",
        "sessionStorage", "setTimeout"),
    },
  },
);
