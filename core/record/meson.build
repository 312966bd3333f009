core_sources += files(
  'commit.c',
  'decode.c',
  'encode.c',
  'references.c',
  'resize.c',
)
