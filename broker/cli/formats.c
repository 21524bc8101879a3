/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The forms and columns that several commands share. */
#include "broker/cli/formats.h"

#include <pwd.h>

#include "broker/cli/records.h"

char *format_time(const json_t *seconds)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_local(json_integer_value(seconds));

    return time ? g_date_time_format(time, "%FT%T") : output_text(seconds);
}

char *format_duration(const json_t *seconds)
{
    const json_int_t all = json_integer_value(seconds);
    g_autofree char *clock = g_strdup_printf(
        "%02lld:%02lld:%02lld", all / 3600 % 24, all / 60 % 60, all % 60);

    return all < 86400 ? g_steal_pointer(&clock)
                       : g_strdup_printf("%lld-%s", all / 86400, clock);
}

char *format_users(const json_t *uids)
{
    if (json_is_integer(uids)) {
        const struct passwd *user = getpwuid(json_integer_value(uids));

        return user ? g_utf8_make_valid(user->pw_name, -1) : output_text(uids);
    }
    g_autoptr(json_t) names = json_array();
    FOR_JSON (uid, uids) {
        g_autofree char *name = format_users(uid);

        json_array_append_new(names, json_string(name));
    }
    return output_text(names);
}

char *format_states(const json_t *states)
{
    GString *text = g_string_new(nullptr);
    const char *state = nullptr;
    const json_t *count = nullptr;

    json_object_foreach ((json_t *)states, state, count)
        if (json_integer_value(count) > 0)
            g_string_append_printf(text, "%s%lld %s", text->len ? ", " : "",
                                   json_integer_value(count), state);
    return g_string_free(text->len ? text : g_string_append(text, "-"), false);
}

char *format_attributes(const json_t *attributes)
{
    GString *text = g_string_new(nullptr);
    const char *name = nullptr;
    const json_t *value = nullptr;

    json_object_foreach ((json_t *)attributes, name, value) {
        g_autofree char *shown =
            json_is_boolean(value)
                ? g_strdup(json_is_true(value) ? "true" : "false")
                : output_text(value);

        g_string_append_printf(text, "%s%s=%s", text->len ? "," : "", name,
                               shown);
    }
    return g_string_free(text->len ? text : g_string_append(text, "-"), false);
}

const struct column event_columns[] = {
    {"TIME", "time", 0, format_time},
    {"ACTION", "action", 0, nullptr},
    {"DEVICE", "device", 0, nullptr},
    {"NODE", "node", 0, nullptr},
    {"JOB", "job", 0, nullptr},
    {"USER", "uid", 0, format_users},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

const struct column type_columns[] = {
    {"FABRIC", "fabric", 0, nullptr},
    {"CLASS", "class", 0, nullptr},
    {"TYPE", "type", 0, nullptr},
    {"TOTAL", "total", SCOLS_FL_RIGHT, nullptr},
    {"STATES", "states", 0, format_states},
    {},
};

const struct column waiting_columns[] = {
    {"WAITING JOBS", "jobs", SCOLS_FL_RIGHT, nullptr},
    {"DEVICES", "devices", SCOLS_FL_RIGHT, nullptr},
    {"TYPE", "type", 0, nullptr},
    {},
};

void format_table(const struct column *columns, const json_t *records)
{
    struct table *table = table_new(columns);

    table_add(table, records);
    table_print(table);
    table_free(table);
}

void format_section(const struct column *columns, const json_t *records)
{
    if (json_array_size(records) > 0)
        putchar('\n');
    format_table(columns, records);
}

void format_list(bool json, const char *key, const struct column *columns,
                 json_t *records)
{
    g_autoptr(json_t) document = json_pack("{sO}", key, records);

    if (json)
        output_json(document);
    else
        format_table(columns, records);
}
