slotdb-server(1)

# NAME

slotdb-server - serve a database of live objects

# SYNOPSIS

*slotdb-server* [*--data* _DIR_] [*--listen* _ADDRESS_] [_OPTION_ ...]

# DESCRIPTION

*slotdb-server* keeps a graph of Io objects, data and methods alike, in _DIR_,
and serves it over MessagePack-RPC. Each request is one transaction, and a reply
means that what it did is on disk.

Once it answers requests it prints one line to standard output, such as
*ready 127.0.0.1:7568*. Port 0 picks a free port. Logs go to standard error.

After a crash it recovers by itself at the next start. Only one server can have
a directory open.

While the database has no users, it asks for no login and listens only on
loopback or a Unix socket. *slotdb user add* makes the first user.

# OPTIONS

Defaults are in brackets. A _SIZE_ may end in K, M, G or T.

; options

# SIGNALS

*SIGTERM*, *SIGINT*
	Write everything to LMDB, then exit with 0.

*SIGHUP*
	Read the TLS certificate and key, the peer certificates, and the keys for
	tokens, again. With none of them, stop as for SIGTERM.

# FILES

_DIR_/data.mdb
	The objects, in LMDB. With the commit log beside it, it is the database, so
	copy a running one with *slotdb backup*.

_DIR_/node
	In a cluster, the node's id and its vote. A directory that has it is served
	only with *--cluster*.

_PREFIX_/lib/systemd/system/slotdb.service
	A unit that serves /var/lib/slotdb as a user of its own. It takes further
	options from *SLOTDB_OPTIONS* in /etc/default/slotdb.

# EXAMPLE

```
slotdb-server --data shop --listen unix:shop.sock --cache 4G
```

# SEE ALSO

*slotdb*(1), *libslotdb*(3)
