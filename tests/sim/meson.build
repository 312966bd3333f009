executable(
  'slotdb-sim',
  files('main.c', 'model.c', 'model_disk.c', 'world.c'),
  dependencies: store_dep,
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap64',
)
