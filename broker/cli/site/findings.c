/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every warning and error carries a remedy. */
#include "broker/cli/site/findings.h"

#include <string.h>

static const char *const level_names[] = {"ok", "warning", "error"};

static json_t *any_text(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : nullptr;

    return valid ? json_string(valid) : json_null();
}

static void add(json_t *findings, enum level level, const char *topic,
                const char *remedy, const char *message, bool automatic)
{
    json_array_append_new(
        findings, json_pack("{ss ss so so sb}", "level", level_names[level],
                            "topic", topic, "message", any_text(message),
                            "remedy", any_text(remedy), "setup", automatic));
}

void finding_add(json_t *findings, enum level level, const char *topic,
                 const char *remedy, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    add(findings, level, topic, remedy, message, false);
}

void finding_mended(json_t *findings, const char *topic,
                    const struct site_line *line, const char *format, ...)
{
    g_autofree char *remedy =
        line->raw
            ? g_strdup_printf("make %s:%d read:\n%s", line->file->path,
                              line->number, line->text)
            : g_strdup_printf("add to %s:\n%s", line->file->path, line->text);
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    add(findings, LEVEL_ERROR, topic, remedy, message, true);
}

static size_t count(const json_t *findings, const char *key, const char *value)
{
    size_t total = 0;

    for (size_t i = 0; i < json_array_size(findings); i++)
        total += strcmp(value, json_string_value(json_object_get(
                                   json_array_get(findings, i), key))) == 0;
    return total;
}

void finding_pass(json_t *findings, const char *topic, const char *message)
{
    if (count(findings, "topic", topic) == 0)
        add(findings, LEVEL_OK, topic, nullptr, message, false);
}

size_t findings_count(const json_t *findings, enum level level)
{
    return count(findings, "level", level_names[level]);
}
