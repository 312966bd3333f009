core_sources += files(
  'commit.c',
  'decode.c',
  'encode.c',
  'peek.c',
  'references.c',
  'resize.c',
  'slot_changes.c',
)
