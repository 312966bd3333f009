/* The structs are those of LMDB's data version 1, in the machine's own byte order and word size. */
#include "store/disk/lmdb_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_BRANCH = 1, PAGE_LEAF = 2, PAGE_OVERFLOW = 4, NODE_OVERFLOWS = 1, NODE_IS_DATABASE = 2 };
enum { DATA_VERSION = 1, META_PAGES = 2, DEPTH_MAX = 32, PAGE_SIZE_MIN = 4096, PAGE_SIZE_MAX = 32768 };

static const uint32_t MAGIC = 0xbeefc0de;
static const size_t NO_PAGE = SIZE_MAX;

typedef struct {
    size_t number;
    uint16_t unused, flags;
    union {
        struct {
            uint16_t lower, upper; /* the free gap between the nodes' offsets and the nodes */
        };
        uint32_t overflow_pages;
    };
} PageHeader;

typedef struct {
    uint32_t page_size; /* in the free list's record only */
    uint16_t flags, depth;
    size_t branch_pages, leaf_pages, overflow_pages, entries, root;
} Database;

typedef struct {
    PageHeader header;
    uint32_t magic, version;
    size_t address, map_size;
    Database free_list, main;
    size_t last_page, transaction;
} Meta;

typedef struct {
    uint32_t low; /* of a leaf's node the value's size; of a branch's the low half of the child's number */
    uint16_t flags, key_size;
} NodeHeader;

typedef struct {
    NodeHeader header;
    Bytes key;
    size_t start, end; /* in the page */
    size_t target;     /* the child, or the value's first overflow page */
} PageNode;

/* ---- Reading with every offset checked ---- */

static const char *page_at(const LmdbPages *pages, size_t number, PageHeader *header) {
    if (number >= pages->file.size / pages->page_size) return NULL;
    const char *page = pages->file.data + number * pages->page_size;
    memcpy(header, page, sizeof *header);
    return page;
}

static size_t node_count(const LmdbPages *pages, const PageHeader *header) {
    bool fits = header->lower >= sizeof *header && header->lower <= pages->page_size;
    return fits ? (header->lower - sizeof *header) / sizeof(uint16_t) : 0;
}

static bool node_at(const LmdbPages *pages, const char *page, bool is_branch, size_t index, PageNode *node) {
    uint16_t start;
    memcpy(&start, page + sizeof(PageHeader) + index * sizeof start, sizeof start);
    if (start + sizeof node->header > pages->page_size) return false;
    memcpy(&node->header, page + start, sizeof node->header);
    bool overflows = !is_branch && node->header.flags & NODE_OVERFLOWS;
    node->key = (Bytes){page + start + sizeof node->header, node->header.key_size};
    node->start = start;
    uint64_t end = (uint64_t)start + sizeof node->header + node->key.size +
                   (is_branch   ? 0
                    : overflows ? sizeof node->target
                                : node->header.low);
    if (end > pages->page_size) return false;
    node->end = (size_t)(end + end % 2);
    node->target = (size_t)((uint64_t)node->header.flags << 32 | node->header.low);
    if (overflows) memcpy(&node->target, node->key.data + node->key.size, sizeof node->target);
    return true;
}

static bool value_of(const LmdbPages *pages, const PageNode *node, Bytes *value) {
    *value = (Bytes){node->key.data + node->key.size, node->header.low};
    if (!(node->header.flags & NODE_OVERFLOWS)) return true;
    if (node->target >= pages->file.size / pages->page_size) return false;
    size_t start = node->target * pages->page_size + sizeof(PageHeader);
    value->data = pages->file.data + start;
    return value->size <= pages->file.size - start;
}

static bool find_from(const LmdbPages *pages, size_t number, Bytes key, Bytes *value) {
    PageHeader header;
    const char *page;
    for (int depth = 0; depth < DEPTH_MAX && (page = page_at(pages, number, &header)) != NULL; depth++) {
        bool is_branch = (header.flags & (PAGE_BRANCH | PAGE_LEAF)) == PAGE_BRANCH;
        number = NO_PAGE;
        for (size_t i = 0, count = node_count(pages, &header); i < count; i++) {
            PageNode node;
            if (!node_at(pages, page, is_branch, i, &node)) continue;
            int order = bytes_compare(node.key, key);
            if (is_branch && (i == 0 || order <= 0)) number = node.target;
            if (!is_branch && order == 0) return value_of(pages, &node, value);
        }
    }
    return false;
}

