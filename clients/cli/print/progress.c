/* The progress bar. */
#include "clients/cli/print/print.h"

#include <math.h>
#include <time.h>

enum { BAR_COLUMNS = 24 };
static const double redraw_seconds = 0.1;

/* Global, since a process has only one terminal. */
static bool bar_is_shown;

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

ProgressLine progress_start(const char *label, const char *unit) {
    double now = seconds_now();
    return (ProgressLine){label, unit, now, now};
}

void progress_update(ProgressLine *progress, double count, double fraction) {
    double now = seconds_now();
    if (now - progress->drawn_at < redraw_seconds) return;
    progress->drawn_at = now;
    size_t columns = terminal_columns(stderr);
    if (columns == SIZE_MAX) return;

    AUTO_TEXT char *line = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&line, &size));
    fprintf(out, "%s ", progress->label);
    fraction = fmin(fraction, 1);
    if (fraction >= 0) {
        for (int i = 0; i < BAR_COLUMNS; i++) fputs(i < fraction * BAR_COLUMNS ? "█" : "░", out);
        fprintf(out, " %3.0f%%  ", floor(fraction * 100));
    }
    if (progress->unit)
        fprintf(out, "%s %s", format_count(count).text, progress->unit);
    else
        fputs(format_bytes(count).text, out);
    double elapsed = now - progress->started_at;
    if (fraction > 0 && elapsed > 1)
        fprintf(out, ", %s left", format_seconds(ceil(elapsed / fraction - elapsed)).text);
    fclose(out);

    fputc('\r', stderr);
    print_cut(stderr, line, columns - 1);
    fputs("\033[K", stderr);
    bar_is_shown = true;
}

void progress_clear(void) {
    if (bar_is_shown) fputs("\r\033[K", stderr);
    bar_is_shown = false;
}
