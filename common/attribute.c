/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A name is a plain word and a value is short, so both are safe to show and to
 * quote in SQL. */
#include "common/attribute.h"

#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"

const char *const attribute_built_in[] = {"name",       "class",  "type",
                                          "uuid",       "fabric", "enclosure",
                                          "peer_group", nullptr};

bool attribute_is_valid(const char *name, const json_t *value, struct err *err)
{
    if (!strspn(name, LETTERS) || name[strspn(name, LETTERS "0123456789_")] ||
        strlen(name) > ATTRIBUTE_NAME_MAX)
        return err_set(err,
                       "an attribute's name is a lower-case letter and up to "
                       "%d more, digits or _",
                       ATTRIBUTE_NAME_MAX - 1);
    for (size_t i = 0; attribute_built_in[i]; i++)
        if (strcmp(name, attribute_built_in[i]) == 0)
            return err_set(err, "the attribute %s is built in", name);
    return !value || json_is_number(value) || json_is_boolean(value) ||
           (json_is_string(value) &&
            json_string_length(value) <= ATTRIBUTE_TEXT_MAX) ||
           err_set(err, "%s must be a number, true, false or %d bytes of text",
                   name, ATTRIBUTE_TEXT_MAX);
}

bool attribute_parse(json_t *object, const char *text, struct err *err)
{
    char name[ATTRIBUTE_NAME_MAX + 2];
    const char *equals = strchr(text, '=');

    if (!equals)
        return err_set(err, "an attribute is written NAME=VALUE");
    snprintf(name, sizeof(name), "%.*s", (int)(equals - text), text);
    json_t *value = json_loads(equals + 1, JSON_DECODE_ANY, nullptr);
    if (!json_is_number(value) && !json_is_boolean(value)) {
        json_decref(value);
        value = equals[1] ? json_string(equals + 1) : json_null();
    }
    const bool valid =
        value ? attribute_is_valid(name, equals[1] ? value : nullptr, err)
              : err_set(err, "an attribute's value is not UTF-8");
    if (valid)
        json_object_set(object, name, value);
    json_decref(value);
    return valid;
}

json_t *attribute_parse_list(const struct conf_list *list, struct err *err)
{
    json_t *object = json_object();
    bool ok = true;

    for (size_t i = 0; ok && i < list->count; i++)
        ok = attribute_parse(object, list->items[i], err) &&
             (strchr(list->items[i], '=')[1] ||
              err_set(err, "the attribute %s has no value", list->items[i]));
    if (ok &&
        json_dumpb(object, nullptr, 0, JSON_COMPACT) > ATTRIBUTES_SIZE_MAX)
        ok = err_set(err, "the attributes take more than %d bytes",
                     ATTRIBUTES_SIZE_MAX);
    if (ok)
        return object;
    json_decref(object);
    return nullptr;
}
