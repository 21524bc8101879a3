/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a section's password, and knows it again in what others say. No error
 * quotes the file. */
#include <errno.h>
#include <string.h>

#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"

enum {
    PASSWORD_MAX = 4096
};

char *fabric_read_password(const struct fabric *fabric, GError **error)
{
    const char *path = fabric->section->password_file;
    char line[PASSWORD_MAX] = "";
    FILE *file = fopen(path, "re");

    if (!file) {
        fabric_fail(error, FABRIC_ERROR_CONFIG, "password_file %s: %s", path,
                    g_strerror(errno));
        return NULL;
    }
    if (fgets(line, sizeof(line), file))
        line[strcspn(line, "\r\n")] = '\0';
    fclose(file);
    if (*line)
        return g_strdup(line);
    fabric_fail(error, FABRIC_ERROR_CONFIG,
                "password_file %s has no password on its first line", path);
    return NULL;
}

bool fabric_reveals(const struct fabric *fabric, const char *password,
                    const char *text)
{
    if (!password)
        return false;
    const char *user = fabric->section->user;
    g_autofree char *pair = g_strconcat(user ? user : "", ":", password, NULL);
    g_autofree char *basic =
        g_base64_encode((unsigned char *)pair, strlen(pair));
    g_autofree char *in_url = g_uri_escape_string(password, NULL, false);
    g_autoptr(json_t) string = json_string(password);
    g_autofree char *in_json = json_dumps(string, JSON_ENCODE_ANY);

    if (in_json)
        in_json[strlen(in_json) - 1] = '\0';
    return strstr(text, password) || strstr(text, basic) ||
           strstr(text, in_url) || (in_json && strstr(text, in_json + 1));
}
