/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No reply costs more memory or stack than the limits in reply.h allow. */
#include "broker/fabric/reply.h"

#include "broker/fabric/driver.h"

/* Runs before the parser, which would spend 200 bytes on each "{}". */
static bool check_limits(const char *text, size_t length, GError **error)
{
    bool quoted = false;
    int depth = 0;
    int values = 0;

    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == ']' || text[i] == '}')
            depth--;
        else if (text[i] == ',')
            values++;
        else if (text[i] == '[' || text[i] == '{') {
            values++;
            if (++depth > REPLY_DEPTH_MAX)
                return fabric_fail(error, FABRIC_ERROR_DOWN,
                                   "the reply is nested more than %d deep",
                                   REPLY_DEPTH_MAX);
        }
    }
    return values <= REPLY_VALUES_MAX ||
           fabric_fail(error, FABRIC_ERROR_DOWN,
                       "the reply has more than %d values", REPLY_VALUES_MAX);
}

json_t *reply_parse(const char *text, size_t length, GError **error)
{
    json_error_t fault;

    if (!check_limits(text, length, error))
        return NULL;
    json_t *value = json_loadb(text, length, JSON_REJECT_DUPLICATES, &fault);
    if (!value)
        fabric_fail(error, FABRIC_ERROR_DOWN,
                    "the reply is not valid JSON, at byte %d of %zu",
                    fault.position, length);
    return value;
}

const char *reply_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text && *text ? text : NULL;
}

int reply_number(const json_t *object, const char *key)
{
    const json_t *field = json_object_get(object, key);
    const char *text = json_string_value(field);
    uint64_t number = 0;

    if (json_is_integer(field)) {
        number = (uint64_t)json_integer_value(field);
        return number <= INT32_MAX ? (int)number : -1;
    }
    if (!text)
        return -1;
    const bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0,
                                      INT32_MAX, &number, NULL)
               ? (int)number
               : -1;
}
