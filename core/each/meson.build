core_sources += files(
  'choose.c',
  'images.c',
  'items.c',
  'run.c',
  'scope.c',
  'spawn_each.c',
)
