/* The ops that read and write objects and run code. */
#include "core/class/keywords.h"
#include "core/class/library.h"
#include "core/class/model.h"
#include "core/class/upsert.h"
#include "core/deploy/file.h"
#include "core/heap/bulk.h"
#include "core/task/task.h"
#include "server/engine/engine.h"
#include "server/engine/ops/access.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/values.h"

#include <inttypes.h>

enum { FEW_ARGUMENTS = 8, FEW_SLOTS = 64 };

static Value start_get(Request *request, Value target, msgpack_object_array params) {
    Value step = step_from_wire(request, target, &params.ptr[1]);
    return step == VALUE_RAISED ? step : vm_step_get(request->vm, target, step);
}

static Value start_set(Request *request, Value target, msgpack_object_array params) {
    Value step = step_from_wire(request, target, &params.ptr[1]);
    if (step == VALUE_RAISED || !access_allows_write(request, target, step)) return VALUE_RAISED;
    Value value = value_from_wire(request, &params.ptr[2]);
    return value == VALUE_RAISED ? value : vm_step_set(request->vm, target, step, value);
}

static Value start_remove(Request *request, Value target, msgpack_object_array params) {
    Value step = step_from_wire(request, target, &params.ptr[1]);
    if (step == VALUE_RAISED || !access_allows_write(request, target, step)) return VALUE_RAISED;
    return vm_step_remove(request->vm, target, step);
}

static void pack_nothing(Request *request, Value result, msgpack_object_array params) {
    request->op.target = VALUE_NIL;
    msgpack_pack_nil(&request->packer);
}

/* A Map by name, or nil if the param is left off. */
static Value names_from_wire(Request *request, const msgpack_object *map, const char *what) {
    if (!map) return VALUE_NIL;
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (map->via.map.ptr[i].key.type != MSGPACK_OBJECT_STR)
            return vm_fault(request->vm, ERR_BAD_REQUEST, "the keys of %s must be strings", what);
    return value_from_wire(request, map);
}

static void note_receiver(Request *request, Value receiver) {
    if (value_is_object(receiver)) request->op.receiver = ((const Entity *)value_cell(receiver))->oid;
}

/* The names and values of a few slots, in turn. NULL if there are more, or if a name is amiss. */
static Tuple *few_keywords(Vm *vm, const msgpack_object *map) {
    if (!map || map->via.map.size > FEW_SLOTS) return NULL;
    Tuple *pairs = tuple_new(vm, 2 * (size_t)map->via.map.size);
    for (size_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object *key = &map->via.map.ptr[i].key;
        if (key->type != MSGPACK_OBJECT_STR || !bulk_is_utf8(vm, param_text(key))) return NULL;
        Symbol *name = symbol_intern(vm, param_text(key));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (tuple_held(pairs, 2 * earlier) == cell_value(name)) return NULL;
        tuple_set(vm, pairs, 2 * i, cell_value(name));
    }
    return vm_faulted(vm) ? NULL : pairs;
}

static Value make_instance(Request *request, Value class, Tuple *pairs, msgpack_object_map slots) {
    for (size_t i = 0; i < slots.size; i++) {
        Value value = value_from_wire(request, &slots.ptr[i].val);
        if (value == VALUE_RAISED || !vm_spend(request->vm, 4)) return VALUE_RAISED;
        tuple_set(request->vm, pairs, 2 * i + 1, value);
    }
    return class_make_from_pairs(request->vm, class, pairs);
}

static Value start_new(Request *request, Value proto, msgpack_object_array params) {
    note_receiver(request, proto);
    /* The usual `make` needs no Map, and building one would take as long as making the instance. */
    bool takes_pairs = value_tag(proto) == TAG_CLASS && class_has_usual_make(request->vm, proto);
    Tuple *pairs = takes_pairs ? few_keywords(request->vm, param_at(params, 1)) : NULL;
    if (pairs) return make_instance(request, proto, pairs, params.ptr[1].via.map);
    Value slots = names_from_wire(request, param_at(params, 1), "slots");
    if (slots == VALUE_RAISED || !access_allows_new(request, proto, slots)) return VALUE_RAISED;
    return vm_instantiate(request->vm, proto, slots);
}

static void pack_new(Request *request, Value result, msgpack_object_array params) {
    if (value_is_object(result))
        pack_reference(request, result);
    else
        pack_value(request, result);
}

static UpsertOptions upsert_options(const Request *request) {
    return (UpsertOptions){VALUE_NIL, VALUE_NIL, .is_by_writer = request->login.role != ROLE_ADMIN};
}

static Value start_upsert(Request *request, Value target, msgpack_object_array params) {
    const msgpack_object *key, *reset, *outcome;
    const Option known[] = {
        {"key", PARAM_ARRAY, &key}, {"reset", PARAM_ARRAY, &reset}, {"outcome", PARAM_BOOL, &outcome}};
    if (!request_read_options(request, param_at(params, 2), known, COUNT_OF(known))) return VALUE_RAISED;
    if (value_tag(target) != TAG_CLASS && (value_tag(target) != TAG_INSTANCE || key))
        return vm_fault(request->vm, ERR_BAD_REQUEST,
                        "upsert: the target must be a class or, with no key, an instance");
    note_receiver(request, target);
    UpsertOptions options = upsert_options(request);
    options.gives_outcome = option_is_true(outcome);
    Value slots = names_from_wire(request, &params.ptr[1], "slots");
    if (slots == VALUE_RAISED || (key && (options.key = value_from_wire(request, key)) == VALUE_RAISED) ||
        (reset && (options.reset = value_from_wire(request, reset)) == VALUE_RAISED))
        return VALUE_RAISED;
    return class_upsert(request->vm, target, slots, options);
}

