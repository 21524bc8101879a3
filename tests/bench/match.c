/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Times the broker's core on a `match` over a pool in which every device has
 * measured attributes: the parsing, each device, the order and the answer.
 *
 * usage: match DEVICES ROUNDS REQUIRE [RANK]; prints milliseconds, a line each
 */
#include "broker/attribute.h"
#include "daemon/channel.h"

static json_int_t total;

static void take(void *, json_t *message)
{
    if (text_of(message, "message"))
        g_error("%s", text_of(message, "message"));
    total = number_of(message, "total");
    json_decref(message);
}

static struct conf *configure(void)
{
    static char text[] = "[broker]\nhost = ctl\n[fabric ee]\n"
                         "driver = expether\n[hosts ee]\nn1 = h0\n"
                         "[type a100]\npci_id = 10de:20b0\n"
                         "attributes = vram_gb=40\n"
                         "[type h100]\npci_id = 10de:2330\n"
                         "attributes = vram_gb=80\n";
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err;
    struct conf *conf = conf_read(file, "hotgres.conf", &err);

    fclose(file);
    if (!conf)
        g_error("%s", err.text);
    return conf;
}

static void fill(struct core *core, int count)
{
    static const char *const figures[] = {"gflops",  "mem_gbs", "h2d_gbs",
                                          "d2h_gbs", "h2d_us",  "d2h_us"};
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    struct err err;

    for (int i = 0; i < count; i++) {
        g_autofree char *id = g_strdup_printf("d%d", i);
        struct device *device =
            device_new(core, &core->domains[0].stocks[i % 2], id, nullptr);

        for (size_t j = 0; j < G_N_ELEMENTS(figures); j++)
            if (!attribute_set(core, device, ATTRIBUTE_MEASURED, figures[j],
                               json_real(g_rand_double_range(dice, 1, 12)),
                               &err))
                g_error("%s", err.text);
    }
}

int main(int argc, char **argv)
{
    static const struct core_effects effects = {.send = take};
    struct err err;

    if (argc < 4)
        return 2;
    struct conf *conf = configure();
    struct core *core = core_new(conf, &effects, nullptr, 1, 0);
    g_autoptr(json_t) request =
        json_pack("{s:s, s:i, s:{s:s, s:s*}}", "op", "match", "first", 1000,
                  "wishes", "gpu-require", argv[3], "gpu-rank", argv[4]);

    fill(core, (int)strtol(argv[1], nullptr, 10));
    for (long round = strtol(argv[2], nullptr, 10); round > 0; round--) {
        struct peer *peer = core_connect(core, nullptr);
        const int64_t began = g_get_monotonic_time();

        if (!core_receive(core, peer, request, &err) || total == 0)
            g_error("nothing matches");
        printf("%.3f\n", (double)(g_get_monotonic_time() - began) / 1000);
        core_disconnect(core, peer);
    }
    core_free(core);
    conf_free(conf);
    return 0;
}
