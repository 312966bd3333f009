#include "clients/web/relay/locator.h"

#include "clients/c/handle.h"

#include <pthread.h>
#include <xxhash.h>

enum { PINGS_PER_SILENCE = 5, SEARCH_PAUSE_MS = 50, CLUSTER_SILENCE_MS = 2500, SILENCE_MS = 20000 };

struct Locator {
    const GatewayConfig *config;
    LocatorListener *listener;
    void *context;
    uv_async_t wakeup;
    Target *target; /* the loop's */

    /* The thread's. */
    pthread_t thread;
    Slotdb *list; /* never connects; it has split the addresses */
    size_t next_address;
    uint64_t last_number;
    char *complaint_made; /* the last failure that was logged, or NULL while a server answers */

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_changed;
    Slotdb *probe;
    bool is_stopping;
    bool has_news, evacuates; /* for the loop, with `found` */
    Target *found;
    uint64_t refused_number; /* from the loop, with `leader` */
    char *leader;
};

static void target_free(Target *target) {
    if (!target) return;
    SSL_CTX_free(target->tls);
    free(target->tls_host);
    free(target);
}

/* ---- The thread ---- */

/* How long a server may take to answer. With one address there is no other to turn to. */
static unsigned silence_ms(const Locator *locator) {
    return locator->list->address_count > 1 ? CLUSTER_SILENCE_MS : SILENCE_MS;
}

static Target *target_new(Locator *locator, const ClientTransport *transport) {
    Target *target = allocated(calloc(1, sizeof *target));
    target->number = ++locator->last_number;
    target->address_size = sizeof target->address;
    getpeername(transport->socket, (struct sockaddr *)&target->address, &target->address_size);
    target->key = XXH3_64bits(&target->address, target->address_size) | 1;
    if (transport->tls && SSL_CTX_up_ref(transport->tls_context)) {
        target->tls = transport->tls_context;
        target->tls_host = format_new("%s", transport->tls_host);
    }
    return target;
}

static void publish(Locator *locator, Target *target, bool evacuates) {
    pthread_mutex_lock(&locator->lock);
    target_free(locator->found);
    locator->found = target;
    locator->has_news = true;
    locator->evacuates |= evacuates;
    pthread_mutex_unlock(&locator->lock);
    uv_async_send(&locator->wakeup);
}

/* Connects the probe. Gives NULL, or why that server will not do, for the caller to free. */
static char *try_address(Locator *locator, const char *address) {
    Slotdb *db = allocated(slotdb_new(address));
    slotdb_set_timeout(db, silence_ms(locator));
    pthread_mutex_lock(&locator->lock);
    slotdb_free(locator->probe);
    locator->probe = db;
    if (locator->is_stopping) slotdb_interrupt(db);
    pthread_mutex_unlock(&locator->lock);

    SlotdbStatus status = slotdb_set_tls_ca(db, locator->config->servers_ca);
    if (!status) status = slotdb_ping(db);
    if (status) return format_new("%s", slotdb_message(db));
    if (locator->config->inspector) return NULL;
    status = slotdb_help(db, "ping", NULL);
    if (status == SLOTDB_DENIED) return NULL;
    if (status && status != SLOTDB_NOT_LEADER) return format_new("%s", slotdb_message(db));
    return format_new(
        "the server at %s has no users, so every client would be an admin; add one with `slotdb "
        "user add`. If it has users, it trusts this connection (--trust-owner); connect by TCP",
        address);
}

static char *try_each_address(Locator *locator) {
    char *failure = NULL;
    for (size_t left = locator->list->address_count; left > 0; left--) {
        free(failure);
        failure = try_address(
            locator, locator->list->addresses[locator->next_address++ % locator->list->address_count]);
        if (!failure) break;
    }
    return failure;
}

/* Ends early at a complaint about the last target, if `heeds_complaints`. False once the locator closes. */
static bool rest(Locator *locator, int64_t milliseconds, bool heeds_complaints) {
    int64_t until_ms = monotonic_ms() + milliseconds;
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_mutex_lock(&locator->lock);
    bool goes_on;
    do
        goes_on =
            !locator->is_stopping && !(heeds_complaints && locator->refused_number == locator->last_number);
    while (goes_on &&
           pthread_cond_clockwait(&locator->has_changed, &locator->lock, CLOCK_MONOTONIC, &until) == 0);
    pthread_mutex_unlock(&locator->lock);
    return goes_on;
}

/* Returns once the target is refused, gone or silent. */
static void keep_watch(Locator *locator) {
    while (rest(locator, silence_ms(locator) / PINGS_PER_SILENCE, true)) {
        SlotdbStatus status = slotdb_ping(locator->probe);
        /* A full server closes connections that have no login, so a second one is tried. */
        if (status == SLOTDB_CONNECTION) status = slotdb_ping(locator->probe);
        if (!status) continue;
        publish(locator, NULL, status == SLOTDB_TIMEOUT);
        return;
    }
}