static bool find_database(const LmdbPages *pages, const char *name, Database *out) {
    Bytes value;
    if (!find_from(pages, pages->main_root, bytes_of(name), &value) || value.size != sizeof *out)
        return false;
    memcpy(out, value.data, sizeof *out);
    return true;
}

bool lmdb_pages_find(const LmdbPages *pages, const char *name, Bytes key, Bytes *value) {
    Database database;
    return find_database(pages, name, &database) && find_from(pages, database.root, key, value);
}

void lmdb_pages_search(const LmdbPages *pages, PageValueVisitor *visit, void *context) {
    PageHeader header;
    const char *page;
    for (size_t number = META_PAGES; (page = page_at(pages, number, &header)) != NULL; number++) {
        visit(context, (Bytes){0}, bytes_after(pages->file, number * pages->page_size + sizeof header));
        size_t count = header.number == number && header.flags == PAGE_LEAF ? node_count(pages, &header) : 0;
        for (size_t i = 0; i < count; i++) {
            PageNode node;
            Bytes value;
            if (node_at(pages, page, false, i, &node) && node.header.flags == 0 &&
                value_of(pages, &node, &value))
                visit(context, node.key, value);
        }
    }
}

static size_t pages_for(size_t page_size, size_t value_size) {
    return (sizeof(PageHeader) - 1 + value_size) / page_size + 1;
}

const char *lmdb_pages_map_start(size_t page_size, Bytes key) {
    if (page_size > (size_t)sysconf(_SC_PAGESIZE))
        return NULL; /* the map need not be aligned to such pages */
    const char *page = key.data - (uintptr_t)key.data % page_size;
    PageHeader header;
    memcpy(&header, page, sizeof header);
    return page - header.number * page_size;
}

bool lmdb_pages_can_free(size_t page_size, Bytes key, Bytes value) {
    if (value.data == key.data + key.size) return true;
    PageHeader header;
    size_t number;
    memcpy(&header, value.data - sizeof header, sizeof header);
    memcpy(&number, key.data + key.size, sizeof number);
    return header.number == number && header.flags == PAGE_OVERFLOW &&
           header.overflow_pages == pages_for(page_size, value.size);
}

/* ---- The audit ---- */

typedef enum { KIND_FREE_LIST, KIND_MAIN, KIND_NAMED } DatabaseKind;

typedef struct {
    const LmdbPages *pages;
    size_t page_count;      /* as the meta page has it */
    unsigned char *claimed; /* a bit for each page that is in use or free */
} Audit;

typedef struct {
    Audit *audit;
    DatabaseKind kind;
    size_t entries;
    Bytes last_key; /* of a leaf so far, or a branch's key that the next one may equal */
    bool may_equal;
} Walk;

static bool is_claimed(const Audit *audit, size_t number) {
    return number < audit->page_count && audit->claimed[number / 8] >> number % 8 & 1;
}

/* No page has two owners. */
static bool claim(Audit *audit, size_t number) {
    if (number < META_PAGES || number >= audit->page_count || is_claimed(audit, number)) return false;
    audit->claimed[number / 8] |= (unsigned char)(1U << number % 8);
    return true;
}

static bool is_in_order(Walk *walk, Bytes key, bool is_branch) {
    int order = bytes_compare(walk->last_key, key);
    if (walk->kind == KIND_FREE_LIST) { /* whose keys are numbers of transactions */
        size_t last = 0, next;
        if (key.size != sizeof next) return false;
        if (walk->last_key.size) memcpy(&last, walk->last_key.data, sizeof last);
        memcpy(&next, key.data, sizeof next);
        order = (last > next) - (last < next);
    }
    bool holds = order < 0 || (order == 0 && walk->may_equal);
    walk->last_key = key;
    walk->may_equal = is_branch;
    return holds;
}

