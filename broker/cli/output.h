/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that the commands print goes through here, so that no text from the
 * broker can steer a terminal. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <libsmartcols.h>

/* A column that shows one field of each record. */
struct column {
    const char *title, *key;
    int flags; /* SCOLS_FL_* */
    /* Returns new text for a value that is not null. NULL: output_text(). */
    char *(*format)(const json_t *value);
};

/* Prints a line, with control characters as \xNN. */
void output_line(FILE *file, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Prints a document in ASCII, on one line. */
void output_json(const json_t *document);

/* New text for any value: "-" for none, and arrays joined by commas. */
char *output_text(const json_t *value);

/* The columns end with one that has no title, and must outlive the table. */
struct table *table_new(const struct column *columns);
/* A record is an object, or an array in the order of the columns. */
void table_add(struct table *table, const json_t *records);
/* Adds one record to a tree. The parent is NULL, or an earlier result. */
struct libscols_line *table_add_below(struct table *table,
                                      struct libscols_line *parent,
                                      const json_t *record);
void table_print(const struct table *table);
void table_free(struct table *table);

/* Prints one record, a column to a line. */
void output_record(const struct column *columns, const json_t *record);
