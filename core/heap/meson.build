core_sources += files(
  'bulk.c',
  'collector.c',
  'object.c',
  'packing.c',
  'pages.c',
  'resolve.c',
  'shape.c',
  'tables.c',
  'text.c',
  'transaction.c',
  'value.c',
  'young.c',
)
