/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The devices' records, as in schema/cli/record.json. Every result that is not
 * const is the caller's, and NULL comes with the error. */
#pragma once

#include "broker/cli/client.h"

/* Declares `item` and visits each element of a JSON array. */
#define FOR_JSON(item, array)                                                  \
    for (size_t item##_index = 0; item##_index < json_array_size(array);       \
         item##_index++)                                                       \
        for (json_t *item = json_array_get(array, item##_index); item;         \
             item = nullptr)

/* These two pass over what is absent or of another kind. */
const char *record_text(const json_t *record, const char *key);
json_int_t record_number(const json_t *record, const char *key);
bool record_is(const json_t *record, const char *key, const char *text);

/* Whether a job has the device, or is about to. */
bool record_is_leased(const json_t *record);

/* The array under the key, which is added if there is none. It is borrowed. */
json_t *record_list(json_t *record, const char *key);

bool list_has(const json_t *list, const json_t *value);
/* Appends the borrowed value, unless the list has it. */
void list_add(json_t *list, json_t *value);
json_t *list_of(char *const *words);

json_t *records_all(struct cli *cli, GError **error);

/* By a hostlist of names or UUIDs. */
json_t *records_named(struct cli *cli, const char *names, GError **error);

/* Each field is a list as the user typed it, or NULL for any. */
struct filter {
    char *nodes, *users, *jobs, *types, *states, *enclosures;
};

bool filter_is_empty(const struct filter *filter);
json_t *records_matching(struct cli *cli, const struct filter *filter,
                         GError **error);
