core_sources += files(
  'compare.c',
  'hooks.c',
  'kinds.c',
  'library.c',
  'names.c',
  'outcome.c',
  'page.c',
  'plan.c',
  'prepare.c',
  'program.c',
  'run.c',
  'source.c',
)
