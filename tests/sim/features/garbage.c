/* A graph of objects that clients hold references to, and rewire while it is collected. What the root or a
 * grace keeps must be there. The rest may go, and after a last `gc` must be gone. */
#include "tests/sim/feature.h"

#include <inttypes.h>

/* Vertex 0 is a slot of Lobby. As the end of an edge, 0 means none. The last edge is an item of a List. */
enum { VERTICES = 64, EDGES = 3, LIST_EDGE = EDGES - 1 };

typedef struct {
    int64_t id; /* 0 until it is made */
    uint64_t made_at;
    int64_t touched_ns;
    int8_t edges[EDGES];
    bool is_freed;
} Vertex;

static Vertex graph[VERTICES];

static int vertex_count = 1;
static bool shortens_grace, is_all_collected;

static void mark(int64_t vertex, bool *marked) {
    if (marked[vertex]) return;
    marked[vertex] = true;
    for (int edge = 0; edge < EDGES; edge++)
        if (graph[vertex].edges[edge]) mark(graph[vertex].edges[edge], marked);
}

static bool is_kept(int64_t vertex) {
    bool marked[VERTICES] = {0};
    mark(0, marked);
    int64_t grace_ns = node.has_shortened_grace ? 0 : (int64_t)node.options.gc_grace_seconds * NS_PER_SECOND;
    for (int i = 1; i < VERTICES; i++)
        if (graph[i].id && world.now_ns < graph[i].touched_ns + grace_ns) mark(i, marked);
    return marked[vertex];
}

/* Whether the call, which names these two, found them. */
static bool has_found(Call *call, int64_t one, int64_t other) {
    if (call_failed_with(call, "not_found")) {
        EXPECT_OF(call, !is_kept(one) || !is_kept(other),
                  "an object was freed that is reachable, or within its grace");
        if (one == other) graph[one].is_freed = true;
        return false;
    }
    expect_success(call);
    EXPECT_OF(call, !graph[one].is_freed && !graph[other].is_freed, "a freed object has come back");
    return true;
}

static void set_edge(const Call *call, int64_t from, int64_t edge, int8_t to) {
    int8_t *end = &graph[from].edges[edge];
    if (*end == to) return;
    graph[*end].touched_ns = graph[to].touched_ns = call->sent_ns;
    *end = to;
}

static void made(Call *call) {
    expect_success(call);
    graph[call->args.a] = (Vertex){.id = json_integer_value(call->result),
                                   .made_at = store_run_commit(node.rig.engine->store),
                                   .touched_ns = call->sent_ns};
}

static void linked(Call *call) {
    Args args = call->args;
    if (has_found(call, args.a, args.c)) set_edge(call, args.a, args.b, (int8_t)args.c);
}

static void moved(Call *call) {
    Args args = call->args;
    if (!has_found(call, args.a, args.c)) return;
    int8_t carried = graph[args.c].edges[args.d];
    if (args.a == args.c && args.b == args.d) return;
    set_edge(call, args.c, args.d, 0);
    set_edge(call, args.a, args.b, carried);
}

static void read_vertex(Call *call) {
    int64_t vertex = call->args.a;
    /* A follower may have gone back to before it was made. */
    if ((vertex && !graph[vertex].id) || !has_found(call, vertex, vertex)) return;
    EXPECT_OF(call, !is_all_collected || is_kept(vertex), "garbage outlives a collection");
    const int8_t *edges = graph[vertex].edges;
    expect_text(call, "[%" PRId64 ", %d, %d, %d]", vertex, edges[0], edges[1], edges[LIST_EDGE]);
}

static void collected(Call *call) {
    expect_success(call);
    call->shows = 0;
}

/* Only a durable id is safe to send, as a recovery gives the others out again. */
static bool can_name(int vertex) {
    return vertex == 0 ||
           (graph[vertex].id && graph[vertex].made_at <= store_durable_commit(node.rig.engine->store));
}

static int any_vertex(void) {
    for (;;) {
        int vertex = between(0, vertex_count - 1);
        if (can_name(vertex) && (!graph[vertex].is_freed || one_in(8))) return vertex;
    }
}

typedef struct {
    char json[40];
} Name;

