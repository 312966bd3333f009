fuzz_targets = static_library(
  'targets',
  files(
    '../lang/runner/sandbox.c',
    'backup.c',
    'fuzz.c',
    'gateway.c',
    'language.c',
    'log.c',
    'records.c',
    'requests.c',
    'scanner.c',
    'trial.c',
  ),
  dependencies: [server_dep, cli_dep],
)
executable('fuzz', 'replay.c', link_with: fuzz_targets, dependencies: [server_dep, cli_dep])

if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable(
    'libfuzzer',
    'libfuzzer.c',
    link_with: fuzz_targets,
    dependencies: [server_dep, cli_dep],
    link_args: '-fsanitize=fuzzer',
  )
endif
