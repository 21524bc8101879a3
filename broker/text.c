/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Text from fabrics, agents and users is kept short and as valid UTF-8, so that
 * every message that quotes it can be built and sent. */
#include "broker/state.h"

bool text_set(char **field, const char *value)
{
    if (g_strcmp0(*field, value) == 0)
        return false;
    char *copy =
        value ? g_utf8_make_valid(value, strnlen(value, TEXT_MAX)) : nullptr;
    const bool changed = g_strcmp0(*field, copy) != 0;

    g_free(*field);
    *field = copy;
    return changed;
}

void text_share(const char **field, const char *value)
{
    g_autofree char *valid = nullptr;

    text_set(&valid, value);
    if (*field)
        g_ref_string_release((char *)*field);
    *field = valid ? g_ref_string_new_intern(valid) : nullptr;
}

const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static guint hash_folded(const void *key)
{
    guint hash = 5381;

    for (const char *c = key; *c; c++)
        hash = hash * 33 + ((unsigned char)*c | ('a' - 'A'));
    return hash;
}

static gboolean equal_folded(const void *a, const void *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

GHashTable *text_table_new(GDestroyNotify free_key)
{
    return g_hash_table_new_full(hash_folded, equal_folded, free_key, nullptr);
}

int text_find(const char *const *words, const char *word)
{
    for (int i = 0; word && words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}
