python = import('python').find_installation()

browser_package = custom_target(
  input: files('../typescript/src/browser.ts'),
  output: 'slotdb.js',
  depfile: 'slotdb.js.d',
  command: [python, files('bundle.py'), find_program('esbuild'), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)

inspector_pages = files(
  'static/api.js',
  'static/app.js',
  'static/chart.js',
  'static/classes.js',
  'static/console.js',
  'static/dom.js',
  'static/graph.js',
  'static/icon.svg',
  'static/index.html',
  'static/monitor.js',
  'static/object.js',
  'static/style.css',
  'static/tasks.js',
  'static/values.js',
)

built_in_files = custom_target(
  input: [browser_package, inspector_pages],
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
