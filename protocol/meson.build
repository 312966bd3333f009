protocol_library = static_library(
  'protocol',
  files('codes.c', 'request_rows.c', 'requests.c', 'scanner.c', 'unpacker.c', 'wire.c'),
  include_directories: top_include,
  dependencies: msgpack_dep,
  # It is linked into libslotdb, which exports only its own header.
  pic: true,
  gnu_symbol_visibility: 'hidden',
)
protocol_dep = declare_dependency(link_with: protocol_library, dependencies: base_dep)

# Not in the library, since libslotdb accepts no connections.
tls_context_source = files('tls_context.c')
