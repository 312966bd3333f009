core_sources += files(
  'choose.c',
  'images.c',
  'items.c',
  'run.c',
  'spawn_each.c',
)
