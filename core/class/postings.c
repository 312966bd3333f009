#include "core/class/postings.h"

#include <endian.h>

#include "core/base/byte_order.h"

/* A write logs the whole block, so blocks are small. One posting alone may be larger. */
enum { BLOCK_BYTES = 112 };

void varint_add(KeyBuilder *bytes, uint64_t number) {
    char packed[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7) packed[size++] = (char)(number | 0x80);
    packed[size++] = (char)number;
    key_add_raw(bytes, (Bytes){packed, size});
}

static void start_key(KeyBuilder *key, Vm *vm, Bytes spelling) {
    key_init(key, vm);
    key_add_raw(key, (Bytes){(const char[]){POSTINGS_KEY}, 1});
    key_add_raw(key, spelling);
}

/* The key of the block that ends at `bound`, which for the last is NO_ROW. */
static Bytes block_key(KeyBuilder *key, Vm *vm, Bytes spelling, Oid bound) {
    char id[sizeof bound];
    save_be64(id, bound);
    start_key(key, vm, spelling);
    key_add_raw(key, (Bytes){id, bound == NO_ROW ? 1 : sizeof id});
    return key_bytes(key);
}

static Bytes block_bytes(Vm *vm, Value held) {
    const Text *text = value_as(vm_resolve(vm, held), TAG_TEXT);
    if (!text) vm_fault(vm, ERR_STORAGE, "a text index is damaged; run slotdb check");
    return text ? text_bytes(text) : bytes_of("");
}

static Totals take_totals(Bytes *value) {
    uint64_t rows = varint_take(value);
    return (Totals){rows, varint_take(value)};
}

/* `posting` has the one before in the block, or the row 0. */
static inline void take_posting(Bytes *block, Posting *posting) {
    /* Most have a step of up to three bytes and two numbers of one. Their size is found with no branch to
     * mispredict. */
    if (LIKELY(block->size >= sizeof(uint64_t))) {
        uint64_t word;
        memcpy(&word, block->data, sizeof word);
        word = le64toh(word);
        unsigned bits = (unsigned)__builtin_ctzll((~word & 0x808080) | 1U << 31) + 1;
        uint64_t step = word & ((UINT64_C(1) << bits) - 1), rest = word >> bits;
        size_t start = bits / 8 + 2, size = rest >> 8 & 0xff;
        if (LIKELY(bits < 32 && !(rest & 0x8080) && start + size <= block->size)) {
            posting->row += (step & 0x7f) | (step >> 1 & 0x7f << 7) | (step >> 2 & 0x7f << 14);
            posting->length = rest & 0xff;
            posting->positions = (Bytes){block->data + start, size};
            *block = (Bytes){block->data + start + size, block->size - start - size};
            return;
        }
    }
    posting->row += varint_take(block);
    posting->length = varint_take(block);
    uint64_t size = varint_take(block);
    posting->positions = (Bytes){block->data, size < block->size ? size : block->size};
    *block = bytes_after(*block, posting->positions.size);
}

static void add_posting(KeyBuilder *block, Oid previous, Posting posting) {
    varint_add(block, posting.row - previous);
    varint_add(block, posting.length);
    varint_add(block, posting.positions.size);
    key_add_raw(block, posting.positions);
}

/* Adds postings that came after the row `old_previous`, and now come after `previous`. */
static void add_rebased(KeyBuilder *block, Oid previous, Bytes postings, Oid old_previous) {
    if (postings.size == 0) return;
    varint_add(block, old_previous + varint_take(&postings) - previous);
    key_add_raw(block, postings);
}

/* ---- Reading ---- */

/* Starts on the block that the Map's cursor has come to, if that is one of the word's. */
static bool enter_block(PostingCursor *cursor, bool has_entry) {
    Bytes key = cursor->blocks.key, spelling = cursor->spelling;
    if (!has_entry || key.size <= 1 + spelling.size || key.data[0] != POSTINGS_KEY ||
        memcmp(key.data + 1, spelling.data, spelling.size) != 0)
        return false;
    Bytes id = bytes_after(key, 1 + spelling.size);
    cursor->bound = id.size == sizeof(Oid) ? load_be64(id.data) : NO_ROW;
    cursor->rest = block_bytes(cursor->blocks.vm, cursor->blocks.held);
    cursor->posting.row = 0;
    return true;
}