/* A redirection from a TLS address stays on TLS, or logins would be sent in the clear. */
static bool try_leader(Locator *locator) {
    pthread_mutex_lock(&locator->lock);
    AUTO_TEXT char *leader = locator->leader;
    locator->leader = NULL;
    pthread_mutex_unlock(&locator->lock);
    if (!leader) return false;
    bool adds_tls = strstr(locator->config->servers, "tls:") && strncmp(leader, "tls:", 4) != 0;
    AUTO_TEXT char *address = format_new("%s%s", adds_tls ? "tls:" : "", leader);
    AUTO_TEXT char *failure = try_address(locator, address);
    return !failure;
}

/* Logs each change between having a server and having none. Takes `failure`. */
static void log_outcome(Locator *locator, char *failure) {
    if (failure && (!locator->complaint_made || strcmp(failure, locator->complaint_made) != 0))
        cli_note("No server: %s", failure);
    if (!failure && locator->complaint_made) cli_note("Connected to %s.", locator->probe->connected);
    free(locator->complaint_made);
    locator->complaint_made = failure;
}

static void *search(void *context) {
    Locator *locator = context;
    for (bool is_found = true;;) {
        if (is_found) keep_watch(locator);
        if (!rest(locator, 0, false)) return NULL;
        bool is_leader = try_leader(locator);
        if (!is_leader && !rest(locator, SEARCH_PAUSE_MS, false)) return NULL;
        char *failure = is_leader ? NULL : try_each_address(locator);
        is_found = !failure;
        if (is_found) publish(locator, target_new(locator, &locator->probe->channel.transport), is_leader);
        log_outcome(locator, failure);
    }
}

/* ---- The loop ---- */

static void take_news(uv_async_t *wakeup) {
    Locator *locator = wakeup->data;
    pthread_mutex_lock(&locator->lock);
    bool has_news = locator->has_news, evacuates = locator->evacuates;
    if (has_news) {
        target_free(locator->target);
        locator->target = locator->found;
    }
    locator->found = NULL;
    locator->has_news = locator->evacuates = false;
    pthread_mutex_unlock(&locator->lock);
    if (has_news) locator->listener(locator->context, evacuates);
}

const Target *locator_target(const Locator *locator) {
    return locator->target;
}

void locator_complain(Locator *locator, uint64_t number, Bytes leader) {
    if (!locator->target || locator->target->number != number) return;
    target_free(locator->target);
    locator->target = NULL;
    pthread_mutex_lock(&locator->lock);
    locator->refused_number = number;
    free(locator->leader);
    locator->leader = leader.size ? format_new("%.*s", (int)leader.size, leader.data) : NULL;
    pthread_cond_signal(&locator->has_changed);
    pthread_mutex_unlock(&locator->lock);
}

static void free_locator(uv_handle_t *wakeup) {
    Locator *locator = wakeup->data;
    target_free(locator->target);
    target_free(locator->found);
    slotdb_free(locator->probe);
    slotdb_free(locator->list);
    free(locator->leader);
    free(locator->complaint_made);
    pthread_cond_destroy(&locator->has_changed);
    pthread_mutex_destroy(&locator->lock);
    free(locator);
}

Locator *locator_open(Loop *loop, const GatewayConfig *config, LocatorListener *listener, void *context) {
    Locator *locator = allocated(malloc(sizeof *locator));
    *locator = (Locator){.config = config,
                         .listener = listener,
                         .context = context,
                         .list = allocated(slotdb_new(config->servers)),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .has_changed = PTHREAD_COND_INITIALIZER};
    uv_async_init(&loop->uv, &locator->wakeup, take_news);
    locator->wakeup.data = locator;
    AUTO_TEXT char *failure = try_each_address(locator);
    if (!failure) {
        locator->target = target_new(locator, &locator->probe->channel.transport);
        if (pthread_create(&locator->thread, NULL, search, locator) == 0) return locator;
    }
    cli_fail("%s", failure ? failure : "cannot start a thread");
    uv_close((uv_handle_t *)&locator->wakeup, free_locator);
    return NULL;
}

void locator_close(Locator *locator) {
    pthread_mutex_lock(&locator->lock);
    locator->is_stopping = true;
    slotdb_interrupt(locator->probe);
    pthread_cond_signal(&locator->has_changed);
    pthread_mutex_unlock(&locator->lock);
    pthread_join(locator->thread, NULL);
    uv_close((uv_handle_t *)&locator->wakeup, free_locator);
}
