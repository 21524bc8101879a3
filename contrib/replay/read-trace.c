/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Prints a trace in one form, in order of submission, with times in seconds
 * from the first job and memory in MiB. It prints all of it or, if any row is
 * wrong, only the cause. */
#include <csv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"
#include "contrib/replay/value.h"

enum field {
    SUBMIT,
    DURATION,
    GPUS,
    CPUS,
    MEMORY,
    FIELDS
};

enum {
    BYTES_MAX = 256 * 1024 * 1024,
    TITLE_ROWS_MAX = 50,
    BARE = -1,
    /* The years 2000 and 2100 as spreadsheets count days. */
    SERIAL_FIRST = 36526,
    SERIAL_LAST = 73051,
    SPAN_MAX = 20 * 365 * 86400,
};

static struct column {
    const char *name, *headings;
    value_reader *read;
    double (*unit_of)(const char *name);
    double most;
} columns[FIELDS] = {
    {"submit", "submit submittime submitted submissiontime arrival arrivaltime",
     value_time, value_time_unit, 1e11},
    {"duration", "duration elapsed elapsedraw runtime", value_duration,
     value_time_unit, 1e9},
    {"gpus", "gpus gpu ngpus numgpu numgpus gpucount", value_number, nullptr,
     1e6},
    {"cpus", "cpus cpu ncpus numcpu numcpus cpucount alloccpus reqcpus cores",
     value_number, nullptr, 1e7},
    {"memory", "memory mem reqmem ram", value_memory, value_memory_unit, 1e10},
};

struct job {
    double value[FIELDS];
};

struct reader {
    struct spelling spelling;
    GPtrArray *cells;
    GArray *jobs;
    int line, rows;
    int found, most_found; /* sets of fields: in the header, in the best row */
    unsigned index[FIELDS], width;
    double unit[FIELDS];
};

static const char *path = "read-trace";

[[noreturn]] static G_GNUC_PRINTF(2, 3) void die(int line, const char *format,
                                                 ...)
{
    va_list args;

    va_start(args, format);
    fprintf(stderr, line ? "%s:%d: " : "%s: ", path, line);
    fprintf(stderr, "%s\n", g_strdup_vprintf(format, args));
    va_end(args);
    exit(1);
}

/* "Submit time (s)" becomes "submittimes". */
static char *plain(const char *heading)
{
    GString *letters = g_string_new(nullptr);

    for (const char *c = heading; *c; c++)
        if (g_ascii_isalnum(*c) || *c & 0x80)
            g_string_append_c(letters, g_ascii_tolower(*c));
    return g_string_free(letters, false);
}

/* The unit that a heading gives the column, BARE if it gives none, or 0 if it
 * does not name the column. */
static double unit_in(const char *heading, const struct column *column)
{
    g_auto(GStrv) names = g_strsplit(column->headings, " ", -1);
    g_autofree char *word = plain(heading);

    for (char **name = names; *name; name++) {
        if (!g_str_has_prefix(word, *name))
            continue;
        const char *rest = word + strlen(*name);
        if (!*rest)
            return BARE;
        if (column->unit_of && column->unit_of(rest) > 0)
            return column->unit_of(rest);
    }
    return 0;
}

static bool has_header(const struct reader *r)
{
    return r->found == (1 << FIELDS) - 1;
}

static void read_header(struct reader *r)
{
    const char *twice = nullptr;

    r->found = 0;
    r->width = r->cells->len;
    for (unsigned cell = 0; cell < r->cells->len; cell++) {
        for (int field = 0; field < FIELDS; field++) {
            const double unit = unit_in(r->cells->pdata[cell], &columns[field]);

            if (unit == 0)
                continue;
            twice = r->found & 1 << field ? columns[field].name : twice;
            r->found |= 1 << field;
            r->index[field] = cell;
            r->unit[field] = unit;
        }
    }
    if (twice && has_header(r))
        die(r->line, "two columns could be %s: give --column %s=HEADING", twice,
            twice);
    if (__builtin_popcount(r->found) > __builtin_popcount(r->most_found))
        r->most_found = r->found;
}

static const char *cell_of(const struct reader *r, int field)
{
    return r->index[field] < r->cells->len ? r->cells->pdata[r->index[field]]
                                           : "";
}

static void read_job(struct reader *r)
{
    struct job job;

    if (r->cells->len > r->width)
        die(r->line, "%u cells under %u headings", r->cells->len, r->width);
    for (int field = 0; field < FIELDS; field++) {
        const struct column *column = &columns[field];
        const char *text = cell_of(r, field);
        const char *fault =
            *text ? column->read(text, &r->spelling, fabs(r->unit[field]),
                                 &job.value[field])
                  : "is empty";

        if (fault || job.value[field] > column->most)
            die(r->line, "%s \"%.60s\" %s", column->name,
                g_strescape(text, nullptr), fault ? fault : "is too large");
    }
    g_array_append_val(r->jobs, job);
}

static void on_cell(void *text, size_t length, void *data)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", (long)length);
    char *cell = g_utf8_normalize(valid, -1, G_NORMALIZE_NFKC);

    g_ptr_array_add(((struct reader *)data)->cells, g_strstrip(cell));
}

/* Empty rows, comments and repeats of the header hold no job. */
static void on_row(int, void *data)
{
    struct reader *r = data;
    GPtrArray *cells = r->cells;

    while (cells->len > 0 && !*(char *)cells->pdata[cells->len - 1])
        g_ptr_array_remove_index(cells, cells->len - 1);
    if (cells->len == 0)
        return;
    if (!has_header(r)) {
        r->rows++;
        read_header(r);
    } else if (*(char *)cells->pdata[0] != '#' &&
               (!g_ascii_isalpha(*cell_of(r, GPUS)) ||
                unit_in(cell_of(r, GPUS), &columns[GPUS]) == 0)) {
        read_job(r);
    }
    g_ptr_array_set_size(cells, 0);
}