/* The range has no end: a word's last block is known by its key. */
static bool find_block(PostingCursor *cursor, Vm *vm, Map *entries, Oid row) {
    KeyBuilder key;
    MapRange range = {.from = block_key(&key, vm, cursor->spelling, row)};
    bool found = enter_block(cursor, map_seek(vm, entries, range, NULL, &cursor->blocks));
    cursor->blocks.range.from = (Bytes){0};
    return found;
}

static bool skip_totals(PostingCursor *cursor, bool has_block) {
    if (has_block && cursor->bound == NO_ROW) take_totals(&cursor->rest);
    return has_block;
}

static bool next_block(PostingCursor *cursor, Oid least) {
    Vm *vm = cursor->blocks.vm;
    if (cursor->bound == NO_ROW || !vm_spend(vm, 8) || !enter_block(cursor, map_advance(&cursor->blocks)))
        return false;
    return skip_totals(cursor, cursor->bound >= least || find_block(cursor, vm, cursor->blocks.map, least));
}

void postings_seek(PostingCursor *cursor, Oid least) {
    while (cursor->posting.row < least) {
        if (cursor->rest.size == 0 || cursor->bound < least) {
            if (least == NO_ROW || !next_block(cursor, least)) cursor->posting.row = NO_ROW;
            continue;
        }
        /* In locals, which the compiler can keep in registers. */
        Bytes rest = cursor->rest;
        Posting posting = cursor->posting;
        do take_posting(&rest, &posting);
        while (posting.row < least && rest.size > 0);
        cursor->rest = rest;
        cursor->posting = posting;
    }
}

void postings_open(PostingCursor *cursor, Vm *vm, Map *entries, Bytes spelling, Oid least) {
    *cursor = (PostingCursor){.spelling = spelling};
    if (!skip_totals(cursor, find_block(cursor, vm, entries, least))) cursor->posting.row = NO_ROW;
    postings_seek(cursor, least > 0 ? least : 1);
}

/* The value of the word's last entry; empty if it has none. */
static Bytes last_entry(Vm *vm, Map *entries, Bytes spelling) {
    KeyBuilder key;
    Value value = map_at_encoded(vm, entries, block_key(&key, vm, spelling, NO_ROW));
    return value == VALUE_ABSENT ? bytes_of("") : block_bytes(vm, value);
}

Totals postings_totals(Vm *vm, Map *entries, Bytes spelling) {
    Bytes value = last_entry(vm, entries, spelling);
    return take_totals(&value);
}

/* A spelling ends with its second zero byte. */
static Bytes spelling_in(Bytes key) {
    size_t size = 1;
    for (int zeros = 0; zeros < 2 && size < key.size; size++) zeros += key.data[size] == 0;
    return (Bytes){key.data + 1, size - 1};
}

bool postings_next_word(Vm *vm, Map *entries, Bytes prefix, Bytes *spelling) {
    KeyBuilder from, to, last;
    start_key(&from, vm, prefix);
    start_key(&to, vm, prefix);
    key_pass_prefix(&to);
    Bytes after = spelling->size ? block_key(&last, vm, *spelling, NO_ROW) : (Bytes){0};
    MapCursor cursor;
    if (!map_seek(vm, entries, (MapRange){key_bytes(&from), key_bytes(&to), false},
                  after.size ? &after : NULL, &cursor))
        return false;
    *spelling = spelling_in(map_keep_key(&cursor));
    return true;
}

/* ---- Writing ---- */

/* A block, cut at the place of one row. */
typedef struct {
    Vm *vm;
    Map *entries;
    Bytes spelling;
    Oid bound;
    Totals totals;
    Bytes last_block; /* of the word */
    Bytes before, after;
    Oid previous;  /* the last row in `before`, or 0 */
    Posting first; /* of `after`; its row is NO_ROW if there is none */
    Bytes others;  /* of `after` */
} Cut;

static Cut cut_block(Vm *vm, Map *entries, Bytes spelling, Oid row) {
    PostingCursor cursor = {.spelling = spelling, .bound = NO_ROW, .rest = bytes_of("")};
    find_block(&cursor, vm, entries, row);
    Cut cut = {.vm = vm, .entries = entries, .spelling = spelling, .bound = cursor.bound};
    cut.last_block = cut.bound == NO_ROW ? cursor.rest : last_entry(vm, entries, spelling);
    cut.totals = take_totals(&cut.last_block);
    Bytes block = cut.bound == NO_ROW ? cut.last_block : cursor.rest;
    for (cut.after = cut.others = block; cut.after.size > 0; cut.after = cut.others) {
        take_posting(&cut.others, &cut.first);
        if (cut.first.row >= row) break;
        cut.previous = cut.first.row;
    }
    if (cut.after.size == 0) cut.first.row = NO_ROW;
    cut.before = (Bytes){block.data, block.size - cut.after.size};
    return cut;
}

