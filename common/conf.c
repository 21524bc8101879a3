/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads hotgres.conf. Every key is in a table here; anything else is refused
 * with its line. Line ends, a BOM, spacing and letter case change nothing. */
#include "common/conf.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/conf_check.h"
#include "common/text.h"
#include "common/topo.h"

enum {
    LINES_MAX = 200000,
    HEADER_MAX = 49, /* inih cuts a longer one silently */
    LINE_LENGTH_MAX = 1024,
    FABRICS_MAX = 4096,
    SWITCHES_MAX = 4096,
};

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define SPACE " \t\r\n"

/* inih reports keys only, so the reader adds this one after each header. */
#define HEADER_KEY "\x01"

enum kind {
    TEXT,
    PATH,
    NUMBER,
    CHOICE,
    LIST,
    PCI_ID
};

struct key {
    const char *name;
    size_t offset;
    enum kind kind;
    bool required;
    const char *fallback;
    int max;                    /* of a NUMBER, whose least value is 1 */
    const char *const *choices; /* in the order of the field's enum */
};

const char *const conf_peer_names[] = {"switch", "nvlink", "ring", "none",
                                       nullptr};
static const char *const identify_names[] = {"port", "arrival", nullptr};
static const char *const switch_names[] = {"on", "off", nullptr};
static const char *const driver_names[] = {"none", "bridge", nullptr};
static const char *const consent_names[] = {"off", "on", nullptr};
static const char *const clear_names[] = {"auto", "none", nullptr};

