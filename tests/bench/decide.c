/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Prints the milliseconds of each of RUNS placement decisions, with every one
 * of 32,768 devices a candidate. They sit in 4,096 enclosures, on 128 leaf
 * switches with 4,096 hosts, below 8 spines. The links carry random loads, and
 * half of the devices are warm on some host.
 *
 * usage: decide near|required|node|spread DEVICES RUNS */
#include <glib.h>
#include <stdlib.h>

#include "common/arrange.h"

enum {
    HOSTS = 4096,
    BOXES = 4096,
    DEVICES = 32768,
    LEAVES = 128,
    SPINES = 8,
};

static struct conf *make_conf(void)
{
    g_autoptr(GString) text =
        g_string_new("[broker]\nhost = c\n[fabric f]\ndriver = d\n[type t]\n"
                     "pci_id = 10de:20b0\n[hosts f]\n");
    struct err err;

    for (int i = 0; i < HOSTS; i++)
        g_string_append_printf(text, "n%d = %d\n", i, i);
    for (int i = 0; i < BOXES; i++)
        g_string_append_printf(text, "[enclosure b%d]\n", i);
    for (int i = 0; i < LEAVES + SPINES; i++)
        g_string_append_printf(text, "[switch s%d]\n", i);
    g_string_append(text, "[links all]\n");
    for (int i = 0; i < HOSTS; i++)
        g_string_append_printf(text, "n%d = s%d 100G\n", i, i % LEAVES);
    for (int i = 0; i < BOXES; i++)
        g_string_append_printf(text, "b%d = s%d 100G\n", i, i % LEAVES);
    for (int i = 0; i < LEAVES * SPINES; i++)
        g_string_append_printf(text, "s%d = s%d 400G\n", i % LEAVES,
                               LEAVES + i / LEAVES);
    FILE *file = fmemopen(text->str, text->len, "r");
    struct conf *conf = conf_read(file, "generated", &err);
    fclose(file);
    if (!conf)
        g_error("%s", err.text);
    return conf;
}

static void shuffle(struct layout *layout, struct arrange_device *devices,
                    GRand *rand)
{
    for (size_t i = 0; i < layout->conf->link_count; i++)
        layout->load[i] = g_rand_int_range(rand, 0, 8) * LAYOUT_DEVICE_RATE;
    for (int i = 0; i < DEVICES; i++) {
        const int box = i / (DEVICES / BOXES);
        const bool warm = g_rand_boolean(rand);

        devices[i] = (struct arrange_device){
            .spot = {box, layout->boxes[box].group},
            .home = warm ? g_rand_int_range(rand, 0, HOSTS) : -1,
            .price = warm ? 200 : 100,
            .part = -1,
        };
    }
}

int main(int argc, char **argv)
{
    static const char *const modes[] = {"near", "required", "node", "spread"};
    static struct arrange_device devices[DEVICES];
    struct arrange_part part = {};
    struct arrangement job = {.parts = &part,
                              .devices = devices,
                              .part_count = 1,
                              .device_count = DEVICES};

    while (argc == 4 && job.mode <= ARRANGE_SPREAD &&
           strcmp(modes[job.mode], argv[1]) != 0)
        job.mode++;
    if (argc != 4 || job.mode > ARRANGE_SPREAD) {
        fputs("usage: decide near|required|node|spread DEVICES RUNS\n", stderr);
        return 2;
    }
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    struct conf *conf = make_conf();
    struct layout *layout = layout_new(conf);
    part.count = (int)CLAMP(strtol(argv[2], nullptr, 10), 1, 64);
    for (long runs = strtol(argv[3], nullptr, 10); runs > 0; runs--) {
        shuffle(layout, devices, rand);
        part.node = g_rand_int_range(rand, 0, HOSTS);
        const int64_t began = g_get_monotonic_time();
        if (!arrange(layout, &job))
            g_error("no fit");
        printf("%.3f\n", (double)(g_get_monotonic_time() - began) / 1000);
    }
    layout_free(layout);
    conf_free(conf);
    return 0;
}
