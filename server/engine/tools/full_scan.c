#include "server/engine/tools/full_scan.h"

#include "core/heap/undo.h"
#include "core/record/record.h"
#include "server/engine/garbage/condemned.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CACHE_BYTES = 16 << 20, OUT_BUFFER_BYTES = 1 << 18, OUT_DESCRIPTOR = 3 };

/* ---- The process ---- */

static _Noreturn void run_child(SurveyMain *run, void *context, SurveyStatus *status, int out, pid_t parent) {
    static const int signals[] = {SIGTERM, SIGINT, SIGPIPE, SIGSEGV, SIGBUS, SIGABRT};
    static char buffer[OUT_BUFFER_BYTES];
    for (size_t i = 0; i < COUNT_OF(signals); i++) (void)signal(signals[i], SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* An inherited socket would stay open for its peer, and the directory would stay locked. */
    if (getppid() != parent || dup2(out, OUT_DESCRIPTOR) < 0) _exit(EXIT_FAILURE);
    closefrom(OUT_DESCRIPTOR + 1);
    FILE *stream = fdopen(OUT_DESCRIPTOR, "w");
    if (!stream || setvbuf(stream, buffer, _IOFBF, sizeof buffer)) _exit(EXIT_FAILURE);
    Error error;
    Status outcome = run(context, status, stream, &error);
    if ((fflush(stream) || ferror(stream)) && !outcome)
        outcome = error_set(&error, ERR_STORAGE, "cannot write the result: %s", strerror(errno));
    if (outcome) status->outcome = error;
    _exit(EXIT_SUCCESS);
}

Status survey_spawn(SurveyProcess *process, SurveyMain *run, void *context, int out, Error *error) {
    SurveyStatus *status =
        mmap(NULL, sizeof *status, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (status == MAP_FAILED) return store_out_of_memory(error);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) run_child(run, context, status, out, parent);
    if (pid < 0) {
        error_set(error, ERR_LIMIT, "cannot start a process: %s", strerror(errno));
        munmap(status, sizeof *status);
        return ERR_LIMIT;
    }
    *process = (SurveyProcess){pid, status};
    return STATUS_OK;
}

Status survey_reap(SurveyProcess *process, bool stop, Error *error) {
    if (stop) kill(process->pid, SIGKILL);
    int ending = -1;
    (void)TEMP_FAILURE_RETRY(waitpid(process->pid, &ending, 0));
    int cause = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
    *error = process->status->outcome;
    if (cause == SIGSEGV || cause == SIGBUS || cause == SIGABRT || cause == SIGFPE)
        error_set(error, ERR_STORAGE,
                  "data.mdb has a damaged page, met after object %" PRIu64 " (%s); restore a backup",
                  atomic_load(&process->status->at), strsignal(cause));
    else if (ending != 0)
        error_set(error, ERR_LIMIT, "the process that read the database ended early: %s",
                  cause ? strsignal(cause) : "it failed");
    munmap(process->status, sizeof *process->status);
    *process = (SurveyProcess){0};
    return error->status;
}

/* ---- The VM ---- */

static Status get(Survey *survey, Oid oid, StoredEntity *entity, Error *error) {
    if (survey_lost_with(survey, oid))
        return error_set(error, ERR_NOT_FOUND, "object %" PRIu64 " is in a damaged page", oid);
    if (!id_set_has(&survey->condemned, oid)) return store_pin_get(survey->pin, oid, entity, error);
    return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64 "; it was freed", oid);
}

/* A damaged built-in reads as unchanged, so that the others can be loaded. */
static Status host_load(void *context, Oid oid, Bytes *record, Error *error) {
    Survey *survey = context;
    Status status = get(survey, oid, &survey->loading, error);
    if (status) survey->loading = (StoredEntity){0};
    *record = survey->loading.record;
    return oid < FIRST_USER_OID && record->size == 0 ? ERR_NOT_FOUND : status;
}

static Status host_load_change(void *context, Oid oid, size_t index, Bytes *change, Error *error) {
    Survey *survey = context;
    if (!stored_entity_next_change(&survey->loading, change)) *change = (Bytes){0};
    return STATUS_OK;
}

static int64_t stopped_clock(void *context) {
    return 1;
}

Vm *survey_vm_new(Host host) {
    host.wall_ns = host.monotonic_ns = stopped_clock;
    VmOptions options = VM_DEFAULT_OPTIONS;
    options.cache_bytes = CACHE_BYTES;
    options.memory_bytes = (size_t)2 * COMMIT_SIZE_MAX;
    return vm_new(&host, &options);
}

static int write_out(void *out, const char *data, size_t size) {
    return fwrite_unlocked(data, 1, size, out) == size ? 0 : -1;
}