/* False if the text has no header when this separates its cells. */
static bool read_with(struct reader *r, const char *text, char separator)
{
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT_FINI);
    csv_set_delim(&parser, separator);
    r->spelling.commas = separator == ',';
    r->rows = r->line = 0;
    g_ptr_array_set_size(r->cells, 0);
    while (*text && (has_header(r) || r->rows < TITLE_ROWS_MAX)) {
        size_t length = strcspn(text, "\r\n");

        length += g_str_has_prefix(text + length, "\r\n") ? 2 : !!text[length];
        r->line++;
        csv_parse(&parser, text, length, on_cell, on_row, r);
        text += length;
    }
    if (csv_fini(&parser, on_cell, on_row, r) != 0 && has_header(r))
        die(r->line, "a quotation mark is never closed");
    csv_free(&parser);
    return has_header(r);
}

/* Text is UTF-8, or UTF-16 behind a byte order mark. */
static char *load(void)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *text = nullptr;
    struct stat status;
    size_t length = 0;

    if (stat(path, &status) == 0 && status.st_size > BYTES_MAX)
        die(0, "larger than %d MiB: keep a part of it", BYTES_MAX >> 20);
    if (!g_file_get_contents(path, &text, &length, &error))
        die(0, "%s", error->message);
    if (g_str_has_prefix(text, "\xff\xfe") ||
        g_str_has_prefix(text, "\xfe\xff")) {
        g_autofree char *wide = text;

        text = g_convert(wide, (long)length, "UTF-8", "UTF-16", nullptr,
                         &length, nullptr);
    }
    if (!text || strlen(text) != length)
        die(0, "this is not text: save it as CSV in UTF-8");
    return g_strdup(text + text_bom(text));
}

static void read_file(struct reader *r)
{
    g_autofree char *text = load();
    int missing = 0;

    for (const char *separator = ",;\t|"; *separator; separator++)
        if (read_with(r, text, *separator))
            break;
    while (r->most_found & 1 << missing)
        missing++;
    if (!has_header(r))
        die(0, "no column is headed %s: give --column %s=HEADING",
            columns[missing].name, columns[missing].name);
    if (r->jobs->len == 0)
        die(0, "there is no job");
}

/* FIELD=HEADING, where a heading may end in its unit as usual. */
static void rename_column(const char *setting)
{
    g_auto(GStrv) pair = g_strsplit(setting, "=", 2);

    for (struct column *c = columns; pair[0] && c < columns + FIELDS; c++) {
        if (!pair[1] || !*pair[1] || strcmp(pair[0], c->name) != 0)
            continue;
        g_auto(GStrv) words = g_strsplit_set(pair[1], " _-([", -1);
        g_autofree char *unit = plain(words[g_strv_length(words) - 1]);
        char *heading = plain(pair[1]);
        if (words[1] && c->unit_of && c->unit_of(unit) > 0)
            heading[strlen(heading) - strlen(unit)] = '\0';
        c->headings = heading;
        return;
    }
    die(0, "--column takes submit, duration, gpus, cpus or memory=HEADING");
}

static int compare_jobs(const void *left, const void *right)
{
    const double *a = ((const struct job *)left)->value;
    const double *b = ((const struct job *)right)->value;

    return (a[SUBMIT] > b[SUBMIT]) - (a[SUBMIT] < b[SUBMIT]);
}

/* The jobs are in order. */
static void check_times(const struct reader *r)
{
    const struct job *jobs = &g_array_index(r->jobs, struct job, 0);
    const double first = jobs[0].value[SUBMIT];
    const double last = jobs[r->jobs->len - 1].value[SUBMIT];

    if (r->unit[SUBMIT] == BARE && first >= SERIAL_FIRST && last < SERIAL_LAST)
        die(0,
            "submit times such as %g could be a spreadsheet's days: head the "
            "column \"submit (days)\" or \"submit (s)\"",
            first);
    if (last - first > SPAN_MAX)
        die(0, "the submit times span over 20 years: are they in one unit?");
}

int main(int argc, char **argv)
{
    struct reader r = {.cells = g_ptr_array_new_with_free_func(g_free),
                       .jobs = g_array_new(false, false, sizeof(struct job))};
    char **renames = nullptr;
    char *decimal = nullptr;
    const GOptionEntry options[] = {
        {"column", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &renames, "", ""},
        {"decimal", 0, 0, G_OPTION_ARG_FILENAME, &decimal, "", ""},
        {"time-format", 0, 0, G_OPTION_ARG_FILENAME, &r.spelling.time_format,
         "", ""},
        {},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("FILE");

    g_option_context_add_main_entries(context, options, nullptr);
    if (!g_option_context_parse(context, &argc, &argv, nullptr) || argc != 2)
        die(0, "see hotgres-replay(8) for the usage");
    path = argv[1];
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        die(0, "--decimal takes . or ,");
    if (decimal)
        r.spelling.decimal = *decimal;
    for (char **rename = renames; rename && *rename; rename++)
        rename_column(*rename);
    read_file(&r);
    g_array_sort(r.jobs, compare_jobs);
    check_times(&r);
    const struct job *jobs = &g_array_index(r.jobs, struct job, 0);
    puts("submit,duration,gpus,cpus,memory");
    for (const struct job *job = jobs; job < jobs + r.jobs->len; job++)
        printf("%.3f,%.3f,%.10g,%.10g,%.0f\n",
               job->value[SUBMIT] - jobs->value[SUBMIT], job->value[DURATION],
               job->value[GPUS], job->value[CPUS], job->value[MEMORY]);
    return 0;
}
