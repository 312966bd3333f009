core_sources += files(
  'commit.c',
  'decode.c',
  'encode.c',
  'peek.c',
  'peek_part.c',
  'references.c',
  'resize.c',
  'slot_changes.c',
)