#define KEY(section, field, ...)                                               \
    {.name = #field,                                                           \
     .offset = offsetof(struct conf_##section, field),                         \
     .kind = __VA_ARGS__}

static const struct key broker_keys[] = {
    KEY(broker, host, TEXT, .required = true),
    KEY(broker, port, NUMBER, .fallback = "6830", .max = 65535),
    KEY(broker, user, TEXT, .fallback = "hotgres"),
    KEY(broker, slurm_user, TEXT, .fallback = "slurm"),
    KEY(broker, admins, LIST),
    KEY(broker, state_dir, PATH, .fallback = "/var/lib/hotgres"),
    KEY(broker, standby, TEXT),
    KEY(broker, database_file, PATH),
    KEY(broker, fence_command, PATH),
    KEY(broker, fence_after, NUMBER, .fallback = "300", .max = 86400),
    KEY(broker, fence_timeout, NUMBER, .fallback = "60", .max = 3600),
    KEY(broker, munge_socket, PATH),
    KEY(broker, attach_timeout, NUMBER, .fallback = "60", .max = 300),
    KEY(broker, detach_timeout, NUMBER, .fallback = "60", .max = 3600),
    KEY(broker, steering, CHOICE, .choices = switch_names),
    KEY(broker, history_limit, NUMBER, .fallback = "100000", .max = 1000000),
    KEY(broker, metrics, CHOICE, .choices = switch_names),
    KEY(broker, metrics_address, LIST, .fallback = "127.0.0.1"),
    KEY(broker, circuit_network, TEXT, .fallback = "198.18.0.0/16"),
    KEY(broker, metrics_port, NUMBER, .fallback = "6831", .max = 65535),
    {},
};

static const struct key fabric_keys[] = {
    KEY(fabric, driver, TEXT, .required = true),
    KEY(fabric, url, TEXT),
    KEY(fabric, user, TEXT),
    KEY(fabric, password_file, PATH),
    KEY(fabric, ca_file, PATH),
    KEY(fabric, apply_url, TEXT),
    KEY(fabric, command, PATH),
    KEY(fabric, dialect, TEXT),
    KEY(fabric, timeout, NUMBER, .fallback = "30", .max = 3600),
    KEY(fabric, host_limit, NUMBER, .max = 64),
    KEY(fabric, identify, CHOICE, .choices = identify_names),
    KEY(fabric, ignore, LIST),
    {},
};

static const struct key type_keys[] = {
    KEY(type, pci_id, PCI_ID, .required = true),
    KEY(type, class, CHOICE, .choices = class_names),
    KEY(type, clear, CHOICE, .choices = clear_names),
    KEY(type, char_drivers, LIST),
    KEY(type, attributes, LIST),
    {},
};

static const struct key device_keys[] = {
    KEY(device, fabric, TEXT, .required = true),
    KEY(device, id, TEXT, .required = true),
    KEY(device, type, TEXT),
    KEY(device, attributes, LIST),
    KEY(device, home, TEXT),
    {},
};

static const struct key lender_keys[] = {
    KEY(lender, owner, TEXT, .required = true),
    KEY(lender, lend, CHOICE, .choices = consent_names),
    KEY(lender, settle, NUMBER, .fallback = "300", .max = 86400),
    KEY(lender, grace, NUMBER, .fallback = "10", .max = 600),
    KEY(lender, cpu_limit, NUMBER, .fallback = "20", .max = 100),
    KEY(lender, vram_limit, NUMBER, .fallback = "1024", .max = 1 << 20),
    KEY(lender, vram, CHOICE, .choices = switch_names),
    KEY(lender, hours, LIST),
    {},
};

static const struct key port_keys[] = {
    KEY(port, node_name, TEXT),
    KEY(port, id, TEXT),
    {},
};

static const struct key bridge_keys[] = {
    KEY(bridge, driver, CHOICE, .choices = driver_names),
    {},
};

static const struct key enclosure_keys[] = {
    KEY(enclosure, id, TEXT),
    KEY(enclosure, devices, LIST),
    KEY(enclosure, peer, CHOICE, .choices = conf_peer_names),
    {},
};

static const struct key group_keys[] = {
    KEY(group, kind, CHOICE, .required = true, .choices = conf_peer_names),
    KEY(group, devices, LIST),
    KEY(group, enclosures, LIST),
    {},
};

static const struct key link_keys[] = {
    KEY(link, from, TEXT),
    KEY(link, to, TEXT),
    {},
};

/* A kind of section that may stand many times, each under its own name. */
struct table {
    const char *word;
    const struct key *keys;
    size_t array, count; /* offsets in struct conf */
    size_t size, max;
};

#define TABLE(word, section, max)                                              \
    {word,                                                                     \
     section##_keys,                                                           \
     offsetof(struct conf, section##s),                                        \
     offsetof(struct conf, section##_count),                                   \
     sizeof(struct conf_##section),                                            \
     max}

static const struct table tables[] = {
    TABLE("hosts", port, LINES_MAX),
    TABLE("links", link, LINES_MAX),
    TABLE("fabric", fabric, FABRICS_MAX),
    TABLE("type", type, CONF_TYPES_MAX),
    TABLE("device", device, LINES_MAX),
    TABLE("lender", lender, LINES_MAX),
    TABLE("switch", bridge, SWITCHES_MAX),
    TABLE("enclosure", enclosure, LINES_MAX),
    TABLE("peers", group, LINES_MAX),
};
static const struct table *const ports = &tables[0];
static const struct table *const links = &tables[1];

struct parser {
    struct conf *conf;
    FILE *file;
    struct err *err;
    bool failed, after_header;
    int line;
    json_t *headers; /* each header so far, in lower case, to its line */
    char header[HEADER_MAX + 1];
    const struct table *lines; /* of a section whose lines are each an entry */
    char lines_name[HEADER_MAX + 1];
    struct conf_section *section;
    const struct key *keys;
    int given[32]; /* the line of each key of this section */
};

#define REFUSE(p, ...) conf_refuse((p)->conf, (p)->line, (p)->err, __VA_ARGS__)

static void *field_of(void *base, size_t offset)
{
    return (char *)base + offset;
}

static bool copy_text(struct parser *p, char **field, const char *text)
{
    *field = strdup(text);
    return *field || REFUSE(p, "out of memory");
}

static bool is_name(const char *text)
{
    const char *end = text;

    while (isalnum((unsigned char)*end) || (*end && strchr("_-.", *end)))
        end++;
    return end > text && !*end;
}

static bool set_number(struct parser *p, const struct key *key, int *field,
                       const char *value)
{
    char *end = nullptr;
    const long number = strtol(value, &end, 10);

    if (*end || number < 1 || number > key->max)
        return REFUSE(p, "%s must be a whole number from 1 to %d, not \"%s\"",
                      key->name, key->max, value);
    *field = (int)number;
    return true;
}

static bool set_choice(struct parser *p, const struct key *key, int *field,
                       const char *value)
{
    char names[128] = "";

    for (int i = 0; key->choices[i]; i++) {
        const size_t used = strlen(names);

        if (strcasecmp(key->choices[i], value) == 0) {
            *field = i;
            return true;
        }
        snprintf(names + used, sizeof(names) - used, "%s%s", i ? " or " : "",
                 key->choices[i]);
    }
    return REFUSE(p, "%s must be %s, not \"%s\"", key->name, names, value);
}

static bool set_pci_id(struct parser *p, uint32_t *field, const char *value)
{
    static const char hex[] = "0123456789abcdefABCDEF";

    if (strspn(value, hex) != 4 || value[4] != ':' ||
        strspn(value + 5, hex) != 4 || value[9])
        return REFUSE(p, "pci_id must look like 10de:20b0, not \"%s\"", value);
    *field = (uint32_t)(strtoul(value, nullptr, 16) << 16 |
                        strtoul(value + 5, nullptr, 16));
    return true;
}

static bool add_items(struct parser *p, struct conf_list *list,
                      const char *value)
{
    while (*(value += strspn(value, "," SPACE))) {
        const size_t length = strcspn(value, "," SPACE);
        char **items =
            reallocarray(list->items, list->count + 1, sizeof(*items));

        if (items)
            list->items = items;
        if (!items || !(items[list->count++] = strndup(value, length)))
            return REFUSE(p, "out of memory");
        value += length;
    }
    return true;
}

static bool set_value(struct parser *p, const struct key *key,
                      const char *value)
{
    void *field = field_of(p->section, key->offset);

    if (key->kind == LIST)
        return add_items(p, field, value);
    if (!*value)
        return REFUSE(p, "%s has no value", key->name);
    if (key->kind == NUMBER)
        return set_number(p, key, field, value);
    if (key->kind == CHOICE)
        return set_choice(p, key, field, value);
    if (key->kind == PCI_ID)
        return set_pci_id(p, field, value);
    if (key->kind == PATH && *value != '/')
        return REFUSE(p, "%s must be an absolute path, not \"%s\"", key->name,
                      value);
    return copy_text(p, field, value);
}

static bool close_section(struct parser *p)
{
    for (size_t i = 0; p->keys && p->keys[i].name; i++) {
        const struct key *key = &p->keys[i];

        if (!p->given[i] && key->required)
            return conf_refuse(p->conf, p->section->line, p->err,
                               "[%s] lacks %s", p->header, key->name);
        if (!p->given[i] && key->fallback && !set_value(p, key, key->fallback))
            return false;
    }
    memset(p->given, 0, sizeof(p->given));
    p->keys = nullptr;
    p->lines = nullptr;
    return true;
}

static bool add_section(struct parser *p, const struct table *table,
                        const char *name)
{
    void **array = field_of(p->conf, table->array);
    size_t *count = field_of(p->conf, table->count);

    if (*count == table->max)
        return REFUSE(p, "more than %zu [%s] sections", table->max,
                      table->word);
    if ((*count & (*count - 1)) == 0) {
        void *grown = reallocarray(*array, 2 * *count + 1, table->size);

        if (!grown)
            return REFUSE(p, "out of memory");
        *array = grown;
    }
    p->section = field_of(*array, (*count)++ * table->size);
    memset(p->section, 0, table->size);
    p->section->line = p->line;
    return copy_text(p, &p->section->name, name);
}

static bool note_header(struct parser *p, const char *word, const char *name)
{
    char folded[2 * sizeof(p->header)];

    snprintf(folded, sizeof(folded), "%s %s", word, name);
    for (char *c = folded; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const json_t *earlier = json_object_get(p->headers, folded);
    if (earlier)
        return REFUSE(p, "[%s] already stands on line %d", p->header,
                      (int)json_integer_value(earlier));
    json_object_set_new(p->headers, folded, json_integer(p->line));
    return true;
}

static bool open_section(struct parser *p, const char *header)
{
    char word[HEADER_MAX + 1] = "";
    char name[HEADER_MAX + 1] = "";
    char extra[2];

    if (!close_section(p))
        return false;
    snprintf(p->header, sizeof(p->header), "%s", header);
    const int words = sscanf(header, "%49s %49s %1s", word, name, extra);
    if (!note_header(p, word, name))
        return false;
    if (strcasecmp(word, "broker") == 0) {
        p->section = &p->conf->broker.section;
        p->section->line = p->line;
        p->keys = broker_keys;
        return words == 1 || REFUSE(p, "[broker] takes no name");
    }
    for (const struct table *t = tables; t < tables + LENGTH(tables); t++) {
        if (strcasecmp(word, t->word) != 0)
            continue;
        if (words != 2 || !is_name(name))
            return REFUSE(p,
                          "write [%s NAME], with a name of letters, "
                          "digits, '_', '-' and '.'",
                          t->word);
        if (t == ports || t == links) {
            p->lines = t;
            return memcpy(p->lines_name, name, sizeof(name)) != nullptr;
        }
        p->keys = t->keys;
        return add_section(p, t, name);
    }
    return REFUSE(
        p,
        "unknown section [%s]; there are [broker], [fabric], "
        "[hosts], [type], [device], [lender], [switch], [enclosure], [peers] "
        "and [links]",
        header);
}

static bool add_line(struct parser *p, const char *name, const char *value)
{
    return add_section(p, p->lines, p->lines_name) &&
           set_value(p, &p->lines->keys[0], name) &&
           set_value(p, &p->lines->keys[1], value);
}

static bool add_port(struct parser *p, const char *node, const char *id)
{
    if (!is_name(node))
        return REFUSE(p, "\"%s\" is not the name of one node", node);
    if (!*id)
        return REFUSE(p, "%s has no id", node);
    return add_line(p, node, id);
}

static bool add_link(struct parser *p, const char *from, const char *to)
{
    return *from && *to ? add_line(p, from, to)
                        : REFUSE(p, "a link needs two ends and a rate");
}

static bool set_key(struct parser *p, const char *name, const char *value)
{
    if (!p->keys)
        return REFUSE(p, "%s stands before any [section]", name);
    for (size_t i = 0; p->keys[i].name; i++) {
        if (strcasecmp(p->keys[i].name, name) != 0)
            continue;
        if (p->given[i] && p->keys[i].kind != LIST)
            return REFUSE(p, "%s was already set on line %d", p->keys[i].name,
                          p->given[i]);
        p->given[i] = p->line;
        return set_value(p, &p->keys[i], value);
    }
    return REFUSE(p, "unknown key %s in [%s]", name, p->header);
}

static int on_key(void *parser, const char *header, const char *name,
                  const char *value)
{
    struct parser *p = parser;
    const size_t length = strlen(value);
    char bare[LINE_LENGTH_MAX];

    if (length >= 2 && strchr("\"'", *value) && value[length - 1] == *value) {
        snprintf(bare, sizeof(bare), "%.*s", (int)length - 2, value + 1);
        value = bare;
    }
    if (strcmp(name, HEADER_KEY) == 0)
        p->failed = !open_section(p, header);
    else if (p->lines == ports)
        p->failed = !add_port(p, name, value);
    else if (p->lines == links)
        p->failed = !add_link(p, name, value);
    else
        p->failed = !set_key(p, name, value);
    return 1;
}

/* Cuts the comment and the spacing off a line. inih would take an indented
 * line for the rest of the last, and knows no '#' after a value. */
static char *strip(char *text)
{
    char *end = text += strspn(text, SPACE);

    while (*end &&
           !(strchr("#;", *end) && (end == text || strchr("]" SPACE, end[-1]))))
        end++;
    while (end > text && strchr(SPACE, end[-1]))
        end--;
    *end = '\0';
    return text;
}

static bool check_line(struct parser *p, const char *text, size_t room)
{
    const size_t length = strlen(text);

    if (p->line > LINES_MAX)
        return REFUSE(p, "the file has more than %d lines", LINES_MAX);
    if (length >= room)
        return REFUSE(p, "the line is longer than %zu characters", room - 1);
    if (*text == '[' && strcspn(text, "]") != length - 1)
        return REFUSE(p, "a section's line must end at its ']'");
    if (*text == '[' && length > HEADER_MAX + 2)
        return REFUSE(p, "a section's name is longer than %d characters",
                      HEADER_MAX);
    if (*text && *text != '[' && text[strcspn(text, "=:")] != '=')
        return REFUSE(p, "expected KEY = VALUE or [SECTION]");
    return true;
}

static char *read_line(char *line, int room, void *parser)
{
    struct parser *p = parser;
    char raw[LINE_LENGTH_MAX];

    if (p->after_header) {
        p->after_header = false;
        snprintf(line, (size_t)room, HEADER_KEY "=");
        return line;
    }
    if (p->failed || !fgets(raw, sizeof(raw), p->file))
        return nullptr;
    const size_t bom = ++p->line == 1 ? text_bom(raw) : 0;
    if (!strchr(raw, '\n') && !feof(p->file)) {
        p->failed = !REFUSE(p, "the line is too long, or is not UTF-8 text");
        return nullptr;
    }
    const char *text = strip(raw + bom);
    p->failed = !check_line(p, text, (size_t)room - 2);
    if (p->failed)
        return nullptr;
    p->after_header = *text == '[';
    return memcpy(line, text, strlen(text) + 1);
}

static bool parse(struct parser *p)
{
    const int status = ini_parse_stream(read_line, p, on_key, p);

    if (p->failed)
        return false;
    if (ferror(p->file))
        return err_set(p->err, "%s: %s", p->conf->path, strerror(errno));
    if (status != 0)
        return REFUSE(p, "the file is not made of sections and keys");
    return close_section(p) && conf_check(p->conf, p->err);
}

struct conf *conf_read(FILE *file, const char *path, struct err *err)
{
    struct parser p = {.conf = calloc(1, sizeof(*p.conf)),
                       .file = file,
                       .err = err,
                       .headers = json_object()};
    const bool ok = p.conf && p.headers && (p.conf->path = strdup(path))
                        ? parse(&p)
                        : err_set(err, "out of memory");

    json_decref(p.headers);
    if (ok)
        return p.conf;
    conf_free(p.conf);
    return nullptr;
}

const char *conf_path(const char *path)
{
    if (!path)
        path = secure_getenv("HOTGRES_CONF");
    return path ? path : SYSCONFDIR "/hotgres/hotgres.conf";
}

struct conf *conf_load(const char *path, struct err *err)
{
    path = conf_path(path);
    FILE *file = fopen(path, "re");
    if (!file) {
        err_set(err, "%s: %s", path, strerror(errno));
        return nullptr;
    }
    struct conf *conf = conf_read(file, path, err);
    fclose(file);
    return conf;
}

static void free_section(struct conf_section *section, const struct key *keys)
{
    for (const struct key *key = keys; key->name; key++) {
        void *field = field_of(section, key->offset);

        if (key->kind == TEXT || key->kind == PATH) {
            free(*(char **)field);
        } else if (key->kind == LIST) {
            const struct conf_list *list = field;

            for (size_t i = 0; i < list->count; i++)
                free(list->items[i]);
            free(list->items);
        }
    }
    free(section->name);
}

void conf_free(struct conf *conf)
{
    if (!conf)
        return;
    for (const struct table *t = tables; t < tables + LENGTH(tables); t++) {
        void *array = *(void **)field_of(conf, t->array);
        const size_t count = *(size_t *)field_of(conf, t->count);

        for (size_t i = 0; i < count; i++)
            free_section(field_of(array, i * t->size), t->keys);
        free(array);
    }
    free_section(&conf->broker.section, broker_keys);
    topo_free(conf->topo);
    free(conf->nodes);
    free(conf->path);
    free(conf);
}
