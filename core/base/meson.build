# Any folder may use these, the clients too, so they need no VM.
base_library = static_library(
  'base',
  files('array.c', 'byte_buffer.c', 'decimal.c', 'hash_table.c', 'status.c'),
  include_directories: top_include,
  dependencies: msgpack_dep,
  # It may be linked into libslotdb, which exports only its own header.
  pic: true,
  gnu_symbol_visibility: 'hidden',
)
base_dep = declare_dependency(link_with: base_library, include_directories: top_include, dependencies: msgpack_dep)

# Kept apart, so that a client needs no libsodium.
environment_library = static_library('environment', 'environment.c', 'reserve.c', dependencies: [base_dep, sodium_dep])
environment_dep = declare_dependency(link_with: environment_library, dependencies: [base_dep, sodium_dep])