static Name name_of(int vertex) {
    Name name = {"null"};
    if (vertex) (void)snprintf(name.json, sizeof name.json, "{'@ref': %" PRId64 "}", graph[vertex].id);
    return name;
}

static void ask_vertex(int vertex) {
    ask(read_vertex, ARGS(vertex), "send", "['graph', 'describe', [%s]]", name_of(vertex).json);
}

static void collect(int grace_seconds) {
    node.has_shortened_grace |= grace_seconds == 0;
    ask(collected, ARGS(0), "gc", "[{'grace': %d}]", grace_seconds);
}

static Call *link_vertices(int from, int edge, int to) {
    return ask(linked, ARGS(from, edge, to), "send", "['graph', 'link', [%s, %d, %s]]", name_of(from).json,
               edge, name_of(to).json);
}

/* Random steps seldom leave a vertex alone for a whole grace, so that only its unlinking keeps it. */
static void unlink_an_old_vertex(int edge) {
    enum { GRACE_SECONDS_MAX = 4 };
    int grace_seconds = (int)node.options.gc_grace_seconds;
    if (grace_seconds > GRACE_SECONDS_MAX || node.has_shortened_grace) return;
    model_disk_set_capacity(node.disk, UINT64_MAX); /* a request that has suspended waits for room */
    node_await_all();
    node_idle(grace_seconds + 1);
    int8_t vertex = graph[0].edges[edge];
    link_vertices(0, edge, 0);
    node_await_all();
    collect(grace_seconds);
    node_await_all();
    if (can_name(vertex)) ask_vertex(vertex);
}

static void step(void) {
    int from = any_vertex(), to = any_vertex(), edge = between(0, EDGES - 1),
        other_edge = between(0, EDGES - 1);
    switch (below(12)) {
    case 0:
    case 1:
        if (vertex_count == VERTICES) break;
        ask(made, ARGS(vertex_count), "new", "['Vertex', {'n': %d, 'e0': null, 'e1': null, 'items': [null]}]",
            vertex_count);
        vertex_count++;
        break;
    case 2:
    case 3:
    case 4:
    case 5: link_vertices(from, edge, to); break;
    case 6:
    case 7:
    case 8:
        ask(moved, ARGS(from, edge, to, other_edge), "send", "['graph', 'move', [%s, %d, %s, %d]]",
            name_of(from).json, edge, name_of(to).json, other_edge);
        break;
    case 9: collect(shortens_grace ? 0 : (int)node.options.gc_grace_seconds); break;
    default:
        if (one_in(8)) unlink_an_old_vertex(edge);
        if (can_name(from)) ask_vertex(from);
    }
}

static void begin(void) {
    shortens_grace = !one_in(3);
}

static void audit(void) {
    for (int vertex = 0; vertex < vertex_count; vertex++)
        if (can_name(vertex) && (is_all_collected || !graph[vertex].is_freed)) ask_vertex(vertex);
}

static void finish(void) {
    node.has_shortened_grace = true;
    const Call *call = ask(collected, ARGS(0), "gc", "[{'grace': 0}]");
    node_await(call);
    is_all_collected = call->was_answered;
}

const Feature garbage_feature = {
    .name = "garbage",
    .weight = 100,
    MODEL(graph),
    .setup = "Vertex := Object clone do("
             "  edge := method(e, if(e == 2, items first, if(e == 1, e1, e0)));"
             "  setEdge := method(e, to, if(e == 2, items atPut(0, to), if(e == 1, e1 = to, e0 = to))));"
             "graph := Vertex clone do("
             "  n := 0; e0 := nil; e1 := nil; items := list(nil);"
             "  vertex := method(v, if(v, v, self));"
             "  link := method(from, e, to, vertex(from) setEdge(e, to); nil);"
             "  move := method(to, e, from, f,"
             "    carried := vertex(from) edge(f); vertex(from) setEdge(f, nil); vertex(to) setEdge(e, "
             "carried); nil);"
             "  describe := method(v, v = vertex(v);"
             "    list(0, 1, 2) map(e, if(v edge(e), v edge(e) n, 0)) prepend(v n)))",
    .begin = begin,
    .step = step,
    .audit = audit,
    .finish = finish};
