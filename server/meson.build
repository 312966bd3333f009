server_sources = files(
  'auth/login.c',
  'auth/users.c',
  'engine/control.c',
  'engine/engine.c',
  'engine/garbage/condemned.c',
  'engine/garbage/garbage.c',
  'engine/garbage/gc.c',
  'engine/garbage/grace.c',
  'engine/help.c',
  'engine/host.c',
  'engine/jobs/blocked.c',
  'engine/jobs/migration.c',
  'engine/jobs/slowlog.c',
  'engine/jobs/sweep.c',
  'engine/jobs/task_requests.c',
  'engine/jobs/tasks.c',
  'engine/keys.c',
  'engine/lookahead.c',
  'engine/ops/access.c',
  'engine/ops/inspect.c',
  'engine/ops/object_ops.c',
  'engine/ops/op.c',
  'engine/ops/query.c',
  'engine/ops/reply_match.c',
  'engine/ops/txn.c',
  'engine/ops/values.c',
  'engine/outbox.c',
  'engine/params.c',
  'engine/reply.c',
  'engine/request.c',
  'engine/services.c',
  'engine/session.c',
  'engine/settled.c',
  'engine/storage.c',
  'engine/tools/backup.c',
  'engine/tools/census.c',
  'engine/tools/check.c',
  'engine/tools/dump.c',
  'engine/tools/entries.c',
  'engine/tools/full_scan.c',
  'engine/tools/load.c',
  'engine/tools/load_tree.c',
  'engine/tools/lost.c',
  'engine/tools/rebuild.c',
  'engine/tools/why.c',
  'engine/turn.c',
  'live/changes.c',
  'live/feed.c',
  'live/topics.c',
  'live/watch.c',
  'log.c',
  'net/connection.c',
  'net/input.c',
  'net/listener.c',
  'net/output.c',
  'net/run_queue.c',
  'net/tls.c',
  'offline.c',
  'options.c',
  'server.c',
  'streams.c',
)

# Debian 12's own libraft, 0.15, can lose what it has committed.
raft_dep = dependency('raft', version: '>= 0.22', required: get_option('cluster'))
server_sources += files('cluster/requests.c')
if raft_dep.found()
  server_sources += files(
    'cluster/admin.c',
    'cluster/consensus.c',
    'cluster/copy.c',
    'cluster/crew.c',
    'cluster/joining.c',
    'cluster/line.c',
    'cluster/node.c',
    'cluster/peers.c',
    'cluster/transport.c',
  )
else
  server_sources += files('cluster/absent.c')
endif

server_dependencies = [
  raft_dep,
  store_dep,
  protocol_dep,
  dependency('libuv'),
  dependency('openssl'),
  dependency('libutf8proc'),
]
server_library = static_library('server', server_sources, dependencies: server_dependencies)
server_dep = declare_dependency(link_with: server_library, dependencies: server_dependencies)
slotdb_server = executable('slotdb-server', 'main.c', dependencies: server_dep, install: true)

configure_file(
  input: 'slotdb.service.in',
  output: 'slotdb.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