/* The list is a count, and then page numbers that fall. */
static bool claim_free_pages(Audit *audit, Bytes list) {
    size_t count, number, above = NO_PAGE;
    if (list.size < sizeof count) return false;
    memcpy(&count, list.data, sizeof count);
    if (count >= list.size / sizeof count) return false;
    for (size_t i = 1; i <= count; i++, above = number) {
        memcpy(&number, list.data + i * sizeof number, sizeof number);
        if (number >= above || !claim(audit, number)) return false;
    }
    return true;
}

static bool audit_database(Audit *audit, const Database *database, DatabaseKind kind);

// NOLINTNEXTLINE(misc-no-recursion): the main database holds the named ones, and they hold none
static bool audit_value(Walk *walk, const PageNode *node) {
    Audit *audit = walk->audit;
    size_t page_size = audit->pages->page_size;
    uint16_t flags = node->header.flags;
    Bytes value;
    walk->entries++;
    if (walk->kind == KIND_MAIN ? flags != NODE_IS_DATABASE : flags > NODE_OVERFLOWS) return false;
    if (!value_of(audit->pages, node, &value)) return false;
    size_t overflow_pages = flags == NODE_OVERFLOWS ? pages_for(page_size, value.size) : 0;
    PageHeader header;
    if (overflow_pages &&
        walk->kind == KIND_FREE_LIST) { /* LMDB frees these by itself, and may take extra pages */
        if (!page_at(audit->pages, node->target, &header) || header.number != node->target ||
            header.flags != PAGE_OVERFLOW || header.overflow_pages < overflow_pages)
            return false;
        overflow_pages = header.overflow_pages;
    }
    for (size_t i = 0; i < overflow_pages; i++)
        if (!claim(audit, node->target + i)) return false;
    if (walk->kind != KIND_MAIN) return walk->kind == KIND_NAMED || claim_free_pages(audit, value);
    Database database;
    if (value.size != sizeof database) return false;
    memcpy(&database, value.data, sizeof database);
    return audit_database(audit, &database, KIND_NAMED);
}

/* The nodes must fill the page from `upper` to its end, with no gap and no overlap. */
static bool nodes_tile(const LmdbPages *pages, const char *page, const PageHeader *header, size_t count) {
    uint16_t end_of[PAGE_SIZE_MAX / 2];
    memset(end_of, 0, pages->page_size);
    for (size_t i = 0; i < count; i++) {
        PageNode node;
        if (!node_at(pages, page, header->flags == PAGE_BRANCH, i, &node) || node.start % 2) return false;
        end_of[node.start / 2] = (uint16_t)node.end;
    }
    size_t at = header->upper;
    for (; count > 0 && at < pages->page_size && at % 2 == 0 && end_of[at / 2]; count--) at = end_of[at / 2];
    return count == 0 && at == pages->page_size;
}

// NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep
static bool audit_page(Walk *walk, size_t number, size_t depth) {
    const LmdbPages *pages = walk->audit->pages;
    PageHeader header;
    const char *page = page_at(pages, number, &header);
    if (!page || !claim(walk->audit, number)) return false;
    bool is_branch = depth > 1;
    size_t count = node_count(pages, &header);
    if (header.number != number || header.flags != (is_branch ? PAGE_BRANCH : PAGE_LEAF) || count == 0 ||
        header.lower % 2 || header.lower > header.upper || !nodes_tile(pages, page, &header, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        PageNode node;
        bool has_key = !is_branch || i > 0;
        if (!node_at(pages, page, is_branch, i, &node) ||
            (has_key && !is_in_order(walk, node.key, is_branch)) ||
            !(is_branch ? audit_page(walk, node.target, depth - 1) : audit_value(walk, &node)))
            return false;
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool audit_database(Audit *audit, const Database *database, DatabaseKind kind) {
    enum { FLAGS_OF_ORDER = 0x7e, INTEGER_KEYS = 0x08 }; /* the free list's record has the file's flags too */
    if (kind == KIND_FREE_LIST ? (database->flags & FLAGS_OF_ORDER) != INTEGER_KEYS : database->flags != 0)
        return false;
    /* The room for commits is reckoned from these counts. */
    if ((database->branch_pages | database->leaf_pages | database->overflow_pages) / 2 > audit->page_count)
        return false;
    if (database->root == NO_PAGE) return database->depth == 0 && database->entries == 0;
    Walk walk = {.audit = audit, .kind = kind};
    return database->depth > 0 && database->depth <= DEPTH_MAX &&
           audit_page(&walk, database->root, database->depth) && walk.entries == database->entries;
}

/* Picks the meta page that LMDB will. */
static int read_meta(LmdbPages *pages, Meta *out) {
    Meta metas[META_PAGES];
    if (pages->file.size < (size_t)META_PAGES * PAGE_SIZE_MIN) return ENODATA;
    memcpy(&metas[0], pages->file.data, sizeof *metas);
    size_t size = pages->page_size = metas[0].free_list.page_size;
    if (size < PAGE_SIZE_MIN || size > PAGE_SIZE_MAX || (size & (size - 1))) return EBADMSG;
    if (pages->file.size < META_PAGES * size) return ENODATA;
    memcpy(&metas[1], pages->file.data + size, sizeof *metas);
    size_t newest = metas[0].transaction < metas[1].transaction;
    *out = metas[metas[newest].transaction % META_PAGES];
    pages->main_root = out->main.root;
    for (size_t i = 0; i < META_PAGES; i++)
        pages->is_broken |= metas[i].magic != MAGIC || metas[i].version != DATA_VERSION ||
                            metas[i].free_list.page_size != size;
    return 0;
}

static int audit_file(LmdbPages *pages) {
    Meta meta;
    int code = read_meta(pages, &meta);
    if (code) return code;
    /* LMDB does not write a page that one transaction took and freed, so a whole file may end early. But then
     * its free list names each missing page, in a word. */
    size_t present = pages->file.size / pages->page_size;
    if (meta.last_page > present + pages->file.size / sizeof(size_t)) return ENODATA;
    Audit audit = {pages, meta.last_page + 1, calloc(meta.last_page / 8 + 1, 1)};
    if (!audit.claimed) return ENOMEM;
    bool is_sound = audit_database(&audit, &meta.free_list, KIND_FREE_LIST);
    for (size_t number = present; number < audit.page_count && !code; number++)
        if (!is_claimed(&audit, number)) code = ENODATA;
    /* A free page may hold an older state, whose checksums all agree. */
    Database state;
    if (!code && (is_claimed(&audit, meta.main.root) || !find_database(pages, "meta", &state) ||
                  is_claimed(&audit, state.root)))
        code = EBADMSG;
    pages->is_broken |= !is_sound || !audit_database(&audit, &meta.main, KIND_MAIN);
    free(audit.claimed);
    return code;
}

static int map_file(const char *path, LmdbPages *out) {
    *out = (LmdbPages){0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno;
    struct stat status;
    int code = fstat(file, &status) < 0 ? errno : status.st_size == 0 ? ENODATA : 0;
    void *map = code ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (!code && map == MAP_FAILED) code = errno == ENOMEM ? EADDRNOTAVAIL : errno;
    close(file);
    if (code) return code;
    out->file = (Bytes){map, (size_t)status.st_size};
    out->guard = map_guard_new(out->file);
    return 0;
}

int lmdb_pages_open(const char *path, LmdbPages *out) {
    Meta meta;
    int code = map_file(path, out);
    if (!code && read_meta(out, &meta)) out->page_size = (size_t)sysconf(_SC_PAGESIZE); /* as LMDB chooses */
    return code;
}

int lmdb_pages_audit(const char *path, LmdbPages *out) {
    int code = map_file(path, out);
    if (code) return code;
    (void)madvise((void *)out->file.data, out->file.size,
                  MADV_RANDOM); /* or reading ahead would fetch it all */
    code = audit_file(out);
    if (code) lmdb_pages_close(out);
    return code;
}

void lmdb_pages_close(LmdbPages *pages) {
    map_guard_free(pages->guard);
    if (pages->file.data) munmap((void *)pages->file.data, pages->file.size);
    *pages = (LmdbPages){0};
}
