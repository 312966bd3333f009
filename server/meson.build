subdir('engine')
subdir('live')

server_sources = files(
  'auth/login.c',
  'auth/token.c',
  'auth/token_keys.c',
  'auth/tokens.c',
  'auth/users.c',
  'files.c',
  'log.c',
  'memory.c',
  'net/connection.c',
  'net/input.c',
  'net/listener.c',
  'net/output.c',
  'net/run_queue.c',
  'net/tls.c',
  'offline.c',
  'old_copy.c',
  'options.c',
  'server.c',
  'streams.c',
  'upgrade.c',
) + tls_context_source

# Debian 12's own libraft, 0.15, can lose what it has committed.
raft_dep = dependency('raft', version: '>= 0.22', required: get_option('cluster'))
server_sources += files('cluster/requests.c')
if raft_dep.found()
  server_sources += files(
    'cluster/admin.c',
    'cluster/consensus.c',
    'cluster/copy.c',
    'cluster/peer_threads.c',
    'cluster/joining.c',
    'cluster/peer_connection.c',
    'cluster/node.c',
    'cluster/peers.c',
    'cluster/transport.c',
  )
else
  server_sources += files('cluster/absent.c')
endif

server_dependencies = [
  raft_dep,
  live_dep,
  jansson_dep,
  dependency('libjwt'),
  dependency('libuv'),
  dependency('openssl'),
]
server_library = static_library('server', server_sources, dependencies: server_dependencies)
server_dep = declare_dependency(link_with: server_library, dependencies: server_dependencies)

fork_safe_malloc = []
if get_option('b_sanitize') != 'none' and cc.get_id() == 'gcc'
  fork_safe_malloc = static_library(
    'fork_safe_malloc',
    '../tests/server/fork_safe_malloc.c',
    c_args: '-fno-omit-frame-pointer',
    override_options: ['b_sanitize=none'],
  )
endif
slotdb_server = executable(
  'slotdb-server',
  'main.c',
  dependencies: server_dep,
  link_whole: fork_safe_malloc,
  install: true,
)

configure_file(
  input: 'slotdb.service.in',
  output: 'slotdb.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
