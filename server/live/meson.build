live_library = static_library('live', files(
  'changes.c',
  'feed.c',
  'topics.c',
  'watch.c',
), dependencies: engine_dep)
live_dep = declare_dependency(link_with: live_library, dependencies: engine_dep)
