core_sources += files(
  'lexer.c',
  'literal.c',
  'message.c',
  'operators.c',
  'parser.c',
  'printer.c',
  'source_text.c',
  'walk.c',
)
