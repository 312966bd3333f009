core_sources += files(
  'list.c',
  'map.c',
  'number_sum.c',
  'number_text.c',
  'sequence_buffer.c',
  'sequence_items.c',
  'sequence_record.c',
  'tree/codec.c',
  'tree/key.c',
  'tree/node.c',
  'tree/prefetch.c',
  'tree/tree.c',
)
