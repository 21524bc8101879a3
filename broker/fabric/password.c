/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a section's password, and knows it again in what others say. No error
 * quotes the file. */
#include <errno.h>
#include <string.h>

#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"
#include "common/text.h"

enum {
    PASSWORD_MAX = 4096
};

bool fabric_read_password(struct fabric *fabric, GError **error)
{
    const char *path = fabric->section->password_file;
    char line[PASSWORD_MAX] = "";

    if (!path)
        return true;
    FILE *file = fopen(path, "re");
    if (!file)
        return fabric_fail(error, FABRIC_ERROR_CONFIG, "password_file %s: %s",
                           path, g_strerror(errno));
    if (fgets(line, sizeof(line), file))
        line[strcspn(line, "\r\n")] = '\0';
    fclose(file);
    const char *password = line + text_bom(line);
    if (!*password)
        return fabric_fail(error, FABRIC_ERROR_CONFIG,
                           "password_file %s has no password on its first line",
                           path);
    fabric->password = g_strdup(password);
    return true;
}

bool fabric_reveals(const struct fabric *fabric, const char *text)
{
    const char *password = fabric->password;

    if (!password)
        return false;
    const char *user = fabric->section->user;
    g_autofree char *pair =
        g_strconcat(user ? user : "", ":", password, nullptr);
    g_autofree char *basic =
        g_base64_encode((unsigned char *)pair, strlen(pair));
    g_autofree char *in_url = g_uri_escape_string(password, nullptr, false);
    g_autoptr(json_t) string = json_string(password);
    g_autofree char *in_json = json_dumps(string, JSON_ENCODE_ANY);

    if (in_json)
        in_json[strlen(in_json) - 1] = '\0';
    return strstr(text, password) || strstr(text, basic) ||
           strstr(text, in_url) || (in_json && strstr(text, in_json + 1));
}

static void withhold(const struct fabric *fabric, char **text)
{
    if (!*text || !fabric_reveals(fabric, *text))
        return;
    g_free(*text);
    *text = g_strdup(FABRIC_WITHHELD);
}

void fabric_censor(const struct fabric *fabric,
                   const struct fabric_inventory *inventory)
{
    for (unsigned i = 0; i < inventory->hosts->len; i++) {
        struct fabric_host *host = inventory->hosts->pdata[i];

        withhold(fabric, &host->problem);
    }
    for (unsigned i = 0; i < inventory->devices->len; i++) {
        struct fabric_device *device = inventory->devices->pdata[i];

        if (device->host && !fabric_find_host(inventory, device->host))
            withhold(fabric, &device->host);
        withhold(fabric, &device->port);
        withhold(fabric, &device->enclosure);
        withhold(fabric, &device->problem);
    }
}