Status survey_open(Survey *survey, StorePin *pin, SurveyStatus *status, FILE *out, bool passes_damage,
                   Error *error) {
    *survey = (Survey){.pin = pin, .out = out, .packer = {out, write_out}, .status = status};
    CondemnedReader reader = {.ids = &survey->condemned};
    if (store_pin_load(pin, &survey->info, error) ||
        store_pin_system_scan(pin, bytes_of(CONDEMNED_PREFIX), bytes_of(""), condemned_read, &reader, error))
        return error->status;
    if (reader.error.status) return store_out_of_memory(error);
    status->next_oid = survey->info.next_oid;
    if (passes_damage && survey_find_lost(survey, error)) return error->status;
    survey->vm = survey_vm_new((Host){.context = survey, .load = host_load, .load_change = host_load_change});
    if (record_load_builtins(survey->vm, error)) return error->status;
    if (survey->info.next_oid > survey->vm->next_oid) survey->vm->next_oid = survey->info.next_oid;
    vm_begin(survey->vm, true);
    return STATUS_OK;
}

void survey_rest(Survey *survey) {
    if (!collector_is_due(survey->vm) && !vm_faulted(survey->vm)) return;
    vm_rollback(survey->vm);
    vm_begin(survey->vm, true);
}

Status survey_next(Survey *survey, Oid *oid, Error *error) {
    survey_rest(survey);
    do {
        const LostIds *lost = survey_lost_with(survey, *oid + 1);
        if (lost) *oid = lost->last;
        if (lost && lost->last >= survey->info.next_oid)
            *oid = 0;
        else if (store_pin_next(survey->pin, oid, error))
            return error->status;
    } while (id_set_has(&survey->condemned, *oid));
    if (*oid) atomic_store_explicit(&survey->status->at, *oid, memory_order_relaxed);
    return STATUS_OK;
}

Status survey_confirm_count(const Survey *survey, uint64_t objects, Error *error) {
    if (objects + survey->condemned.count >= survey->info.entities) return STATUS_OK;
    return error_set(error, ERR_STORAGE,
                     "only %" PRIu64 " of the %" PRIu64 " stored objects were found; run `slotdb check`",
                     objects, survey->info.entities);
}

Entity *survey_load(Survey *survey, Oid oid, Error *error) {
    Entity *entity = resident_find(survey->vm, oid);
    return entity ? entity : record_load(survey->vm, oid, error);
}

Status survey_record(Survey *survey, Oid oid, Bytes *record, Error *error) {
    StoredEntity stored;
    if (get(survey, oid, &stored, error)) return error->status;
    *record = stored.record;
    Bytes change;
    if (!stored_entity_next_change(&stored, &change)) return STATUS_OK;
    const Entity *entity = survey_load(survey, oid, error);
    if (!entity) return error->status;
    msgpack_sbuffer_clear(&survey->merged);
    record_encode(survey->vm, entity, &(msgpack_packer){&survey->merged, msgpack_sbuffer_write});
    *record = (Bytes){survey->merged.data, survey->merged.size};
    return STATUS_OK;
}

Status survey_unpack(Survey *survey, Oid oid, msgpack_zone *zone, msgpack_object_array *record,
                     Error *error) {
    Bytes bytes = {0};
    if (survey_record(survey, oid, &bytes, error)) return error->status;
    if (bytes.data == survey->merged.data) {
        char *copy = msgpack_zone_malloc(zone, bytes.size);
        if (!copy) return store_out_of_memory(error);
        bytes.data = memcpy(copy, bytes.data, bytes.size);
    }
    msgpack_object whole;
    if (msgpack_unpack(bytes.data, bytes.size, NULL, zone, &whole) != MSGPACK_UNPACK_SUCCESS ||
        whole.type != MSGPACK_OBJECT_ARRAY || whole.via.array.size < 2 ||
        whole.via.array.ptr[RECORD_KIND].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        whole.via.array.ptr[RECORD_KIND].via.u64 > TAG_LAST_ENTITY)
        return error_set(error, ERR_STORAGE, "the record of object %" PRIu64 " is damaged", oid);
    *record = whole.via.array;
    return STATUS_OK;
}

const char *survey_type_name(Vm *vm, Entity *entity) {
    switch (entity->cell.tag) {
    case TAG_LIST_PART: return "List";
    case TAG_MAP_PART: return "Map";
    case TAG_BOX: return "Sequence";
    case TAG_CLASS:
    case TAG_LAYOUT:
    case TAG_TUPLE: return "Class";
    case TAG_FORWARDER: return "Forwarder";
    case TAG_LOCALS: return "Locals";
    default: return value_type_name(vm, cell_value(entity));
    }
}

const char *survey_type_of(Survey *survey, Oid oid) {
    Error error;
    Entity *entity = survey_load(survey, oid, &error);
    return entity ? survey_type_name(survey->vm, entity) : "(damaged)";
}

void survey_pack_text(Survey *survey, const char *text) {
    msgpack_pack_str_with_body(&survey->packer, text, strlen(text));
}
