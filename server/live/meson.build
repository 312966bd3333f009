live_library = static_library('live', files(
  'audit.c',
  'batch.c',
  'changes.c',
  'dependents.c',
  'feed.c',
  'follow.c',
  'footprint.c',
  'intervals.c',
  'lens.c',
  'reading.c',
  'topics.c',
  'watch.c',
  'watch_readers.c',
  'watch_runs.c',
  'watch_subscribers.c',
), dependencies: engine_dep)
live_dep = declare_dependency(link_with: live_library, dependencies: engine_dep)
