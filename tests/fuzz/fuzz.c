/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/fuzz/fuzz.h"

json_t *fuzz_lines(const uint8_t *data, size_t size)
{
    json_t *lines = json_array();

    for (size_t at = 0; at < size;) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        const size_t length = end ? (size_t)(end - data) - at : size - at;
        g_autoptr(json_t) line =
            json_loadb((const char *)data + at, length, 0, nullptr);

        if (json_is_object(line))
            json_array_append(lines, line);
        at += length + 1;
    }
    return lines;
}

const char *fuzz_text(const json_t *line, const char *key)
{
    const char *text = json_string_value(json_object_get(line, key));

    return text ? text : "";
}

int fuzz_number(const json_t *line, const char *key, int count)
{
    return (int)((uint64_t)json_integer_value(json_object_get(line, key)) %
                 (uint64_t)count);
}

static void log_nothing(const char *domain, GLogLevelFlags level,
                        const char *message, void *)
{
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL)) {
        g_log_default_handler(domain, level, message, nullptr);
        abort();
    }
}

const struct conf *fuzz_conf(void)
{
    static char text[] =
        "[broker]\nhost = ctl\n"
        "[fabric ee]\ndriver = expether\nurl = http://127.0.0.1:1\n"
        "[fabric far]\ndriver = expether\nidentify = arrival\n"
        "[hosts ee]\nn1 = 0xa0\nn2 = 0xa1\n[hosts far]\nn2 = 0xa1\n"
        "[lender n2]\nowner = root\n"
        "[device own]\nfabric = ee\nid = mine\nhome = n2\n"
        "[switch s]\ndriver = bridge\n"
        "[links l]\nn1/e = s/p1 10M\nn2/e = s/p2 10M\n"
        "[type a100]\npci_id = 10de:20b0\n[type h100]\npci_id = 10de:2330\n";
    static struct conf *conf;
    struct err err;

    if (!conf) {
        FILE *file = fmemopen(text, strlen(text), "r");

        conf = conf_read(file, "hotgres.conf", &err);
        fclose(file);
        if (!conf)
            g_error("%s", err.text);
        g_log_set_default_handler(log_nothing, nullptr);
    }
    return conf;
}

void fuzz_take(json_t *message)
{
    g_assert(wire_op(message));
    g_assert_cmpuint(json_dumpb(message, nullptr, 0, 0), >, 0);
    json_decref(message);
}
