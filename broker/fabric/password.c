/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a section's password. No error quotes the file. */
#include <errno.h>
#include <string.h>

#include "broker/fabric/driver.h"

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
