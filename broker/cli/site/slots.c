/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every node of the pool must have slots in gres.conf, of the pool's types, and
 * as many in slurm.conf. What is missing is added; what contradicts is only
 * reported, since either side may be the wrong one. */
#include <string.h>

#include "broker/cli/site/findings.h"
#include "broker/cli/words.h"
#include "common/paths.h"

#define TOPIC "slots"

struct node {
    int slots[CONF_TYPES_MAX];
    bool has_slots, in_slurm;
    bool desktop; /* it lends devices that can move, and need run no jobs */
    bool detection_set, detects;
};

struct survey {
    json_t *findings;
    struct site *site;
    const struct conf *conf;
    struct node *nodes; /* as in conf */
    bool detects;       /* gres.conf's AutoDetect for all nodes */
};

static struct node *find_node(const struct survey *s, const char *name)
{
    const int index = conf_find_node(s->conf, name);

    return index < 0 ? nullptr : &s->nodes[index];
}

static GPtrArray *expand(const struct survey *s, const struct site_line *line,
                         const char *text)
{
    g_auto(GStrv) words = words_hostlist(text, nullptr);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (char **word = words; word && *word; word++)
        g_ptr_array_add(names, g_strdup(*word));
    if (!words)
        finding_add(s->findings, LEVEL_ERROR, TOPIC,
                    "write a name, or a range such as n[1-4]",
                    "%s:%d: \"%s\" is no hostlist", line->file->path,
                    line->number, text);
    return names;
}

static char *fold(const GPtrArray *names)
{
    json_t *list = json_array();

    for (guint i = 0; i < names->len; i++)
        json_array_append_new(list, json_string(names->pdata[i]));
    char *text = words_fold(list);
    json_decref(list);
    return text;
}

static GPtrArray *nodes_where(const struct survey *s,
                              bool (*test)(const struct survey *s,
                                           const struct node *node))
{
    GPtrArray *names = g_ptr_array_new();

    for (size_t i = 0; i < s->conf->node_count; i++)
        if (!test || test(s, &s->nodes[i]))
            g_ptr_array_add(names, (char *)s->conf->nodes[i].name);
    return names;
}

static void count_files(const struct survey *s, const struct site_line *line,
                        const GPtrArray *names, enum device_class class,
                        const char *files)
{
    g_autofree char *type_name = site_get(line->text, "Type");
    g_autoptr(GPtrArray) paths = expand(s, line, files);
    const int type = conf_find_type_of(s->conf, class, type_name);
    const bool slots = g_str_has_prefix(files, SLOT_PREFIX);
    const char *problem = nullptr;
    const char *remedy = nullptr;

    for (guint i = 0; i < names->len; i++) {
        struct node *node = find_node(s, names->pdata[i]);

        if (slots && !node) {
            problem = "gives slots to a node that is on no fabric";
            remedy = "add the node to a [hosts] section of hotgres.conf, or "
                     "take it off that line";
        } else if (slots && type < 0) {
            problem = "gives slots a Type that is not the pool's";
            remedy = "use the name of a [type] section of hotgres.conf, and "
                     "its class as Name";
        } else if (node && !slots && type >= 0) {
            problem = "gives local GPUs a Type of the pool";
            remedy = "give them a type of their own";
        } else if (slots) {
            node->slots[type] += (int)paths->len;
        }
        if (node && slots)
            node->has_slots = true;
    }
    if (problem)
        finding_add(s->findings, LEVEL_ERROR, TOPIC, remedy, "%s:%d %s",
                    line->file->path, line->number, problem);
}

static void read_gres_line(struct survey *s, const struct site_line *line)
{
    g_autofree char *hosts = site_get(line->text, "NodeName");
    g_autofree char *name = site_get(line->text, "Name");
    g_autofree char *files = site_get(line->text, "File");
    g_autofree char *detection = site_get(line->text, "AutoDetect");
    const bool detects = detection && !strcasestr(detection, "off");

    if (!files && !detection)
        return;
    g_autoptr(GPtrArray) names =
        hosts ? expand(s, line, hosts) : nodes_where(s, nullptr);
    if (detection && !hosts)
        s->detects = detects;
    for (guint i = 0; detection && hosts && i < names->len; i++) {
        struct node *node = find_node(s, names->pdata[i]);

        if (node) {
            node->detection_set = true;
            node->detects = detects;
        }
    }
    if (files && class_find(name) >= 0)
        count_files(s, line, names, class_find(name), files);
}

