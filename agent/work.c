/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A piece of work is freed only once its thread or process has really ended,
 * however long ago its owner gave up on it. */
#include "agent/work.h"

#include <errno.h>
#include <glib-unix.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* What both sides see. */
struct outcome {
    bool succeeded;
    struct err err;
    max_align_t block[];
};

struct work {
    const struct work_kind *kind;
    void *owner; /* NULL once abandoned */
    struct outcome *outcome;
    size_t size;
    pid_t pid;
    pthread_t thread;
    int fd, timeout;
    guint timer;
};

struct pid_watch {
    int fd;
    GSourceFunc exited;
    void *data;
};

static gboolean on_exit_of(int, GIOCondition, void *data)
{
    const struct pid_watch *watch = data;

    return watch->exited(watch->data);
}

static void free_watch(void *data)
{
    struct pid_watch *watch = data;

    close(watch->fd);
    g_free(watch);
}

static int open_pid(int pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

guint work_watch_pid(int pid, GSourceFunc exited, void *data)
{
    const struct pid_watch watch = {open_pid(pid), exited, data};

    if (watch.fd < 0)
        return 0;
    return g_unix_fd_add_full(G_PRIORITY_DEFAULT, watch.fd, G_IO_IN, on_exit_of,
                              g_memdup2(&watch, sizeof(watch)), free_watch);
}

void work_abandon(struct work *work)
{
    g_clear_handle_id(&work->timer, g_source_remove);
    work->owner = nullptr;
}

void work_cancel(struct work *work)
{
    if (work->pid > 0)
        kill(-work->pid, SIGKILL);
    work_abandon(work);
}

static gboolean on_deadline(void *data)
{
    struct work *work = data;
    void *owner = work->owner;
    struct err err;

    work->timer = 0;
    work_cancel(work);
    err_set(&err, "%s did not end within %d s", work->kind->name,
            work->timeout);
    work->kind->done(owner, work->outcome->block, err.text);
    return G_SOURCE_REMOVE;
}

static gboolean finish(void *data)
{
    struct work *work = data;
    struct outcome *outcome = work->outcome;

    g_clear_handle_id(&work->timer, g_source_remove);
    if (work->owner)
        work->kind->done(work->owner, outcome->block,
                         outcome->succeeded ? nullptr : outcome->err.text);
    munmap(outcome, work->size);
    g_free(work);
    return G_SOURCE_REMOVE;
}

static gboolean on_end(int fd, GIOCondition, void *data)
{
    struct work *work = data;
    int status = 0;

    if (work->pid > 0)
        waitpid(work->pid, &status, 0);
    else
        pthread_join(work->thread, nullptr);
    if (WIFSIGNALED(status))
        err_set(&work->outcome->err, "%s died: %s", work->kind->name,
                strsignal(WTERMSIG(status)));
    close(fd);
    return finish(work);
}

static void run(const struct work *work)
{
    struct outcome *outcome = work->outcome;

    outcome->succeeded = work->kind->run(outcome->block, &outcome->err);
}

static void *run_thread(void *data)
{
    const struct work *work = data;

    run(work);
    eventfd_write(work->fd, 1);
    return nullptr;
}

static int start_thread(struct work *work)
{
    work->fd = eventfd(0, EFD_CLOEXEC);
    if (work->fd < 0)
        return errno;
    const int cause = pthread_create(&work->thread, nullptr, run_thread, work);
    if (cause)
        close(work->fd);
    return cause;
}

/* A child that hangs in the kernel must not keep the agent's sockets open. */
[[noreturn]] static void run_process(const struct work *work, pid_t parent)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    closefrom(STDERR_FILENO + 1);
    if (getppid() == parent)
        run(work);
    _exit(0);
}

static int start_process(struct work *work)
{
    const pid_t parent = getpid();
    const pid_t pid = fork();

    if (pid < 0)
        return errno;
    if (pid == 0)
        run_process(work, parent);
    setpgid(pid, pid);
    work->fd = open_pid(pid);
    if (work->fd < 0) {
        const int cause = errno;

        kill(-pid, SIGKILL);
        waitpid(pid, nullptr, 0);
        return cause;
    }
    work->pid = pid;
    return 0;
}

struct work *work_start(const struct work_kind *kind, const void *block,
                        size_t size, int timeout, void *owner)
{
    struct work *work = g_new(struct work, 1);

    *work = (struct work){.kind = kind,
                          .owner = owner,
                          .size = sizeof(struct outcome) + size,
                          .timeout = timeout};
    work->outcome = mmap(nullptr, work->size, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (work->outcome == MAP_FAILED)
        g_error("out of memory");
    memcpy(work->outcome->block, block, size);
    err_set(&work->outcome->err, "%s ended without an answer", kind->name);
    const int cause =
        kind->place == WORK_THREAD ? start_thread(work) : start_process(work);
    if (cause) {
        err_set(&work->outcome->err, "start %s: %s", kind->name,
                strerror(cause));
        g_idle_add(finish, work);
        return work;
    }
    g_unix_fd_add(work->fd, G_IO_IN, on_end, work);
    if (timeout > 0)
        work->timer = g_timeout_add(timeout * 1000U, on_deadline, work);
    return work;
}
