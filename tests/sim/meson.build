# The simulation stands between the server and these, to refuse memory and to see commits and replies as they are made.
wrapped = ['malloc', 'calloc', 'realloc', 'free', 'mmap64', 'munmap', 'madvise', 'abort', 'quick_exit', 'vm_new', 'vm_free']
wrapped += ['malloc_trim']
machine_wrapped = wrapped
wrapped += ['session_respond', 'session_send_error', 'store_commit', 'store_builder_new', 'request_submit']
wrapped += ['readers_submit', 'request_start_again', 'store_load', 'snapshot_get', 'vm_start_up']

executable(
  'slotdb-sim',
  files(
    '../unit/engine_rig.c',
    'calls.c',
    'features/backups.c',
    'features/budgets.c',
    'features/classes.c',
    'features/cleanups.c',
    'features/clock.c',
    'features/cold_reads.c',
    'features/collections.c',
    'features/compaction.c',
    'features/crashes.c',
    'features/damage.c',
    'features/drafts.c',
    'features/failures.c',
    'features/feed.c',
    'features/full_disk.c',
    'features/garbage.c',
    'features/history.c',
    'features/indexes.c',
    'features/keys.c',
    'features/objects.c',
    'features/queues.c',
    'features/retries.c',
    'features/readers.c',
    'features/relations.c',
    'features/schedules.c',
    'features/screens.c',
    'features/replication.c',
    'features/decimals.c',
    'features/deploys.c',
    'features/reverts.c',
    'features/roles.c',
    'features/sessions.c',
    'features/set_aside.c',
    'features/spawn_each.c',
    'features/tasks.c',
    'features/tenants.c',
    'features/watches.c',
    'main.c',
    'memory.c',
    'model_disk.c',
    'node.c',
    'past.c',
    'run.c',
    'spin.c',
    'timeline.c',
    'vm_images.c',
    'world.c',
  ),
  dependencies: live_dep,
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
)

if raft_dep.found()
  subdir('cluster')
endif
