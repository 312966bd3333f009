# One row a test: NAME is built from test_NAME.c, with these dependencies.
unit_tests = {
  'base': [base_dep],
  'client_values': [cli_dep, declare_dependency(compile_args: '-DWIRE_VECTORS="@0@"'.format(meson.project_source_root() / 'tests/clients/wire-vectors.json'))],
  'clock': [live_dep, declare_dependency(sources: files('engine_rig.c'))],
  'cluster_history': [base_dep, declare_dependency(sources: files('../sim/cluster/history.c'))],
  'cold_reads': [live_dep, declare_dependency(sources: files('engine_rig.c'))],
  'engine': [live_dep, declare_dependency(sources: files('engine_rig.c'))],
  'engine_faults': [live_dep, declare_dependency(
    sources: files('engine_rig.c'),
    link_args: '-Wl,--wrap=realloc,--wrap=calloc,--wrap=snapshot_get',
  )],
  'footprint': [live_dep],
  'heap': [core_dep, declare_dependency(sources: files('../lang/runner/sandbox.c'))],
  'history': [store_dep],
  'parser': [core_dep],
  'pauses': [live_dep, declare_dependency(sources: files('engine_rig.c'))],
  'rounds': [store_dep],
  'residents': [core_dep],
  'scans': [live_dep, declare_dependency(sources: files('engine_rig.c', 'query_maker.c'))],
  'scanner': [protocol_dep],
  'status': [base_dep],
  'store': [store_dep],
  'table': [store_dep],
  'tree': [core_dep, declare_dependency(sources: files('../lang/runner/sandbox.c'))],
  'wide': [core_dep, declare_dependency(sources: files('../lang/runner/sandbox.c'))],
}

foreach name, dependencies : unit_tests
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: dependencies + [cmocka_dep])
  test(name, program, env: test_environment, timeout: 300)
endforeach
