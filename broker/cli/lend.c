/* SPDX-License-Identifier: GPL-2.0-or-later */
/* `lend` and `reclaim`. Without a node they ask this host's agent, so they need
 * no broker. */
#include "broker/cli/client.h"
#include "broker/cli/output.h"
#include "broker/cli/records.h"

static void tell(const json_t *answer)
{
    const char *node = record_text(answer, "node");

    if (json_is_true(json_object_get(answer, "lent")))
        output_line(stdout, "%s lends its devices", node);
    else if (json_is_true(json_object_get(answer, "allowed")))
        output_line(stdout, "%s lends its devices once it is idle; for now, %s",
                    node, record_text(answer, "reason"));
    else
        output_line(stdout, "%s takes its devices back, and keeps them", node);
}

static bool consent(struct cli *cli, bool allow, GError **error)
{
    const char *node = cli->arguments[0];

    if (!(node ? client_open(cli, error) : client_open_agent(cli, error)))
        return false;
    g_autoptr(json_t) answer = client_ask(
        cli,
        json_pack("{ss sb ss*}", "op", "consent", "allow", allow, "node", node),
        "lending", CLIENT_PATIENCE, error);
    if (!answer)
        return false;
    if (record_text(answer, "problem"))
        return cli_fail(error, CLI_FAILED, "%s",
                        record_text(answer, "problem"));
    json_object_del(answer, "op");
    json_object_del(answer, "asked");
    if (cli->json)
        output_json(answer);
    else
        tell(answer);
    return true;
}

static bool run_lend(struct cli *cli, GError **error)
{
    return consent(cli, true, error);
}

static bool run_reclaim(struct cli *cli, GError **error)
{
    return consent(cli, false, error);
}

const struct cli_command lend_command = {
    .name = "lend",
    .arguments = "[NODE]",
    .summary = "Let jobs borrow your GPUs while you are idle",
    .examples = "  hotgres lend\n"
                "  hotgres lend desk7",
    .run = run_lend,
};

const struct cli_command reclaim_command = {
    .name = "reclaim",
    .arguments = "[NODE]",
    .summary = "Take your GPUs back, and stop lending them",
    .examples = "  hotgres reclaim\n"
                "  hotgres reclaim desk7",
    .run = run_reclaim,
};
