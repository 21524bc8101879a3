/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres check: goes on past each finding, so one run names all that is wrong.
 * Without --cycle it changes nothing, and any user may run it. */
#include <string.h>

#include "broker/cli/client.h"
#include "broker/cli/output.h"
#include "broker/cli/site/findings.h"
#include "broker/cli/site/site.h"
#include "broker/cli/words.h"

static struct qualification asked;

static const GOptionEntry options[] = {
    CLI_TEXT("fabric", 0, &asked.fabric,
             "Only examine this fabric, through its driver", "NAME"),
    CLI_TEXT("cycle", 0, &asked.device,
             "Then attach and detach this spare device of it", "DEVICE"),
    CLI_TEXT("node", 0, &asked.node, "The node to attach it to", "NODE"),
    {},
};

void findings_print(FILE *file, const json_t *findings)
{
    const json_t *finding = nullptr;
    size_t i = 0;

    json_array_foreach (findings, i, finding) {
        const char *remedy =
            json_string_value(json_object_get(finding, "remedy"));
        g_auto(GStrv) rows = g_strsplit(remedy ? remedy : "", "\n", -1);

        output_line(file, "%-8s%-18s%s",
                    json_string_value(json_object_get(finding, "level")),
                    json_string_value(json_object_get(finding, "topic")),
                    json_string_value(json_object_get(finding, "message")));
        for (int row = 0; rows[row]; row++)
            output_line(file, "%8s%-18s%s", "",
                        row ? "" : "  remedy:", rows[row]);
    }
}

static void examine_slurm_user(json_t *findings, const struct site *site,
                               const struct conf *conf)
{
    g_autofree char *user = site_value(site, SITE_SLURM, "SlurmUser");

    if (user && strcmp(user, "root") != 0 &&
        strcmp(user, conf->broker.slurm_user) != 0)
        finding_add(findings, LEVEL_ERROR, "SlurmUser",
                    "set slurm_user to it in [broker] of hotgres.conf",
                    "it is %s, but the broker believes only %s and root", user,
                    conf->broker.slurm_user);
}

static void examine_slurm(json_t *findings, const struct conf *conf)
{
    g_autoptr(GError) error = nullptr;
    struct site *site = site_load(&error);

    if (!site) {
        finding_add(findings, LEVEL_ERROR, "slurm.conf",
                    "make it readable, or name it in SLURM_CONF", "%s",
                    error->message);
        return;
    }
    examine_settings(findings, site, conf);
    if (conf)
        examine_slurm_user(findings, site, conf);
    if (conf && words_load_slurm(&error))
        examine_slots(findings, site, conf, SLOTS_DEFAULT);
    else if (conf)
        finding_add(findings, LEVEL_ERROR, "libslurm",
                    "rebuild hotgres from the source of this Slurm", "%s",
                    error->message);
    site_free(site);
}

static void examine_all(json_t *findings, struct cli *cli)
{
    struct err err;
    struct conf *conf = conf_load(cli->conf_path, &err);

    if (conf)
        examine_host(findings, conf);
    else
        finding_add(findings, LEVEL_ERROR, "hotgres.conf",
                    "mend it by hotgres.conf(5), or have `hotgres setup "
                    "--url URL` write one",
                    "%s", err.text);
    examine_slurm(findings, conf);
    if (conf)
        examine_pool(findings, cli);
    conf_free(conf);
}

static bool run_check(struct cli *cli, GError **error)
{
    g_autoptr(json_t) findings = json_array();

    if (!asked.device != !asked.node || (asked.device && !asked.fabric))
        return cli_fail(error, CLI_USAGE,
                        "--cycle and --node go together, and need --fabric");
    if (!asked.fabric)
        examine_all(findings, cli);
    else if (!examine_fabric(findings, cli, &asked, error))
        return false;
    g_autoptr(json_t) document = json_pack("{sO}", "findings", findings);
    if (cli->json)
        output_json(document);
    else
        findings_print(stdout, findings);
    fflush(stdout);
    const size_t errors = findings_count(findings, LEVEL_ERROR);
    return errors == 0 || cli_fail(error, CLI_FAILED, "%zu error%s", errors,
                                   errors == 1 ? "" : "s");
}

const struct cli_command check_command = {
    .name = "check",
    .arguments = "",
    .summary = "Verify the installation, with a remedy for each finding",
    .examples = "  hotgres check\n"
                "  srun -w n1 hotgres check\n"
                "  hotgres check --fabric pool --cycle gpu7 --node n1\n"
                "  hotgres check --json | jq '.findings[] | select(.remedy)'",
    .options = options,
    .run = run_check,
};
