libslotdb = both_libraries(
  'slotdb',
  files('channel.c', 'encode.c', 'handle.c', 'pipeline.c', 'requests.c', 'transport.c', 'value.c'),
  link_whole: [protocol_library, base_library],
  include_directories: top_include,
  dependencies: [msgpack_dep, dependency('openssl', version: '>= 3.0')],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
# The project's own programs link it statically, and so run from any prefix.
libslotdb_dep = declare_dependency(link_with: libslotdb.get_static_lib(), include_directories: top_include, dependencies: msgpack_dep)

install_headers('slotdb.h')
import('pkgconfig').generate(
  libslotdb.get_shared_lib(),
  name: 'slotdb',
  description: 'The C client of SlotDB',
  requires: msgpack_dep,
  # A program finds the library wherever it was installed.
  libraries: get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}'],
)
