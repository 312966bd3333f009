store_sources = files(
  'builder.c',
  'commit.c',
  'compact.c',
  'disk/disk.c',
  'disk/disk_lmdb.c',
  'disk/disk_lmdb_usage.c',
  'disk/disk_workers.c',
  'id_set.c',
  'log/log.c',
  'log/log_read.c',
  'log/log_reserve.c',
  'log/log_segments.c',
  'log/segment.c',
  'memtable.c',
  'open.c',
  'snapshot.c',
  'space.c',
  'store.c',
  'sweep.c',
  'table.c',
  'view.c',
)

store_dependencies = [base_dep, environment_dep, dependency('lmdb'), dependency('libxxhash'), threads_dep]
store_library = static_library('store', store_sources, dependencies: store_dependencies)
store_dep = declare_dependency(link_with: store_library, dependencies: store_dependencies)
