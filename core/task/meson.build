core_sources += files(
  'cancel.c',
  'combination.c',
  'coroutine.c',
  'describe.c',
  'ensure.c',
  'frames.c',
  'numbered_tables.c',
  'owners.c',
  'promise.c',
  'queue.c',
  'scheduler.c',
  'spawn.c',
)
