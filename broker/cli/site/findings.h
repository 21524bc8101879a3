/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What `hotgres check` reports: a JSON array, as in schema/cli/check.json. */
#pragma once

#include "broker/cli/site/files.h"

enum level {
    LEVEL_OK,
    LEVEL_WARNING,
    LEVEL_ERROR,
};

/* Only LEVEL_OK goes without a remedy. */
void finding_add(json_t *findings, enum level level, const char *topic,
                 const char *remedy, const char *format, ...)
    G_GNUC_PRINTF(5, 6);

/* An error whose remedy is the change that was made to the line. */
void finding_mended(json_t *findings, const char *topic,
                    const struct site_line *line, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Adds an "ok", unless the topic has a finding already. */
void finding_pass(json_t *findings, const char *topic, const char *message);

size_t findings_count(const json_t *findings, enum level level);

/* Each adds the findings of one side of an installation. The first two also
 * mend the site in memory; a node without slots gets `slots` of each type. */
void examine_settings(json_t *findings, struct site *site,
                      const struct conf *conf /* or NULL */);
void examine_slots(json_t *findings, struct site *site, const struct conf *conf,
                   int slots);
void examine_host(json_t *findings, const struct conf *conf);
void examine_store(json_t *findings, const struct conf_broker *broker);
void examine_pool(json_t *findings, struct cli *cli);

/* What `check --fabric` was asked. The last two may be NULL together. */
struct qualification {
    char *fabric, *device, *node;
};

/* Fails only for what was asked wrongly. */
bool examine_fabric(json_t *findings, struct cli *cli,
                    const struct qualification *asked, GError **error);
