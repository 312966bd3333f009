#include "core/lint/source/spelling.h"

enum { SPELLING_MAX = 48 };

/* The letters to add, drop, change or swap. Both names have at most SPELLING_MAX bytes. */
static size_t edit_distance(Bytes one, Bytes other) {
    uint8_t cost[SPELLING_MAX + 1][SPELLING_MAX + 1];
    for (size_t i = 0; i <= one.size; i++) {
        for (size_t j = 0; j <= other.size; j++) {
            int best = (int)(i + j);
            if (i > 0 && j > 0) {
                best = cost[i - 1][j - 1] + (one.data[i - 1] != other.data[j - 1]);
                if (cost[i - 1][j] < best) best = cost[i - 1][j] + 1;
                if (cost[i][j - 1] < best) best = cost[i][j - 1] + 1;
            }
            if (i > 1 && j > 1 && one.data[i - 1] == other.data[j - 2] &&
                one.data[i - 2] == other.data[j - 1] && cost[i - 2][j - 2] < best)
                best = cost[i - 2][j - 2] + 1;
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[one.size][other.size];
}

Guess guess_start(Vm *vm, const Symbol *written) {
    enum { ONE_SLIP_SIZE = 4, TWO_SLIPS_SIZE = 8 };
    size_t size = text_size(written);
    return (Guess){vm, written, NULL,
                   size > SPELLING_MAX ? 0 : 1U + (size >= ONE_SLIP_SIZE) + (size >= TWO_SLIPS_SIZE)};
}

void guess_among(Guess *guess, const Names *names, unsigned wanted) {
    const Symbol *earlier = guess->nearest;
    for (size_t i = 0; i < names->capacity && vm_spend(guess->vm, 1); i++) {
        const Name *name = names->slots[i].value;
        if (!name || !(name->flags & wanted) || name->symbol == guess->written) continue;
        size_t size = text_size(name->symbol);
        if (!guess->distance || size > SPELLING_MAX || size + guess->distance < text_size(guess->written) ||
            size > text_size(guess->written) + guess->distance)
            continue;
        size_t distance = edit_distance(text_bytes(guess->written), text_bytes(name->symbol));
        bool wins_tie = distance == guess->distance && guess->nearest != earlier &&
                        strcmp(name->symbol->bytes, guess->nearest->bytes) < 0;
        if (distance >= guess->distance && !wins_tie) continue;
        guess->nearest = name->symbol;
        guess->distance = distance;
    }
}

void guess_in_family(Guess *guess, Program *program, Holder *holder, unsigned wanted) {
    if (!holder) return;
    program_gather(program, holder, WITH_FAMILY);
    for (size_t i = 0; i < program->relatives.count; i++)
        guess_among(guess, &program->relatives.items[i]->slots, wanted);
}

const char *guess_hint(const Guess *guess) {
    if (!guess->nearest) return "";
    return ((const Text *)value_cell(text_format(guess->vm, " Did you mean '%s'?", guess->nearest->bytes)))
        ->bytes;
}
