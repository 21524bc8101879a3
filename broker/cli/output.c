/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tables, records and lines. libsmartcols escapes what is not printable in a
 * cell; colour is used only on a terminal, and not with NO_COLOR. */
#include "broker/cli/output.h"

#include <string.h>
#include <unistd.h>

struct table {
    const struct column *columns;
    struct libscols_table *cells;
    bool colour;
};

static const char *const state_colours[][2] = {
    {"busy", "green"},
    {"drained", "brown"},
    {"failed", "red"},
};

void output_line(FILE *file, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new(nullptr);
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    const bool utf8 = g_get_charset(nullptr);
    for (const char *c = text; *c; c = g_utf8_next_char(c)) {
        const gunichar letter = g_utf8_get_char(c);

        if (utf8 ? g_unichar_isprint(letter) : g_ascii_isprint(*c))
            g_string_append_unichar(line, letter);
        else
            for (const char *byte = c; byte < g_utf8_next_char(c); byte++)
                g_string_append_printf(line, "\\x%02x", (unsigned char)*byte);
    }
    fprintf(file, "%s\n", line->str);
}

void output_json(const json_t *document)
{
    g_autofree char *text = json_dumps(document, JSON_ENSURE_ASCII);

    puts(text);
}

char *output_text(const json_t *value)
{
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    if (json_is_boolean(value))
        return g_strdup(json_is_true(value) ? "yes" : "no");
    if (json_is_number(value))
        return g_strdup_printf("%.15g", json_number_value(value));
    if (json_array_size(value) == 0)
        return g_strdup("-");
    GString *list = g_string_new(nullptr);
    for (size_t i = 0; i < json_array_size(value); i++) {
        g_autofree char *item = output_text(json_array_get(value, i));

        g_string_append(i ? g_string_append_c(list, ',') : list, item);
    }
    return g_string_free(list, false);
}

static char *cell_text(const struct column *column, const json_t *value)
{
    return column->format && value && !json_is_null(value)
               ? column->format(value)
               : output_text(value);
}

struct table *table_new(const struct column *columns)
{
    struct table *table = g_new(struct table, 1);
    const char *no_colour = g_getenv("NO_COLOR");

    table->columns = columns;
    table->cells = scols_new_table();
    table->colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
                    g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    scols_table_enable_colors(table->cells, table->colour);
    scols_table_set_column_separator(table->cells, "  ");
    for (const struct column *column = columns; column->title; column++)
        scols_table_new_column(table->cells, column->title, 0, column->flags);
    return table;
}

static void colour_state(struct libscols_cell *cell)
{
    for (size_t i = 0; i < G_N_ELEMENTS(state_colours); i++)
        if (strcmp(scols_cell_get_data(cell), state_colours[i][0]) == 0)
            scols_cell_set_color(cell, state_colours[i][1]);
}

struct libscols_line *table_add_below(struct table *table,
                                      struct libscols_line *parent,
                                      const json_t *record)
{
    struct libscols_line *line = scols_table_new_line(table->cells, parent);

    for (size_t i = 0; table->columns[i].title; i++) {
        const json_t *value =
            json_is_array(record)
                ? json_array_get(record, i)
                : json_object_get(record, table->columns[i].key);

        scols_line_refer_data(line, i, cell_text(&table->columns[i], value));
        if (table->colour && strcmp(table->columns[i].key, "state") == 0)
            colour_state(scols_line_get_cell(line, i));
    }
    return line;
}

void table_add(struct table *table, const json_t *records)
{
    for (size_t row = 0; row < json_array_size(records); row++)
        table_add_below(table, nullptr, json_array_get(records, row));
}

void table_print(const struct table *table)
{
    scols_print_table(table->cells);
}

void table_free(struct table *table)
{
    scols_unref_table(table->cells);
    g_free(table);
}

void output_record(const struct column *columns, const json_t *record)
{
    int width = 0;

    for (const struct column *column = columns; column->title; column++)
        width = MAX(width, (int)strlen(column->title));
    for (const struct column *column = columns; column->title; column++) {
        g_autofree char *text =
            cell_text(column, json_object_get(record, column->key));

        output_line(stdout, "%-*s  %s", width, column->title, text);
    }
}