static Value upserted_row(Vm *vm, Value result) {
    return value_tag(result) == TAG_TUPLE ? tuple_at(vm, value_cell(result), UPSERTED_ROW) : result;
}

static void pack_upserted(Request *request, Value result, msgpack_object_array params) {
    if (value_tag(result) == TAG_TUPLE) {
        msgpack_pack_map(&request->packer, 2);
        wire_pack_text(&request->packer, "outcome");
        pack_value(request, tuple_at(request->vm, value_cell(result), UPSERTED_OUTCOME));
        wire_pack_text(&request->packer, "row");
    }
    pack_new(request, upserted_row(request->vm, result), params);
}

static Value start_send(Request *request, Value receiver, msgpack_object_array params) {
    Vm *vm = request->vm;
    msgpack_object_array given = param_at(params, 2) ? params.ptr[2].via.array : (msgpack_object_array){0};
    Symbol *name = symbol_intern(vm, param_text(&params.ptr[1]));
    /* This comes first, or an error in an argument would tell the role `call` that the target exists. */
    if (!access_allows_call(request, receiver, name)) return VALUE_RAISED;
    Value few[FEW_ARGUMENTS], *args = few;
    if (given.size > FEW_ARGUMENTS) {
        if (!heap_can_allocate(vm, given.size, sizeof(Value))) return VALUE_RAISED;
        args = values_new(vm, given.size)->items;
    }
    for (uint32_t i = 0; i < given.size; i++) {
        args[i] = value_from_wire(request, &given.ptr[i]);
        if (args[i] == VALUE_RAISED) return VALUE_RAISED;
    }
    note_receiver(request, receiver);
    if (!access_allows_send(request, receiver, name, args, given.size)) return VALUE_RAISED;
    /* The method writes any slot, as all methods do. A client that sends it is held to `readOnly`. */
    if (UNLIKELY(value_tag(receiver) == TAG_CLASS) && given.size == 1 && value_tag(args[0]) == TAG_MAP &&
        runs_primitive(vm, receiver, name, upsert))
        return class_upsert(vm, receiver, args[0], upsert_options(request));
    return vm_send(vm, receiver, name, args, given.size);
}

static bool source_fits(Request *request, Bytes source) {
    uint64_t most = request->engine->options.max_source_bytes;
    if (source.size > most)
        request_fail(request, ERR_LIMIT,
                     "the source is over %" PRIu64 " bytes (--max-source); send data as values", most);
    return source.size <= most;
}

static Value start_eval(Request *request, Value lobby, msgpack_object_array params) {
    Bytes source = param_text(&params.ptr[0]);
    if (!source_fits(request, source)) return VALUE_RAISED;
    Value variables = names_from_wire(request, param_at(params, 1), "vars");
    return variables == VALUE_RAISED ? variables
                                     : vm_exec_method(request->vm, source, bytes_of("eval"), variables);
}

static Value start_exec(Request *request, Value lobby, msgpack_object_array params) {
    Bytes source = param_text(&params.ptr[0]);
    Bytes label = param_at(params, 1) ? param_text(&params.ptr[1]) : bytes_of("exec");
    const msgpack_object *dry_run, *deploy, *force, *progress;
    const Option options[] = {{"dryRun", PARAM_BOOL, &dry_run},
                              {"deploy", PARAM_BOOL, &deploy},
                              {"force", PARAM_BOOL, &force},
                              {"progress", PARAM_BOOL, &progress}};
    if (!source_fits(request, source) ||
        !request_read_options(request, param_at(params, 2), options, COUNT_OF(options)))
        return VALUE_RAISED;
    Review *review = &class_state(request->vm)->review;
    review->is_forced |= option_is_true(force);
    review->is_due |= option_is_true(dry_run);
    request->run.shows_progress |= option_is_true(progress);
    if (option_is_true(dry_run)) {
        if (request->kind != REQUEST_EXEC)
            return vm_fault(request->vm, ERR_BAD_REQUEST, "exec with dryRun cannot be an op; send it alone");
        request->run.is_dry = true;
        task_allow_suspending(request->vm, false);
    }
    Message *code = vm_parse_request(request->vm, source, label);
    if (!code) return VALUE_RAISED;
    if (option_is_true(deploy)) deploy_begin(request->vm, code);
    return vm_eval(request->vm, code, request->vm->builtins[BUILTIN_LOBBY]);
}

static const OpHandler get_op = {.has_target = true, .start = start_get};
static const OpHandler set_op = {.has_target = true, .start = start_set, .pack = pack_nothing};
static const OpHandler remove_op = {.has_target = true, .start = start_remove, .pack = pack_nothing};
static const OpHandler new_op = {.has_target = true, .start = start_new, .pack = pack_new};
static const OpHandler upsert_op = {
    .has_target = true, .start = start_upsert, .pack = pack_upserted, .as_value = upserted_row};
static const OpHandler send_op = {.has_target = true, .start = start_send};
static const OpHandler eval_op = {.start = start_eval};
static const OpHandler exec_op = {.start = start_exec};

const Service objects_service = {.routes =
                                     ROUTES({.kind = REQUEST_GET, .run = handle_get, .op = &get_op},
                                            {.kind = REQUEST_SET, .run = handle_op, .op = &set_op},
                                            {.kind = REQUEST_REMOVE, .run = handle_op, .op = &remove_op},
                                            {.kind = REQUEST_NEW, .run = handle_op, .op = &new_op},
                                            {.kind = REQUEST_UPSERT, .run = handle_op, .op = &upsert_op},
                                            {.kind = REQUEST_SEND, .run = handle_op, .op = &send_op},
                                            {.kind = REQUEST_EVAL, .run = handle_op, .op = &eval_op},
                                            {.kind = REQUEST_EXEC, .run = handle_op, .op = &exec_op})};
