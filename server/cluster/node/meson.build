# It links without libuv and OpenSSL, so that the simulation can run it.
cluster_node_dependencies = [engine_dep, raft_dep]
cluster_node_library = static_library(
  'cluster_node',
  files(
    'consensus.c',
    'doubt.c',
    'election.c',
    'format_1.c',
    'format_1_log.c',
    'incarnation.c',
  'joining.c',
    'lineage.c',
    'members.c',
    'mending.c',
    'message.c',
    'node.c',
    'peers.c',
    'replication.c',
    'replies.c',
  ),
  dependencies: cluster_node_dependencies,
)
cluster_node_dep = declare_dependency(link_with: cluster_node_library, dependencies: cluster_node_dependencies)
