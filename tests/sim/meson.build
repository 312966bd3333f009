# The simulation stands between the server and these, to refuse memory and to see commits and replies as they are made.
wrapped = ['malloc', 'calloc', 'realloc', 'free', 'mmap64', 'munmap', 'madvise', 'abort', 'quick_exit', 'vm_new', 'vm_free']
wrapped += ['session_respond', 'session_send_error', 'store_commit', 'store_builder_new', 'request_submit']
wrapped += ['readers_submit', 'request_start_again']

executable(
  'slotdb-sim',
  files(
    '../unit/engine_rig.c',
    'calls.c',
    'features/backups.c',
    'features/budgets.c',
    'features/classes.c',
    'features/clock.c',
    'features/collections.c',
    'features/compaction.c',
    'features/crashes.c',
    'features/damage.c',
    'features/failures.c',
    'features/feed.c',
    'features/full_disk.c',
    'features/garbage.c',
    'features/keys.c',
    'features/objects.c',
    'features/queues.c',
    'features/readers.c',
    'features/replication.c',
    'features/roles.c',
    'features/sessions.c',
    'features/set_aside.c',
    'features/tasks.c',
    'features/watches.c',
    'main.c',
    'memory.c',
    'model_disk.c',
    'node.c',
    'run.c',
    'timeline.c',
    'vm_images.c',
    'world.c',
  ),
  dependencies: live_dep,
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
)
