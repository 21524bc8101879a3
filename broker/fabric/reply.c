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

static json_t *parse(const char *text, size_t length, GError **error)
{
    json_error_t fault;
    json_t *value = json_loadb(text, length, JSON_REJECT_DUPLICATES, &fault);
    if (!value)
        fabric_fail(error, FABRIC_ERROR_DOWN,
                    "the reply is not valid JSON, at byte %d of %zu",
                    fault.position, length);
    return value;
}

json_t *reply_parse(const char *text, size_t length, GError **error)
{
    return check_limits(text, length, error) ? parse(text, length, error)
                                             : nullptr;
}

/* The index after the string, object or array that begins at `at`. */
static size_t end_of(const char *text, size_t length, size_t at)
{
    bool quoted = false;
    int depth = 0;

    do {
        if (text[at] == '"')
            quoted = !quoted;
        else if (quoted)
            at += text[at] == '\\';
        else if (text[at] == '[' || text[at] == '{')
            depth++;
        else if (text[at] == ']' || text[at] == '}')
            depth--;
    } while (++at < length && (quoted || depth > 0));
    return MIN(at, length);
}

/* Hands over the objects of the array at *at, and leaves {} for each. */
static bool take_records(const char *text, size_t length, size_t *at,
                         struct reply_records *records, GString *rest,
                         GError **error)
{
    g_string_append_c(rest, text[(*at)++]);
    while (*at < length && text[*at] != ']') {
        if (text[*at] != '{') {
            g_string_append_c(rest, text[(*at)++]);
            continue;
        }
        const size_t end = end_of(text, length, *at);
        g_autoptr(json_t) record = parse(text + *at, end - *at, error);
        if (!record || !records->take(records->data, record, error))
            return false;
        records->count++;
        g_string_append(rest, "{}");
        *at = end;
    }
    return true;
}

/* Copies the text to `rest`, less the records. Whether that is well formed is
 * for the parser to say. */
static bool split(const char *text, size_t length,
                  struct reply_records *records, GString *rest, GError **error)
{
    g_autofree char *key = g_strdup_printf("\"%s\"", records->key);
    bool after_key = false;
    int depth = 0;

    for (size_t at = 0; at < length;) {
        const char first = text[at];
        const size_t end = first == '"' ? end_of(text, length, at) : at + 1;

        depth +=
            (first == '{' || first == '[') - (first == '}' || first == ']');
        if (first == '[' && depth == 2 && after_key) {
            if (!take_records(text, length, &at, records, rest, error))
                return false;
            continue;
        }
        if (first == '"' && depth == 1)
            after_key = end - at == strlen(key) &&
                        memcmp(text + at, key, end - at) == 0;
        g_string_append_len(rest, text + at, (ssize_t)(end - at));
        at = end;
    }
    return true;
}

json_t *reply_parse_records(const char *text, size_t length,
                            struct reply_records *records, GError **error)
{
    g_autoptr(GString) rest = g_string_new(nullptr);

    if (!check_limits(text, length, error) ||
        !split(text, length, records, rest, error))
        return nullptr;
    g_autoptr(json_t) reply = parse(rest->str, rest->len, error);
    const json_t *list = json_object_get(reply, records->key);
    const bool taken = records->count > 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);

        if (taken && json_is_object(item))
            continue;
        if (!records->take(records->data, item, error))
            return nullptr;
        records->count++;
    }
    return g_steal_pointer(&reply);
}

const char *reply_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text && *text ? text : nullptr;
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
                                      INT32_MAX, &number, nullptr)
               ? (int)number
               : -1;
}

bool reply_is(const json_t *object, const char *key, const char *text)
{
    return fabric_same_id(reply_text(object, key), text);
}

static bool read_hex(const char *text, uint64_t *number)
{
    return text && g_ascii_string_to_unsigned(
                       text + (g_ascii_strncasecmp(text, "0x", 2) == 0 ? 2 : 0),
                       16, 0, UINT16_MAX, number, nullptr);
}

uint32_t reply_pci_id(const json_t *object, const char *vendor_key,
                      const char *device_key)
{
    uint64_t vendor = 0;
    uint64_t device = 0;

    return read_hex(reply_text(object, vendor_key), &vendor) && vendor &&
                   read_hex(reply_text(object, device_key), &device)
               ? (uint32_t)(vendor << 16 | device)
               : 0;
}
