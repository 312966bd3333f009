/* Starts and stops the slotdb-server child that serves --data. */
#include "clients/cli/private_server.h"

#include "clients/cli/whole.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A socket's path has room for 107 bytes. */
enum { LONGEST_TEMPORARY_PATH = 80, EXIT_NOT_RUN = 127 };

struct PrivateServer {
    pid_t pid;
    int log;
    FILE *output;
    char *directory, *address;
    const char *new_data; /* the data directory, if this server created it */
    bool discards_data;
};

char *cli_server_program(void) {
    const char *chosen = getenv("SLOTDB_SERVER");
    if (chosen && *chosen) return format_new("%s", chosen);
    AUTO_TEXT char *own = realpath("/proc/self/exe", NULL);
    /* The second is its place in a build tree. */
    static const char *const places[] = {"slotdb-server", "../../server/slotdb-server"};
    for (size_t i = 0; own && i < LENGTH_OF(places); i++) {
        char *path = format_new("%.*s/%s", (int)(strrchr(own, '/') - own), own, places[i]);
        if (access(path, X_OK) == 0) return path;
        free(path);
    }
    return format_new("slotdb-server");
}

static void become_server(const char *const *arguments, int output, int log, pid_t parent) {
    /* The server gets its own session, so that Ctrl-C reaches only the shell, which cancels the script. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(EXIT_NOT_RUN);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execvp(arguments[0], (char *const *)arguments);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], strerror(errno));
    _exit(EXIT_NOT_RUN);
}

static void show_log(int log) {
    char text[16384];
    off_t end = lseek(log, 0, SEEK_END);
    ssize_t size = pread(log, text, sizeof text, end > (off_t)sizeof text ? end - (off_t)sizeof text : 0);
    if (size > 0) print_text(stderr, text, (size_t)size, TEXT_LINES);
}

void private_server_discard_data(PrivateServer *server) {
    server->discards_data = server->new_data;
}

/* Takes the directory's lock first, so as not to delete a database that another server has opened
 * meanwhile. */
static void remove_data(const char *path) {
    DIR *directory = opendir(path);
    if (!directory) return;
    if (flock(dirfd(directory), LOCK_EX | LOCK_NB) == 0) {
        for (const struct dirent *entry; (entry = readdir(directory));)
            if (is_database_file(entry->d_name)) unlinkat(dirfd(directory), entry->d_name, 0);
        rmdir(path);
    }
    closedir(directory);
}

bool private_server_stop(PrivateServer *server) {
    int status = 0;
    if (server->pid > 0) {
        kill(server->pid, SIGTERM);
        while (waitpid(server->pid, &status, 0) < 0 && errno == EINTR) continue;
    }
    if (!status && server->discards_data) remove_data(server->new_data);
    if (status) show_log(server->log);
    if (WIFSIGNALED(status)) cli_fail("slotdb-server ended: %s", strsignal(WTERMSIG(status)));
    if (server->output) fclose(server->output);
    if (server->log >= 0) close(server->log);
    unlink(server->address + strlen("unix:"));
    rmdir(server->directory);
    free(server->address);
    free(server->directory);
    free(server);
    return status == 0;
}

static bool launch(PrivateServer *server, const char *data, const char *budget_ms, bool has_test_clock) {
    AUTO_TEXT char *program = cli_server_program();
    /* --trust-owner: a user who can start the server can read its files anyway, so no login is asked for. */
    const char *arguments[11] = {
        program, "--data", data, "--listen", server->address, "--trust-owner", "--history-as-before"};
    const char **next = arguments;
    while (*next) next++;
    if (has_test_clock) *next++ = "--test-clock";
    if (budget_ms) *next++ = "--budget-ms";
    *next = budget_ms;
    int ends[2];
    if (server->log < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return cli_fail("cannot start a server: %s", strerror(errno));
    pid_t parent = getpid();
    server->pid = fork();
    if (server->pid == 0) become_server(arguments, ends[1], server->log, parent);
    if (server->pid < 0) cli_fail("cannot start a server: %s", strerror(errno));
    close(ends[1]);
    server->output = allocated(fdopen(ends[0], "r"));
    char line[256];
    return fgets(line, sizeof line, server->output) && strncmp(line, "ready ", strlen("ready ")) == 0;
}

static bool is_locked(const char *data) {
    int directory = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return false;
    bool is_taken = flock(directory, LOCK_SH | LOCK_NB) != 0;
    close(directory);
    return is_taken;
}

PrivateServer *private_server_start(const char *data, const char *budget_ms, bool has_test_clock) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary || strlen(temporary) > LONGEST_TEMPORARY_PATH || strchr(temporary, ','))
        temporary = "/tmp";
    char *directory = format_new("%s/slotdb-XXXXXX", temporary);
    if (!mkdtemp(directory)) {
        cli_fail("cannot make a directory in %s: %s", temporary, strerror(errno));
        free(directory);
        return NULL;
    }
    PrivateServer *server = allocated(malloc(sizeof *server));
    *server = (PrivateServer){.log = memfd_create("slotdb-server log", MFD_CLOEXEC),
                              .directory = directory,
                              .new_data = access(data, F_OK) != 0 && errno == ENOENT ? data : NULL,
                              .address = format_new("unix:%s/socket", directory)};
    if (launch(server, data, budget_ms, has_test_clock)) return server;
    /* The server has closed its output, so it is exiting. Wait, so that its log holds the reason. */
    if (server->pid > 0) waitid(P_PID, (id_t)server->pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    private_server_stop(server);
    cli_fail("cannot open the database in %s%s", data,
             is_locked(data) ? "; if a server runs on it, use --connect" : "");
    return NULL;
}

const char *private_server_address(const PrivateServer *server) {
    return server->address;
}
