/* `backup --list` and `backup --verify`: what an archive holds, and whether it is intact. */
#include "clients/cli/archive/archive.h"

#include <inttypes.h>

typedef struct {
    ProgressLine progress;
    int64_t done_bytes, total_bytes;
} Verifying;

static bool count_block(void *context, Bytes plain) {
    Verifying *verifying = context;
    double done = (double)(verifying->done_bytes += (int64_t)plain.size);
    progress_update(&verifying->progress, done, done / (double)verifying->total_bytes);
    return true;
}

/* Names each damaged piece, and gives how many there are. Without `verifies` it reads none. */
static size_t find_damage(const Archive *archive, bool verifies, bool *is_damaged) {
    Verifying verifying = {progress_start("verifying", NULL), 0, 0};
    FOR_EACH_PIECE(piece, archive) verifying.total_bytes += piece->plain_size;
    size_t count = 0;
    FOR_EACH_PIECE(piece, archive) {
        bool is_sound =
            verifies ? piece_read(archive, piece, count_block, &verifying) : piece_check_size(archive, piece);
        is_damaged[piece - archive->pieces.items] = !is_sound;
        count += !is_sound;
    }
    progress_clear();
    return count;
}

static void print_piece(const Cli *cli, const Piece *piece, bool is_damaged) {
    int64_t first = piece->after + !piece->is_base;
    ShortText name = piece_name(piece);
    if (cli->json) {
        SlotdbValue row = SLOTDB_MAP(
            FIELD("name", slotdb_text(name.text)), FIELD("first", slotdb_int(first)),
            FIELD("last", slotdb_int(piece->last)), FIELD("bytes", slotdb_int(piece->size)),
            FIELD("partial", slotdb_bool(piece->is_partial)), FIELD("damaged", slotdb_bool(is_damaged)));
        write_json(stdout, &row);
        return;
    }
    printf("  %-21s  %10s  commit", name.text, format_bytes((double)piece->size).text);
    if (first < piece->last) printf("s %" PRId64 " to", first);
    printf(" %" PRId64 "%s%s\n", piece->last, piece->is_partial ? ", without users and keys" : "",
           is_damaged ? ", DAMAGED" : "");
}

static void print_series(const Cli *cli, const Archive *archive, const Series *series,
                         const bool *is_damaged) {
    const Piece *base = archive_first_base(archive, series);
    ShortText since = format_time_us(base->since_us), until = format_time_us(series->until_us);
    SlotdbValue cause = slotdb_text(*series->cause ? series->cause : NULL);
    AUTO_TEXT char *gap = cli->json ? json_new(&cause) : cell_new(&cause, NULL);
    if (cli->json)
        printf("{\"gap\":%s,\"first\":%" PRId64 ",\"last\":%" PRId64
               ",\"since\":\"%s\",\"until\":\"%s\",\"pieces\":[",
               gap, base->last, series->last, since.text, until.text);
    if (!cli->json && *series->cause) printf("A gap: %s.\n", gap);
    if (!cli->json)
        printf("Commits %" PRId64 " to %" PRId64 ", from %s to %s:\n", base->last, series->last, since.text,
               until.text);
    size_t count = 0;
    FOR_EACH_PIECE(piece, archive) {
        if (piece->series != series->number) continue;
        if (cli->json && count++) putchar(',');
        print_piece(cli, piece, is_damaged[piece - archive->pieces.items]);
    }
    if (cli->json) fputs("]}", stdout);
}

static bool list(const Cli *cli, const Archive *archive, bool verifies) {
    bool *is_damaged = allocated(calloc(archive->pieces.count + 1, sizeof *is_damaged));
    size_t damaged = find_damage(archive, verifies, is_damaged), count = 0;
    if (cli->json) putchar('[');
    for (size_t i = 0; i < archive->series.count; i++) {
        if (!archive_first_base(archive, &archive->series.items[i])) continue;
        if (count++ && cli->json) putchar(',');
        print_series(cli, archive, &archive->series.items[i], is_damaged);
    }
    if (cli->json) puts("]");
    free(is_damaged);
    fflush(stdout);
    if (count == 0) return cli_fail("%s has no whole base yet", archive->path);
    if (damaged) return cli_fail("%zu of %zu pieces cannot be used", damaged, archive->pieces.count);
    if (verifies && !cli->json) puts("Every piece is intact.");
    return true;
}

bool archive_list(Cli *cli, const char *path, bool verifies) {
    Archive archive;
    bool succeeded = archive_open_to_read(&archive, path) && list(cli, &archive, verifies);
    archive_close(&archive);
    return succeeded;
}
