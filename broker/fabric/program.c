/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The program gets no shell, none of the caller's environment, and a process
 * group that is killed when it exits, at the section's timeout, and as soon as
 * nothing may be sent any more. */
#include "broker/fabric/program.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "broker/fabric/reply.h"

enum {
    WATCH_MS = 50, /* between looks at the permit and at the program */
    CHUNK = 64 * 1024,
    REMARKS_MAX = 16 * 1024,
};

struct child {
    const struct fabric *fabric;
    GPid pid;
    int output, errors; /* the latter is -1 once it has ended */
    GString *remarks;
};

static void lead_group(void *)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* The input is a file, so a program that does not read it holds nothing up. */
static bool start(struct child *child, const char *argument, const char *input,
                  GError **error)
{
    static const char *const environment[] = {
        "PATH=/usr/local/bin:/usr/bin:/bin", "LC_ALL=C.UTF-8", nullptr};
    const char *const argv[] = {child->fabric->section->command, argument,
                                nullptr};
    const int file = memfd_create("request", MFD_CLOEXEC);
    const size_t length = strlen(input);
    g_autoptr(GError) failure = nullptr;
    bool ok = false;

    if (file < 0 || pwrite(file, input, length, 0) != (ssize_t)length)
        fabric_fail(&failure, FABRIC_ERROR_DOWN, "%s", g_strerror(errno));
    else if (!fabric_may_send(child->fabric))
        fabric_fail(&failure, FABRIC_ERROR_DOWN, "cancelled");
    else
        ok = g_spawn_async_with_pipes_and_fds(
            "/", argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, lead_group,
            nullptr, file, -1, -1, nullptr, nullptr, 0, &child->pid, nullptr,
            &child->output, &child->errors, &failure);
    if (file >= 0)
        close(file);
    return ok || fabric_fail(error, FABRIC_ERROR_DOWN, "%s", failure->message);
}

/* It stays unreaped, so that the id of its group is not reused. */
static bool has_exited(const struct child *child)
{
    siginfo_t info = {};

    return waitid(P_PID, (id_t)child->pid, &info,
                  WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
}

/* Reads what standard error has now, and keeps the first of it. */
static void hear(struct child *child)
{
    GPollFD pipe = {.fd = child->errors, .events = G_IO_IN};
    char chunk[CHUNK];

    if (g_poll(&pipe, 1, 0) <= 0)
        return;
    const ssize_t got = read(pipe.fd, chunk, CHUNK);
    if (got > 0 && child->remarks->len <= REMARKS_MAX)
        g_string_append_len(child->remarks, chunk, got);
    if (got == 0) {
        close(child->errors);
        child->errors = -1;
    }
}

/* A line that is cut short could have half a password. */
static void trim(GString *remarks)
{
    if (remarks->len <= REMARKS_MAX)
        return;
    const char *end = memrchr(remarks->str, '\n', REMARKS_MAX);
    g_string_truncate(remarks, end ? (size_t)(end - remarks->str) : 0);
    g_string_append(remarks, "\n(the rest is left out)");
}

/* Whether the output can be read within that time. */
static bool await_output(const struct child *child, int ms)
{
    GPollFD pipes[] = {{.fd = child->output, .events = G_IO_IN},
                       {.fd = child->errors, .events = G_IO_IN}};

    while (g_poll(pipes, G_N_ELEMENTS(pipes), ms) < 0 && errno == EINTR)
        continue;
    return pipes[0].revents != 0;
}

static bool collect(struct child *child, GString *output, GError **error)
{
    const struct fabric *fabric = child->fabric;
    const int64_t deadline = fabric_deadline(fabric);
    char chunk[CHUNK];
    int64_t closed = 0;

    while (g_get_monotonic_time() < deadline) {
        const bool exited = has_exited(child);

        hear(child);
        if (!fabric_may_send(fabric))
            return fabric_fail(error, FABRIC_ERROR_UNKNOWN, "cancelled");
        if (!closed && await_output(child, exited ? 0 : WATCH_MS)) {
            const ssize_t got = read(child->output, chunk, CHUNK);

            g_string_append_len(output, chunk, MAX(got, 0));
            closed = got == 0 ? g_get_monotonic_time() : 0;
        } else if (exited) {
            return true;
        } else if (closed) {
            fabric_pause(fabric, closed);
        }
        if (output->len > REPLY_BYTES_MAX)
            return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                               "the reply is larger than %d MiB",
                               REPLY_BYTES_MAX >> 20);
    }
    return fabric_fail(error, FABRIC_ERROR_UNKNOWN, "no answer within %d s",
                       fabric->section->timeout);
}

bool program_run(const struct fabric *fabric, const char *argument,
                 const char *input, GString *output, GString *remarks,
                 GError **error)
{
    struct child child = {.fabric = fabric, .remarks = remarks};
    int status = 0;

    if (!start(&child, argument, input, error))
        return false;
    const bool ended = collect(&child, output, error);
    kill(-child.pid, SIGKILL);
    kill(child.pid, SIGKILL);
    close(child.output);
    if (child.errors >= 0)
        close(child.errors);
    trim(remarks);
    TEMP_FAILURE_RETRY(waitpid(child.pid, &status, 0));
    if (!ended || status == 0)
        return ended;
    return fabric_fail(error, FABRIC_ERROR_UNKNOWN, "it ended with %s %d",
                       WIFEXITED(status) ? "status" : "signal",
                       WIFEXITED(status) ? WEXITSTATUS(status)
                                         : WTERMSIG(status));
}
