cli_sources = files(
  'arguments.c',
  'bench/bench.c',
  'bench/load.c',
  'class_info.c',
  'commands/backup.c',
  'commands/cluster.c',
  'commands/commands.c',
  'commands/dry_run.c',
  'commands/eval.c',
  'commands/history.c',
  'commands/inspect.c',
  'commands/lint.c',
  'commands/revert.c',
  'commands/stats.c',
  'commands/tasks.c',
  'commands/upkeep.c',
  'commands/user.c',
  'commands/watch.c',
  'connection.c',
  'export/details.c',
  'export/export.c',
  'export/losses.c',
  'import/batch.c',
  'import/cells.c',
  'import/columns.c',
  'import/csv_file.c',
  'import/delimited.c',
  'import/import.c',
  'import/json_file.c',
  'import/layout.c',
  'import/settle.c',
  'import/source.c',
  'import/spellings.c',
  'json_value.c',
  'memory.c',
  'moment.c',
  'paged.c',
  'print/changes.c',
  'print/progress.c',
  'print/report.c',
  'print/show.c',
  'print/table.c',
  'print/text.c',
  'print/values.c',
  'private_server.c',
  'rich_value.c',
  'shell/editor.c',
  'shell/piped.c',
  'shell/scan.c',
  'shell/shell.c',
  'target.c',
  'when.c',
  'whole.c',
)

cli_dependencies = [
  libslotdb_dep,
  web_dependencies,
  jansson_dep,
  sodium_dep,
  math_dep,
  dependency('libedit'),
  dependency('libutf8proc'),
  cc.find_library('csv', has_headers: 'csv.h'),
]

cli_library = static_library('cli', cli_sources, web_sources, dependencies: cli_dependencies)
cli_dep = declare_dependency(link_with: cli_library, dependencies: cli_dependencies)
executable('slotdb', 'main.c', dependencies: cli_dep, install: true)

manual_tool = executable('manual', 'manual.c', dependencies: cli_dep)
slotdb_manual = custom_target(input: 'slotdb.1.scd', output: 'slotdb.1.full.scd', command: manual_tool, feed: true, capture: true)

server_help = custom_target(output: 'slotdb-server.help', command: [slotdb_server, '--help'], capture: true)
server_manual = custom_target(
  input: meson.project_source_root() / 'server/slotdb-server.1.scd',
  output: 'slotdb-server.1.full.scd',
  command: [manual_tool, server_help],
  feed: true,
  capture: true,
)