static void put_block(const Cut *cut, Oid bound, Bytes postings) {
    Vm *vm = cut->vm;
    KeyBuilder key, value;
    key_init(&value, vm);
    if (bound == NO_ROW && cut->totals.rows > 0) {
        varint_add(&value, cut->totals.rows);
        varint_add(&value, cut->totals.length);
    }
    key_add_raw(&value, postings);
    block_key(&key, vm, cut->spelling, bound);
    if (value.size > 0)
        map_put_encoded(vm, cut->entries, key_bytes(&key), text_new_binary(vm, key_bytes(&value)));
    else
        map_remove_encoded(vm, cut->entries, key_bytes(&key));
}

/* Replaces the block that was cut, and stores the totals. */
static void replace_block(const Cut *cut, Bytes postings) {
    put_block(cut, cut->bound, postings);
    if (cut->bound != NO_ROW) put_block(cut, NO_ROW, cut->last_block);
}

/* Moves postings to a block of their own until that has `size` bytes. Each of the two blocks gets at least
 * one, if there are two. */
static void split_block(const Cut *cut, Bytes postings, size_t size) {
    Bytes back = postings, ahead = postings;
    Posting last = {0}, next = {0};
    for (take_posting(&ahead, &next); ahead.size > 0 && postings.size - back.size < size;
         take_posting(&ahead, &next)) {
        back = ahead;
        last = next;
    }
    if (back.size == postings.size) {
        replace_block(cut, postings);
        return;
    }
    KeyBuilder rebased;
    key_init(&rebased, cut->vm);
    add_rebased(&rebased, 0, back, last.row);
    replace_block(cut, key_bytes(&rebased));
    put_block(cut, last.row, (Bytes){postings.data, postings.size - back.size});
}

PostingsChange postings_add(Vm *vm, Map *entries, Bytes spelling, Posting posting) {
    Cut cut = cut_block(vm, entries, spelling, posting.row);
    if (cut.first.row == posting.row || vm_faulted(vm)) return POSTINGS_UNCHANGED;
    cut.totals.rows++;
    cut.totals.length += posting.length;
    KeyBuilder block;
    key_init(&block, vm);
    key_add_raw(&block, cut.before);
    add_posting(&block, cut.previous, posting);
    add_rebased(&block, posting.row, cut.after, cut.previous);
    /* Rows mostly come at the end, so a block that they leave behind is left full. */
    if (block.size > BLOCK_BYTES)
        split_block(&cut, key_bytes(&block), cut.after.size == 0 ? block.size : block.size / 2);
    else
        replace_block(&cut, key_bytes(&block));
    return cut.totals.rows == 1 ? POSTINGS_ONLY_ROW : POSTINGS_CHANGED;
}

PostingsChange postings_remove(Vm *vm, Map *entries, Bytes spelling, Oid row) {
    Cut cut = cut_block(vm, entries, spelling, row);
    if (cut.first.row != row || vm_faulted(vm)) return POSTINGS_UNCHANGED;
    cut.totals.rows--;
    cut.totals.length -= cut.first.length;
    KeyBuilder block;
    key_init(&block, vm);
    key_add_raw(&block, cut.before);
    add_rebased(&block, cut.previous, cut.others, row);
    replace_block(&cut, key_bytes(&block));
    return cut.totals.rows == 0 ? POSTINGS_ONLY_ROW : POSTINGS_CHANGED;
}

/* ---- Checking ---- */

/* Odd and unrelated, so that a surplus of one kind does not make up for a lack of another. */
#define BLOCK_WEIGHT UINT64_C(0x9e3779b97f4a7c15)
#define TOTAL_WEIGHT UINT64_C(0xc2b2ae3d27d4eb4f)

uint64_t postings_entry_weight(Bytes key, Bytes value) {
    Totals totals = key.size == 2 + spelling_in(key).size ? take_totals(&value) : (Totals){0};
    uint64_t weight = totals.rows * TOTAL_WEIGHT + totals.length;
    for (Posting posting = {0}; value.size > 0; weight += BLOCK_WEIGHT) take_posting(&value, &posting);
    return weight;
}

uint64_t posting_weight(const Posting *posting) {
    return BLOCK_WEIGHT + TOTAL_WEIGHT + posting->length;
}