static bool lacks_slots(const struct survey *, const struct node *node)
{
    return !node->has_slots && !node->desktop;
}

static const char *class_of(const struct survey *s, int type)
{
    return class_names[s->conf->types[type].class];
}

/* The type's share of its class's slots. */
static int most_slots(const struct conf *conf, int type)
{
    const enum device_class class = conf->types[type].class;
    int room = class_facts[class].most;
    int others = 0;

    for (size_t i = 0; i < conf->type_count; i++) {
        const enum device_class its = conf->types[i].class;

        others += its == class && (int)i != type;
        if (its > class)
            room = MIN(room, class_facts[its].first - class_facts[class].first);
    }
    return MAX(room / (1 + others), 1);
}

static void add_slots(const struct survey *s, int wanted)
{
    g_autoptr(GPtrArray) names = nodes_where(s, lacks_slots);
    g_autofree char *hosts = fold(names);
    const int types = (int)s->conf->type_count;

    for (int type = 0, first = 0; names->len > 0 && type < types; type++) {
        const int each = MIN(wanted, most_slots(s->conf, type));
        const char *name = s->conf->types[type].section.name;
        char *text = g_strdup_printf(
            "NodeName=%s Name=%s Type=%s File=" SLOT_PREFIX "[%d-%d]", hosts,
            class_of(s, type), name, first, first + each - 1);

        first += each;
        finding_mended(s->findings, TOPIC,
                       site_put(s->site, SITE_GRES, nullptr, text),
                       "gres.conf gives %s no slots for %s", hosts, name);
        for (guint i = 0; i < names->len; i++)
            find_node(s, names->pdata[i])->slots[type] = each;
    }
}

static bool detects(const struct survey *s, const struct node *node)
{
    return (node->has_slots || !node->desktop) &&
           (node->detection_set ? node->detects : s->detects);
}

static bool is_unknown(const struct survey *, const struct node *node)
{
    return !node->in_slurm && (node->has_slots || !node->desktop);
}

static void refuse(const struct survey *s, GPtrArray *names, const char *topic,
                   const char *problem, const char *remedy)
{
    g_autofree char *hosts = fold(names);

    if (names->len > 0)
        finding_add(s->findings, LEVEL_ERROR, topic, remedy, "%s: %s", hosts,
                    problem);
    g_ptr_array_unref(names);
}

/* A node's Gres=, with each pool type counted as gres.conf counts it. */
static char *mend_gres(const struct survey *s, const struct node *node,
                       const char *gres)
{
    g_auto(GStrv) items = g_strsplit(gres, ",", -1);
    g_autoptr(GString) list = g_string_new(nullptr);
    bool seen[CONF_TYPES_MAX] = {};

    for (char **item = items; *item; item++) {
        g_auto(GStrv) parts = g_strsplit(*item, ":", 3);
        const int class = node ? class_find(*parts) : -1;
        const int type =
            class >= 0 ? conf_find_type_of(s->conf, class, parts[1]) : -1;

        if (type < 0 || (!parts[2] && node->slots[type] == 1))
            g_string_append_printf(list, ",%s", *item);
        else if (node->slots[type] > 0 && !seen[type])
            g_string_append_printf(list, ",%s:%s:%d", *parts, parts[1],
                                   node->slots[type]);
        if (type >= 0)
            seen[type] = true;
    }
    for (size_t type = 0; node && type < s->conf->type_count; type++)
        if (node->slots[type] > 0 && !seen[type])
            g_string_append_printf(list, ",%s:%s:%d", class_of(s, (int)type),
                                   s->conf->types[type].section.name,
                                   node->slots[type]);
    return g_strdup(list->str + (list->len > 0));
}

