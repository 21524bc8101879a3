/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A shape has no link from a device to itself and none twice, and its links
 * come in the same order every time. */
#include "common/shape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"

#define BLANKS " \t"

/* Moves past the word, in any letter case, and the blanks around it. */
static bool take(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, BLANKS);

    if (strncasecmp(start, word, strlen(word)) != 0)
        return false;
    start += strlen(word);
    *at = start + strspn(start, BLANKS);
    return true;
}

/* A number past every limit stays past them. */
static bool take_number(const char **at, int *number)
{
    char *end = nullptr;

    if (!isdigit((unsigned char)**at))
        return false;
    const unsigned long value = strtoul(*at, &end, 10);
    *number = value > SHAPE_DEVICES_MAX ? SHAPE_DEVICES_MAX + 1 : (int)value;
    *at = end + strspn(end, BLANKS);
    return true;
}

static struct shape_link link_of(int a, int b)
{
    return a < b ? (struct shape_link){a, b} : (struct shape_link){b, a};
}

static bool list_link(struct shape *shape, int a, int b, struct err *err)
{
    const struct shape_link link = link_of(a, b);

    if (link.b >= SHAPE_DEVICES_MAX)
        return err_set(err, "devices are numbered from 0 to %d at most",
                       SHAPE_DEVICES_MAX - 1);
    if (a == b)
        return err_set(err, "device %d is linked to itself", a);
    for (int i = 0; i < shape->listed_count; i++)
        if (shape->listed[i].a == link.a && shape->listed[i].b == link.b)
            return true;
    if (shape->listed_count == SHAPE_LINKS_MAX)
        return err_set(err, "more than %d links", SHAPE_LINKS_MAX);
    shape->listed[shape->listed_count++] = link;
    if (link.b >= shape->devices)
        shape->devices = link.b + 1;
    return true;
}

/* This catches a list that counts from 1, too. */
static bool check_listed(const struct shape *shape, struct err *err)
{
    bool linked[SHAPE_DEVICES_MAX] = {};

    if (shape->listed_count == 0)
        return err_set(err, "the file has no link");
    for (int i = 0; i < shape->listed_count; i++)
        linked[shape->listed[i].a] = linked[shape->listed[i].b] = true;
    for (int i = 0; i < shape->devices; i++)
        if (!linked[i])
            return err_set(err,
                           "device %d has no link (devices are numbered from "
                           "0, without gaps)",
                           i);
    return true;
}

static bool parse_torus(const char *at, struct shape *shape, struct err *err)
{
    int size = 0;
    bool more = take(&at, ":");

    shape->kind = SHAPE_TORUS;
    shape->devices = 1;
    while (more && take_number(&at, &size) && size > 0) {
        if (shape->dimensions == SHAPE_DIMENSIONS_MAX)
            return err_set(err, "a torus has at most %d dimensions",
                           SHAPE_DIMENSIONS_MAX);
        shape->sizes[shape->dimensions++] = size;
        shape->devices *= size;
        if (shape->devices > SHAPE_DEVICES_MAX)
            return err_set(err, "a torus has at most %d devices",
                           SHAPE_DEVICES_MAX);
        more = take(&at, "x") || take(&at, "*") || take(&at, "\xc3\x97");
    }
    if (more || *at || shape->dimensions == 0)
        return err_set(err, "a torus needs its sizes, such as torus:4x2");
    return shape_fits(shape, shape->devices, err);
}

/* Spreadsheets quote cells, and pad short rows with empty ones. */
static bool read_line(const char *line, struct shape *shape, struct err *err)
{
    static const char padding[] = BLANKS ",;\"";
    const char *at = line + strspn(line, padding);
    int a = 0;
    int b = 0;

    if (!*at)
        return true;
    if (take_number(&at, &a)) {
        at += strspn(at, padding);
        if (take(&at, "<->") || take(&at, "--") || take(&at, "-"))
            at += strspn(at, padding);
        if (take_number(&at, &b) && !at[strspn(at, padding)])
            return list_link(shape, a, b, err);
    }
    return err_set(err,
                   "'%.40s' is no link: a line has the numbers of two devices, "
                   "such as '0 1', and a comment starts with #",
                   line);
}

