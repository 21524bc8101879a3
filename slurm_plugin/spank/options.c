/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Only a refusal by the broker stops a submit. The check is a courtesy: with or
 * without it, slurmctld starts the job only on the broker's offer. */
#include "slurm_plugin/spank/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/net.h"
#include "common/seek.h"
#include "common/wishes.h"
#include "slurm_plugin/spank/size.h"

enum {
    PATIENCE_MS = 5000
};

static char *texts[WISHES];

static bool is_client(void)
{
    return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

/* Slurm hands a job's options on through the environment, to its next component
 * and to every job that it submits. Like --gres, wishes are not inherited. */
static bool is_inherited(const char *text)
{
    for (char **variable = environ; text && *variable; variable++)
        if (text > *variable && text <= *variable + strlen(*variable))
            return true;
    return false;
}

static int take(int wish, const char *text, int remote)
{
    if (remote || is_inherited(text))
        return 0;
    free(texts[wish]);
    texts[wish] = strdup(wish_options[wish].argument && text ? text : "");
    return texts[wish] ? 0 : -1;
}

void options_register(spank_t spank)
{
    for (int wish = 0; wish < WISHES; wish++) {
        const struct wish_option *option = &wish_options[wish];

        if (!option->usage)
            continue;
        spank_option_register(spank, &(struct spank_option){
                                         .name = (char *)option->name,
                                         .arginfo = (char *)option->argument,
                                         .usage = (char *)option->usage,
                                         .has_arg = option->argument != nullptr,
                                         .val = wish,
                                         .cb = take});
    }
}

/* Leaves "@" and the file's text. */
static bool read_file(const char *path, char text[static WISHES_MAX],
                      struct err *err)
{
    FILE *file = fopen(path, "re");
    const size_t size = file ? fread(text + 1, 1, WISHES_MAX - 1, file) : 0;
    const bool ok = (file && !ferror(file)) ||
                    err_set(err, "cannot read %s: %s", path, strerror(errno));

    if (file)
        fclose(file);
    if (!ok)
        return false;
    if (size == WISHES_MAX - 1)
        return err_set(
            err, "%s has more than the %d bytes that a job's wishes may take",
            path, WISHES_MAX);
    text[0] = '@';
    text[size + 1] = '\0';
    return strlen(text) == size + 1 || err_set(err, "%s is not text", path);
}

static bool collect(json_t *wishes, struct err *err)
{
    char contents[WISHES_MAX];

    for (int wish = 0; wish < WISHES; wish++) {
        const struct wish_option *option = &wish_options[wish];
        const char *text = texts[wish];
        const bool filed = text && option->from_file && *text == '@';

        if (filed && !read_file(text + 1, contents, err))
            return err_prefix(err, "--%s: ", option->name);
        if (text && json_object_set_new(wishes, option->name,
                                        json_string(filed ? contents : text)))
            return err_set(err, "--%s: it is not UTF-8", option->name);
    }
    return json_dumpb(wishes, nullptr, 0, JSON_COMPACT) <= WISHES_MAX ||
           err_set(err, "a job's wishes may take %d bytes", WISHES_MAX);
}

/* The broker's answer, or NULL. Without `conf`, err has the cause already. */
static json_t *ask_broker(const struct conf *conf, json_t *request,
                          struct err *err)
{
    const int64_t deadline = net_now() + PATIENCE_MS;
    struct wire *wire = nullptr;
    json_t *answer = nullptr;

    if (!conf)
        return nullptr;
    const struct seek seek = seek_from(&conf->broker);
    const int fd = seek_connect(&seek, deadline, err);
    if (fd >= 0)
        wire = wire_new(fd, WIRE_CLIENT, conf->broker.munge_socket, err);
    if (wire) {
        wire_send(wire, json_incref(request));
        answer = wire_wait(wire, deadline, err);
    }
    if (answer && !conf_is_root_or(conf->broker.user, wire_peer(wire))) {
        err_set(err, "uid %u answered in its place", wire_peer(wire));
        json_decref(answer);
        answer = nullptr;
    }
    wire_free(wire);
    return answer;
}

/* The broker's refusals of wishes begin with the option. Any other, such as of
 * a user who asks too often, says nothing about the job. */
static bool is_possible(const struct conf *conf, json_t *request,
                        struct err *err)
{
    json_t *answer = ask_broker(conf, request, err);
    const char *refusal = json_string_value(json_object_get(answer, "message"));
    const bool refused = refusal && strncmp(refusal, "--", 2) == 0;

    if (refusal)
        err_set(err, "%s", refusal);
    if (!refused && (refusal || !answer))
        slurm_info("hotgres: the job's wishes will be checked later, as the "
                   "broker cannot now: %s",
                   err->text);
    json_decref(answer);
    return !refused;
}

static bool attach(spank_t spank, const struct conf *conf, json_t *request,
                   struct err *err)
{
    json_t *wishes = json_object();
    char *text = nullptr;
    bool ok = collect(wishes, err);

    json_object_set_new(request, "wishes", wishes);
    ok = ok && is_possible(conf, request, err);
    if (ok && (!(text = json_dumps(wishes, JSON_COMPACT)) ||
               spank_job_control_setenv(spank, WISHES_VARIABLE, text, 1) !=
                   ESPANK_SUCCESS))
        ok = err_set(err, "cannot add the wishes to the job");
    free(text);
    return ok;
}

bool options_submit(spank_t spank)
{
    bool any = false;
    struct err err;

    if (!is_client())
        return true;
    spank_job_control_unsetenv(spank, WISHES_VARIABLE);
    for (int wish = 0; wish < WISHES; wish++)
        any |= texts[wish] != nullptr;
    struct conf *conf = any ? conf_load(nullptr, &err) : nullptr;
    json_t *request = any ? size_of_job(conf) : nullptr;
    const char *class = request ? size_lead_class(conf) : nullptr;

    if (any && !request)
        slurm_info("hotgres: a step has its job's devices, so its own wishes "
                   "are ignored: give them to sbatch or salloc");
    if (class)
        take(WISH_CLASS, class, false);
    const bool ok = !request || attach(spank, conf, request, &err);

    if (!ok)
        slurm_error("hotgres: %s", err.text);
    json_decref(request);
    conf_free(conf);
    for (int wish = 0; wish < WISHES; wish++) {
        free(texts[wish]);
        texts[wish] = nullptr;
    }
    return ok;
}