/* One line for each run of nodes that need the same Gres=. */
static char *split_line(const char *text, const GPtrArray *names,
                        const GPtrArray *wanted, const char *gres)
{
    GString *lines = g_string_new(nullptr);
    g_autoptr(GPtrArray) run = g_ptr_array_new();

    for (guint i = 0; i < names->len; i++) {
        g_ptr_array_add(run, names->pdata[i]);
        if (i + 1 < names->len &&
            strcmp(wanted->pdata[i], wanted->pdata[i + 1]) == 0)
            continue;
        g_autofree char *hosts = fold(run);
        g_autofree char *named = site_with(text, "NodeName", hosts);
        g_autofree char *mended = site_with(named, "Gres", wanted->pdata[i]);

        g_string_append_printf(lines, "%s%s", lines->len ? "\n" : "",
                               strcmp(wanted->pdata[i], gres) == 0 ? named
                                                                   : mended);
        g_ptr_array_set_size(run, 0);
    }
    return g_string_free(lines, false);
}

static void mend_node_line(const struct survey *s, struct site_line *line,
                           const char *hosts, const char *gres)
{
    g_autoptr(GPtrArray) names = expand(s, line, hosts);
    g_autoptr(GPtrArray) wanted = g_ptr_array_new_with_free_func(g_free);
    bool right = true;
    bool possible = true;

    for (guint i = 0; i < names->len; i++) {
        struct node *node = find_node(s, names->pdata[i]);
        char *mended = mend_gres(s, node, gres);

        if (node)
            node->in_slurm = true;
        right = right && strcmp(mended, gres) == 0;
        possible = possible && (*mended || !*gres);
        g_ptr_array_add(wanted, mended);
    }
    if (right)
        return;
    g_autofree char *text = split_line(line->text, names, wanted, gres);
    /* Lists that pair up with the names cannot be split with them. */
    if (!possible ||
        (strchr(text, '\n') &&
         g_regex_match_simple("\\s(NodeAddr|NodeHostname|BcastAddr|Port)\\s*=",
                              text, G_REGEX_CASELESS | G_REGEX_RAW, 0)))
        finding_add(s->findings, LEVEL_ERROR, "Gres",
                    "give the pool's nodes a line of their own, with "
                    "Gres=gpu:TYPE:COUNT for their slots in gres.conf",
                    "%s:%d does not match the slots of %s", line->file->path,
                    line->number, hosts);
    else
        finding_mended(
            s->findings, "Gres",
            site_put(s->site, SITE_SLURM, line, g_steal_pointer(&text)),
            "slurm.conf does not match the slots of %s", hosts);
}

static void mend_node_lines(const struct survey *s)
{
    const GPtrArray *lines = s->site->lines[SITE_SLURM];
    g_autofree char *inherited = g_strdup("");

    for (guint i = 0; i < lines->len; i++) {
        struct site_line *line = lines->pdata[i];
        g_autofree char *hosts = site_get(line->text, "NodeName");
        g_autofree char *gres = site_get(line->text, "Gres");

        if (hosts && g_ascii_strcasecmp(hosts, "DEFAULT") != 0) {
            mend_node_line(s, line, hosts, gres ? gres : inherited);
        } else if (hosts && gres) {
            g_free(inherited);
            inherited = g_steal_pointer(&gres);
        }
    }
}

void examine_slots(json_t *findings, struct site *site, const struct conf *conf,
                   int slots)
{
    struct node *nodes = g_new0(struct node, conf->node_count + 1);
    struct survey s = {findings, site, conf, nodes, false};

    for (size_t i = 0; i < conf->node_count; i++)
        nodes[i].desktop = conf->nodes[i].lender;
    for (size_t i = 0; i < conf->port_count; i++)
        if (conf_is_fixed(&conf->fabrics[conf->ports[i].fabric]))
            nodes[conf->ports[i].node].desktop = false;
    for (guint i = 0; i < site->lines[SITE_GRES]->len; i++)
        read_gres_line(&s, site->lines[SITE_GRES]->pdata[i]);
    add_slots(&s, slots);
    mend_node_lines(&s);
    refuse(&s, nodes_where(&s, detects), "AutoDetect",
           "slurmd would take pool GPUs for the node's own",
           "give these nodes AutoDetect=off in gres.conf, and list their "
           "local GPUs there");
    refuse(&s, nodes_where(&s, is_unknown), "NodeName",
           "in hotgres.conf, but not in slurm.conf",
           "use Slurm's names of the nodes in [hosts]");
    finding_pass(findings, TOPIC, "every node of the pool has slots");
    finding_pass(findings, "Gres", "slurm.conf and gres.conf agree");
    g_free(nodes);
}