static bool read_lines(char *text, struct shape *shape, struct err *err)
{
    for (int number = 1; *text; number++) {
        char *line = text;

        text += strcspn(text, "\r\n");
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
        line[strcspn(line, "#\r\n")] = '\0';
        if (!read_line(line, shape, err))
            return err_prefix(err, "line %d: ", number);
    }
    return check_listed(shape, err);
}

static bool parse_file(const char *text, struct shape *shape, struct err *err)
{
    char *copy = strdup(text + text_bom(text));

    shape->kind = SHAPE_FILE;
    const bool valid =
        copy ? read_lines(copy, shape, err) : err_set(err, "out of memory");
    free(copy);
    return valid;
}

bool shape_parse(const char *text, struct shape *shape, struct err *err)
{
    static const char *const plain[] = {
        [SHAPE_RING] = "ring", [SHAPE_TREE] = "tree", [SHAPE_FULL] = "full"};
    const char *at = text;

    *shape = (struct shape){};
    if (*text == '@')
        return parse_file(text + 1, shape, err);
    if (take(&at, "torus"))
        return parse_torus(at, shape, err);
    for (size_t i = 0; i < sizeof(plain) / sizeof(*plain); i++) {
        at = text;
        shape->kind = (enum shape_kind)i;
        if (plain[i] && take(&at, plain[i]) && !*at)
            return true;
    }
    return err_set(err,
                   "'%.40s' is no topology: there are ring, torus:AxB, tree, "
                   "full and @FILE",
                   text);
}

bool shape_fits(const struct shape *shape, int devices, struct err *err)
{
    if (shape->devices && shape->devices != devices)
        return err_set(err,
                       "the topology is for %d devices, and the job has %d",
                       shape->devices, devices);
    if (devices < 2 || devices > SHAPE_DEVICES_MAX)
        return err_set(err, "a topology needs from 2 to %d devices, not %d",
                       SHAPE_DEVICES_MAX, devices);
    int links = shape->kind == SHAPE_FULL ? devices * (devices - 1) / 2 : 0;
    for (int i = 0; i < shape->dimensions; i++)
        links +=
            shape->sizes[i] > 2 ? devices : devices / 2 * (shape->sizes[i] - 1);
    if (links > SHAPE_LINKS_MAX)
        return err_set(err,
                       "the topology has %d links among %d devices, and a job "
                       "may have %d",
                       links, devices, SHAPE_LINKS_MAX);
    return true;
}

/* The first dimension varies fastest. A ring of two has one link. */
static int torus_links(const int *sizes, int dimensions, int devices,
                       struct shape_link *links)
{
    int count = 0;

    for (int i = 0, stride = 1; i < dimensions; stride *= sizes[i++])
        for (int device = 0; device < devices; device++) {
            const int place = device / stride % sizes[i];

            if (place + 1 < sizes[i])
                links[count++] = link_of(device, device + stride);
            else if (sizes[i] > 2)
                links[count++] = link_of(device, device - place * stride);
        }
    return count;
}

int shape_links(const struct shape *shape, int devices,
                struct shape_link links[static SHAPE_LINKS_MAX])
{
    int count = 0;

    switch (shape->kind) {
    case SHAPE_RING:
        return torus_links(&devices, 1, devices, links);
    case SHAPE_TORUS:
        return torus_links(shape->sizes, shape->dimensions, devices, links);
    case SHAPE_TREE:
        for (int child = 1; child < devices; child++)
            links[count++] = link_of((child - 1) / 2, child);
        return count;
    case SHAPE_FULL:
        for (int a = 0; a < devices; a++)
            for (int b = a + 1; b < devices; b++)
                links[count++] = link_of(a, b);
        return count;
    default:
        memcpy(links, shape->listed, shape->listed_count * sizeof(*links));
        return shape->listed_count;
    }
}
