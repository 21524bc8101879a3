/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading the JSON of a manager that is not trusted to make sense. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

enum {
    REPLY_BYTES_MAX = 64 * 1024 * 1024,
    REPLY_VALUES_MAX = 2 * 1000 * 1000,
    REPLY_DEPTH_MAX = 32,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* The result is the caller's. The error is FABRIC_ERROR_DOWN, and quotes
 * nothing of the text. */
json_t *reply_parse(const char *text, size_t length, GError **error);

/* A list of objects under one key of a reply. As JSON values a large fabric's
 * would take hundreds of megabytes, so they are lent out one at a time. */
struct reply_records {
    const char *key;
    bool (*take)(void *data, const json_t *record, GError **error);
    void *data;
    size_t count; /* taken so far */
};

/* As reply_parse(), but the result has {} in place of each record. */
json_t *reply_parse_records(const char *text, size_t length,
                            struct reply_records *records, GError **error);

/* Declares `item` and visits each element of what may be an array. */
#define REPLY_EACH(item, array)                                                \
    for (size_t item##_index = 0; item##_index < json_array_size(array);       \
         item##_index++)                                                       \
        for (json_t *item = json_array_get(array, item##_index); item;         \
             item = nullptr)

/* Whether a field has that text, in any letter case. */
bool reply_is(const json_t *object, const char *key, const char *text);

/* From two fields of up to four hex digits, with 0x or without; else 0. */
uint32_t reply_pci_id(const json_t *object, const char *vendor_key,
                      const char *device_key);

/* A field's text; NULL when it is absent, empty or no string. */
const char *reply_text(const json_t *object, const char *key);

/* A field that is a whole number, or one written in decimal or as 0x...; -1
 * when it is neither, or not between 0 and INT32_MAX. */
int reply_number(const json_t *object, const char *key);
