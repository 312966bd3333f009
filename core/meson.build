subdir('base')

core_sources = files('core.c')
core_dependencies = [base_dep, environment_dep, jansson_dep, math_dep, dependency('libutf8proc')]
# Of this library's builds, 000 takes values, the rounding and the flags as plain arguments.
core_dependencies += cc.find_library('bidgcc000', has_headers: 'bid_conf.h')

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

core_library = static_library('core', core_sources, include_directories: top_include, dependencies: core_dependencies)
core_dep = declare_dependency(link_with: core_library, include_directories: top_include, dependencies: core_dependencies)
