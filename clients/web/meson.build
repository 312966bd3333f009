python = import('python').find_installation()
esbuild = find_program('esbuild')

browser_package = custom_target(
  input: files('../typescript/src/browser.ts'),
  output: 'slotdb.js',
  depfile: 'slotdb.js.d',
  command: [python, files('bundle.py'), esbuild, '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)

# npm fetches the page's libraries into page/node_modules, at the first build and when the lock file changes.
inspector_page = custom_target(
  input: files('page/package-lock.json', 'page/tsconfig.json'),
  output: [
    'inspector.js',
    'inspector.css',
    'inter-latin-wght-normal.woff2',
    'jetbrains-mono-latin-400-normal.woff2',
    'licences.txt',
  ],
  depfile: 'inspector.js.d',
  command: [python, files('bundle_page.py'), esbuild, find_program('npm'), '@OUTDIR@', '@DEPFILE@'],
)

built_in_files = custom_target(
  input: [browser_package, inspector_page, files('page/index.html', 'page/icon.svg')],
  output: 'files.c',
  command: [python, files('embed.py'), '@INPUT@'],
  capture: true,
)

# `slotdb gateway` and `slotdb web` are part of the `slotdb` program.
web_sources = files(
  'gateway.c',
  'gateway_command.c',
  'http/frames.c',
  'http/headers.c',
  'http/http.c',
  'http/metrics.c',
  'http/peers.c',
  'http/routes.c',
  'http/rpc_json.c',
  'http/static_files.c',
  'http/visitor.c',
  'http/websocket.c',
  'inspector_command.c',
  'net/inbox.c',
  'net/loop.c',
  'net/stream.c',
  'relay/calls.c',
  'relay/exchange.c',
  'relay/locator.c',
  'relay/relay.c',
  'relay/watches.c',
) + tls_context_source + [built_in_files]
web_dependencies = [
  dependency('libmicrohttpd', version: '>= 0.9.74'),
  dependency('libuv'),
  dependency('openssl', version: '>= 3.0'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
  threads_dep,
]
