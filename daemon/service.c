/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Both daemons can be restarted under running jobs, so a reload is a restart in
 * the same process. A file that does not parse is refused without stopping.
 * The text that worked goes along in a memory file, and if the new one parses
 * but cannot start, the daemon starts once more from that. So does
 * one that restarts unasked: nobody has said that the file is ready. */
#include "daemon/service.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Each names the descriptor of the old text: to keep at hand, or to use. */
#define TRYING "HOTGRES_RELOAD_TRYING"
#define RETREATING "HOTGRES_RELOAD_FAILED"
#define RESTARTING "HOTGRES_RESTARTING"

static struct {
    char *program, **argv, *path;
    int text;     /* the configuration in use */
    int fallback; /* the one before, until this one has started; or -1 */
    bool retreated, reloading, stopping;
} service = {.text = -1, .fallback = -1};

/* The protocol of sd_notify(3), where '@' begins an abstract address. */
static void notify(const char *state)
{
    const char *name = g_getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!name || strlen(name) >= sizeof(address.sun_path))
        return;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    g_strlcpy(address.sun_path, name, sizeof(address.sun_path));
    if (*name == '@')
        address.sun_path[0] = '\0';
    if (fd < 0 ||
        sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address,
               offsetof(struct sockaddr_un, sun_path) + strlen(name)) < 0)
        g_warning("notify systemd at %s: %s", name, g_strerror(errno));
    if (fd >= 0)
        close(fd);
}

static void mask_hangup(int how)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(how, &set, nullptr);
}

void service_ready(void)
{
    if (service.retreated)
        g_warning("reload failed, so the old configuration stays");
    else if (service.fallback >= 0)
        g_message("reloaded %s", service.path);
    if (service.fallback >= 0)
        close(service.fallback);
    service.fallback = -1;
    notify(service.retreated ? "READY=1\nSTATUS=The last reload failed"
                             : "READY=1\nSTATUS=");
}

static gboolean on_hangup(void *)
{
    struct err err;
    struct conf *conf = conf_load(service.path, &err);

    if (conf) {
        service.reloading = true;
        notify("RELOADING=1");
    } else {
        g_warning("reload failed, so the old configuration stays: %s",
                  err.text);
        notify("STATUS=The last reload failed");
    }
    conf_free(conf);
    return G_SOURCE_CONTINUE;
}

static int inherit(const char *variable)
{
    const char *number = g_getenv(variable);
    const int fd = number ? (int)strtol(number, nullptr, 10) : -1;

    g_unsetenv(variable);
    return fd >= 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fd : -1;
}

void service_begin(char **argv)
{
    service.program = g_file_read_link("/proc/self/exe", nullptr);
    service.argv = g_strdupv(argv);
    service.fallback = inherit(TRYING);
    service.text = inherit(RETREATING);
    service.retreated = service.text >= 0;
    if (!service.retreated)
        service.text = inherit(RESTARTING);
    g_unix_signal_add(SIGHUP, on_hangup, nullptr);
    mask_hangup(SIG_UNBLOCK);
}

static bool keep_text(struct err *err)
{
    g_autoptr(GMappedFile) file = nullptr;
    g_autoptr(GError) error = nullptr;

    if (!(file = g_mapped_file_new(service.path, false, &error)))
        return err_set(err, "%s", error->message);
    const size_t length = g_mapped_file_get_length(file);
    service.text = memfd_create("hotgres.conf", MFD_CLOEXEC);
    return (service.text >= 0 &&
            write(service.text, g_mapped_file_get_contents(file), length) ==
                (ssize_t)length) ||
           err_set(err, "keep %s: %s", service.path, g_strerror(errno));
}

struct conf *service_load(const char *path, struct err *err)
{
    service.path = g_strdup(conf_path(path));
    if (service.text < 0) {
        struct conf *conf = conf_load(service.path, err);

        if (conf && !keep_text(err))
            g_clear_pointer(&conf, conf_free);
        return conf;
    }
    FILE *file = fdopen(fcntl(service.text, F_DUPFD_CLOEXEC, 0), "r");
    if (!file) {
        err_set(err, "read the old configuration: %s", g_strerror(errno));
        return nullptr;
    }
    fseek(file, 0, SEEK_SET);
    struct conf *conf = conf_read(file, service.path, err);
    fclose(file);
    return conf;
}

static gboolean on_stop(void *)
{
    service.stopping = true;
    return G_SOURCE_CONTINUE;
}

void service_run(void)
{
    const guint term = g_unix_signal_add(SIGTERM, on_stop, nullptr);
    const guint interrupt = g_unix_signal_add(SIGINT, on_stop, nullptr);

    service_ready();
    while (!service.stopping && !service.reloading)
        g_main_context_iteration(nullptr, true);
    g_source_remove(term);
    g_source_remove(interrupt);
}

/* Returns only if the program cannot be run. */
static void run_again(const char *variable, int text)
{
    g_autofree char *number = g_strdup_printf("%d", text);

    g_setenv(variable, number, true);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    fcntl(text, F_SETFD, 0);
    mask_hangup(SIG_BLOCK);
    execv(service.program ? service.program : service.argv[0], service.argv);
    g_warning("cannot run %s: %s", service.argv[0], g_strerror(errno));
}

void service_restart(void)
{
    run_again(service.retreated ? RETREATING : RESTARTING, service.text);
    _exit(EXIT_FAILURE);
}

int service_end(bool started)
{
    const int old = started ? service.text : service.fallback;

    if (old < 0 || service.stopping || (started && !service.reloading))
        return started ? EXIT_SUCCESS : EXIT_FAILURE;
    run_again(started ? TRYING : RETREATING, old);
    return EXIT_FAILURE;
}
