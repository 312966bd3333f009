subdir('base')

core_sources = files('core.c')
glib_sources = []
core_dependencies = [base_dep, environment_dep, jansson_dep, math_dep, dependency('libutf8proc')]
# Of this library's builds, 000 takes values, the rounding and the flags as plain arguments.
core_dependencies += cc.find_library('bidgcc000', has_headers: 'bid_conf.h')
# For time zones and full case mapping. Only the library that uses it is compiled with its flags.
glib_dep = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')

subdir('heap')
subdir('record')
subdir('syntax')
subdir('eval')
subdir('types')
subdir('lib')
subdir('class')
subdir('query')
subdir('task')
subdir('each')
subdir('deploy')
subdir('lint')

glib_users = static_library('core_glib', glib_sources, include_directories: top_include,
                            dependencies: [core_dependencies, glib_dep])
core_library = static_library('core', core_sources, include_directories: top_include, dependencies: core_dependencies,
                              link_whole: glib_users)
core_dep = declare_dependency(link_with: core_library, include_directories: top_include,
                              dependencies: [core_dependencies, glib_dep.partial_dependency(link_args: true, links: true)])
