core_sources += files(
  'coroutine.c',
  'describe.c',
  'frames.c',
  'numbered_tables.c',
  'owners.c',
  'promise.c',
  'queue.c',
  'scheduler.c',
  'spawn.c',
)
