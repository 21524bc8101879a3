/* SPDX-License-Identifier: GPL-2.0-or-later */
/* D-Bus and the vendors' libraries live in a process of their own: it costs
 * other nodes nothing, and whatever it hangs in, the agent hears of a failure
 * within the deadline. */
#include "agent/sensor.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>

#include "daemon/channel.h"

enum {
    ANSWER_S = 15,
    ANSWER_MAX = 4096,
};

struct sensor {
    char *program;
    const char *root, *kind;
    sensor_handler *handler;
    void *data;
    GPid pid; /* 0 unless it runs; reaped only after sensor_stop() */
    int fd;
    guint source, deadline;
    GString *input;
};

static void on_reaped(GPid, int, void *)
{
}

void sensor_stop(struct sensor *sensor)
{
    if (!sensor->pid)
        return;
    kill(sensor->pid, SIGKILL);
    g_child_watch_add(sensor->pid, on_reaped, nullptr);
    sensor->pid = 0;
    g_clear_handle_id(&sensor->source, g_source_remove);
    g_clear_handle_id(&sensor->deadline, g_source_remove);
    g_string_truncate(sensor->input, 0);
    close(sensor->fd);
}

static void fail(struct sensor *sensor, const char *cause)
{
    g_autofree char *text =
        g_strdup_printf("%s %s: %s", sensor->program, sensor->kind, cause);

    sensor_stop(sensor);
    sensor->handler(sensor->data, nullptr, text);
}

static void take_lines(struct sensor *sensor)
{
    for (char *end = nullptr; (end = strchr(sensor->input->str, '\n'));) {
        const size_t length = end + 1 - sensor->input->str;
        g_autoptr(json_t) answer =
            json_loadb(sensor->input->str, length, 0, nullptr);

        g_string_erase(sensor->input, 0, (gssize)length);
        g_clear_handle_id(&sensor->deadline, g_source_remove);
        if (json_is_object(answer))
            sensor->handler(sensor->data, answer, nullptr);
        else
            fail(sensor, "its answer is not JSON");
    }
    if (sensor->input->len > ANSWER_MAX)
        fail(sensor, "its answer is too long");
}

static gboolean on_readable(int fd, GIOCondition, void *data)
{
    struct sensor *sensor = data;
    char text[ANSWER_MAX];
    const ssize_t length = recv(fd, text, sizeof(text), MSG_DONTWAIT);

    if (length > 0) {
        g_string_append_len(sensor->input, text, length);
        take_lines(sensor);
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        fail(sensor, "it has ended");
    }
    return G_SOURCE_CONTINUE;
}

static gboolean on_deadline(void *sensor)
{
    fail(sensor, "it does not answer");
    return G_SOURCE_REMOVE;
}

static bool start(struct sensor *sensor)
{
    const char *words[] = {sensor->program, sensor->kind, sensor->root,
                           nullptr};
    g_autoptr(GError) error = nullptr;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail(sensor, g_strerror(errno));
        return false;
    }
    if (g_spawn_async_with_fds(nullptr, (char **)words, nullptr,
                               G_SPAWN_DO_NOT_REAP_CHILD, nullptr, nullptr,
                               &sensor->pid, ends[1], ends[1], -1, &error)) {
        sensor->fd = ends[0];
        sensor->source = g_unix_fd_add(ends[0], G_IO_IN, on_readable, sensor);
    } else {
        close(ends[0]);
        sensor->pid = 0;
        fail(sensor, error->message);
    }
    close(ends[1]);
    return !error;
}

void sensor_ask(struct sensor *sensor, json_t *question)
{
    g_autofree char *text = json_dumps(question, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text ? text : "{}", "\n", nullptr);

    json_decref(question);
    if (sensor->deadline || (!sensor->pid && !start(sensor)))
        return;
    sensor->deadline = g_timeout_add(ANSWER_S * 1000U, on_deadline, sensor);
    if (send(sensor->fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL) !=
        (ssize_t)strlen(line))
        fail(sensor, "it takes no question");
}

struct sensor *sensor_new(const char *root, const char *kind,
                          sensor_handler *handler, void *data)
{
    const struct sensor sensor = {
        .program = g_strconcat(root, SENSOR_PROGRAM, nullptr),
        .root = root,
        .kind = kind,
        .handler = handler,
        .data = data,
        .input = g_string_new(nullptr),
    };

    return g_memdup2(&sensor, sizeof(sensor));
}

void sensor_free(struct sensor *sensor)
{
    sensor_stop(sensor);
    g_string_free(sensor->input, TRUE);
    g_free(sensor->program);
    g_free(sensor);
}
