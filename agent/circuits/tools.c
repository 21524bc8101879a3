/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A tool dies with its caller, so none can undo the work of the next agent. */
#include "agent/circuits/tools.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void set_up(void *input)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (input)
        dup2(*(int *)input, STDIN_FILENO);
}

static char *run(const char *command, int *input, struct err *err)
{
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    g_autoptr(GError) error = nullptr;
    g_autofree char *complaint = nullptr;
    g_autofree char *output = nullptr;
    int status = 0;

    if (!g_spawn_sync(nullptr, words, nullptr, G_SPAWN_SEARCH_PATH, set_up,
                      input, &output, &complaint, &status, &error)) {
        err_set(err, "%s", error->message);
        return nullptr;
    }
    if (status == 0)
        return g_steal_pointer(&output);
    err_set(err, "%s failed: %.*s", words[0], (int)strcspn(complaint, "\n"),
            complaint);
    return nullptr;
}

char *tool_read(const char *command, struct err *err)
{
    return run(command, nullptr, err);
}

json_t *tool_read_json(const char *command, struct err *err)
{
    g_autofree char *raw = tool_read(command, err);
    /* An alias of an interface may be any bytes. */
    g_autofree char *text = raw ? g_utf8_make_valid(raw, -1) : nullptr;
    json_error_t error;
    json_t *value = text ? json_loads(text, 0, &error) : nullptr;

    if (text && !value)
        err_set(err, "%s printed no JSON: %s", command, error.text);
    return value;
}

bool tool_feed(const char *command, const GString *script, struct err *err)
{
    g_autofree char *output = nullptr;

    if (script->len == 0)
        return true;
    int input = memfd_create("script", MFD_CLOEXEC);
    if (input < 0 ||
        pwrite(input, script->str, script->len, 0) != (ssize_t)script->len)
        err_set(err, "write the input of %s: %s", command, g_strerror(errno));
    else
        output = run(command, &input, err);
    if (input >= 0)
        close(input);
    return output != nullptr;
}

bool tool_set_filter(const char *family, const char *declarations,
                     const GString *commands, struct err *err)
{
    g_autoptr(GString) script = g_string_new(nullptr);

    g_string_printf(script, "add table %s hotgres\ndelete table %s hotgres\n",
                    family, family);
    if (declarations)
        g_string_append_printf(script, "table %s hotgres {\n%s}\n%s", family,
                               declarations, commands->str);
    return tool_feed("nft --file -", script, err);
}
