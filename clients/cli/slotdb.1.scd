slotdb(1)

# NAME

slotdb - the shell and the tools of a SlotDB database

# SYNOPSIS

*slotdb* [*--connect* _ADDRESS_ | *--data* _DIR_] [*--json*] [_COMMAND_ ...]

# DESCRIPTION

*slotdb* works with a running server, or with *--data* on a directory, for which
it starts a private server. With no command it is the shell.

Results go to standard output; progress and errors go to standard error. Control
characters in stored text are shown as escapes.

# OPTIONS

These go with every command, before or after its name. *--* ends the options.

; options

# COMMANDS

; commands

# PATHS

A _PATH_ is a list of steps from Lobby: *accounts/a:17/balance*. Where it has no
slash, dots and spaces divide the steps. A step is a slot, a map's key or a
list's index, and may be in double quotes. A path may begin with an object's id:
*@17/owner*. The role *call* writes the text of a signed reference after the *@*.

# ENVIRONMENT

*SLOTDB_ADDRESS*
	The default for *--connect*, in place of 127.0.0.1:7568.

*SLOTDB_USER*, *SLOTDB_PASSWORD*
	The login.

*SLOTDB_TOKEN*
	An end user's token, to log in with in place of those two.

*SLOTDB_HISTORY*
	The shell's history file, in place of ~/.slotdb_history. If it is empty,
	none is kept.

*SLOTDB_SERVER*
	The program that *--data* starts, in place of the *slotdb-server* beside
	*slotdb*.

*NO_COLOR*
	Turns colour off.

# SIGNALS

At SIGHUP, *slotdb gateway* loads its certificate and key again. At SIGTERM or
SIGINT it stops accepting connections, gives open requests two seconds to
finish, and exits with status 0.

# EXIT STATUS

0 on success, 1 on failure, and 2 for a wrong command line.

# SEE ALSO

*slotdb-server*(1), *libslotdb*(3)
