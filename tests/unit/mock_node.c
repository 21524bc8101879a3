/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/mock_node.h"

#include <acl/libacl.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NODE_SIZE = 1 << 24, /* plus the device number */
    PATIENCE_S = 100,
};

const char *mock_root;
const char *mock_bridges = "0000:02:05.0";
struct agent *mock_agent;
static struct conf *conf;
static GQueue sent = G_QUEUE_INIT;
static GPtrArray *texts, *messages;

int __wrap_mknod(const char *path, mode_t mode, dev_t number);
int __wrap_lstat(const char *path, struct stat *status);
int __real_lstat(const char *path, struct stat *status);
int __wrap_statx(int directory, const char *path, int flags, unsigned mask,
                 struct statx *status);
int __real_statx(int directory, const char *path, int flags, unsigned mask,
                 struct statx *status);

int __wrap_mknod(const char *path, mode_t mode, dev_t number)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, mode & 0777);

    if (fd < 0)
        return -1;
    const int result = ftruncate(fd, NODE_SIZE + (off_t)number);
    close(fd);
    return result;
}

int __wrap_lstat(const char *path, struct stat *status)
{
    const int result = __real_lstat(path, status);

    if (result == 0 && status->st_size / NODE_SIZE == 1) {
        status->st_mode = (status->st_mode & ~S_IFMT) | S_IFCHR;
        status->st_rdev = status->st_size - NODE_SIZE;
    }
    return result;
}

int __wrap_statx(int directory, const char *path, int flags, unsigned mask,
                 struct statx *status)
{
    const int result =
        __real_statx(directory, path, flags, mask | STATX_SIZE, status);

    if (result == 0 && status->stx_size / NODE_SIZE == 1) {
        status->stx_mode = (status->stx_mode & ~S_IFMT) | S_IFCHR;
        status->stx_rdev_major = major(status->stx_size - NODE_SIZE);
        status->stx_rdev_minor = minor(status->stx_size - NODE_SIZE);
    }
    return result;
}

static char *keep(char *text)
{
    g_ptr_array_add(texts, text);
    return text;
}

#define FORMAT(text, format)                                                   \
    va_list arguments;                                                         \
    va_start(arguments, format);                                               \
    const char *text = keep(g_strdup_vprintf(format, arguments));              \
    va_end(arguments)

const char *mock_text(const char *format, ...)
{
    FORMAT(text, format);
    return text;
}

const char *mock_path(const char *path)
{
    return mock_text("%s/%s", mock_root, path);
}

static const char *make_place(const char *path)
{
    g_mkdir_with_parents(keep(g_path_get_dirname(mock_path(path))), 0755);
    return mock_path(path);
}

void mock_put_bytes(const char *path, const void *bytes, size_t size)
{
    unlink(mock_path(path));
    ck_assert(g_file_set_contents_full(make_place(path), bytes, size,
                                       G_FILE_SET_CONTENTS_NONE, 0755,
                                       nullptr));
}

void mock_put(const char *path, const char *text)
{
    mock_put_bytes(path, text, strlen(text));
}

void mock_link(const char *path, const char *target)
{
    ck_assert_int_eq(symlink(target, make_place(path)), 0);
}

const char *mock_get(const char *path)
{
    const char *text = keep(file_read("%s", mock_path(path)));

    return text ? text : "(none)";
}

static int remove_entry(const char *path, const struct stat *, int,
                        struct FTW *)
{
    return remove(path);
}

void mock_remove(const char *path)
{
    nftw(mock_path(path), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void mock_command(const char *name, const char *script)
{
    mock_put(mock_text("usr/bin/%s", name),
             mock_text("#!/bin/sh\ncd '%s'\n%s\n", mock_root, script));
}

void mock_make_node(const char *path, unsigned major, unsigned minor)
{
    ck_assert_int_eq(mknod(make_place(path), 0, makedev(major, minor)), 0);
    ck_assert_int_eq(chmod(mock_path(path), 0666), 0);
}

const char *mock_access(const char *path)
{
    acl_t acl = acl_get_file(mock_path(path), ACL_TYPE_ACCESS);

    if (!acl)
        return "(none)";
    char *text =
        acl_to_any_text(acl, nullptr, ',', TEXT_ABBREVIATE | TEXT_NUMERIC_IDS);
    const char *copy = mock_text("%s", text);
    acl_free(text);
    acl_free(acl);
    return copy;
}

static bool to_broker(void *, json_t *message)
{
    ck_assert_ptr_nonnull(message);
    g_ptr_array_add(messages, message);
    g_queue_push_tail(&sent, message);
    return true;
}

static void to_step(void *step, json_t *message)
{
    to_broker(step, message);
}

void mock_stop(void)
{
    if (!mock_agent)
        return;
    g_clear_pointer(&mock_agent, agent_free);
    g_queue_clear(&sent);
}

const char *mock_start_failure(void)
{
    static const struct agent_handlers handlers = {to_broker, to_step};
    struct err err;

    mock_stop();
    mock_agent = agent_new(mock_root, conf, "n1", &handlers, nullptr, &err);
    return mock_agent ? "" : mock_text("%s", err.text);
}

void mock_start(void)
{
    ck_assert_str_eq(mock_start_failure(), "");
}

static void clean_up(void)
{
    mock_remove("");
}

void mock_boot(const char *types)
{
    struct err err;

    texts = g_ptr_array_new();
    messages = g_ptr_array_new();
    mock_root = keep(g_dir_make_tmp("hotgres-XXXXXX", nullptr));
    atexit(clean_up);
    const char *text =
        mock_text("[broker]\nhost = ctl\ndetach_timeout = %d\n%s",
                  strstr(types, IMPATIENT) ? 1 : PATIENCE_S, types);
    g_autoptr(FILE) file = fmemopen((char *)text, strlen(text), "r");
    conf = conf_read(file, "hotgres.conf", &err);
    ck_assert_msg(conf, "%s", err.text);
    mock_put("proc/sys/kernel/random/boot_id", "first\n");
    mock_put("proc/devices",
             "Character devices:\n226 drm\n234 nvidia-uvm\n"
             "238 kfd\n243 uio\n\nBlock devices:\n259 blkext\n");
    mock_put("sys/bus/pci/rescan", "");
}

static void put_attribute(const char *address, const char *name,
                          const char *text)
{
    mock_put(mock_text(DEVICES "%s/%s", address, name), text);
}

/* Directories of unplugged devices stay, so no inode number comes twice. */
void mock_plug(const char *address, uint32_t id)
{
    static int count;
    const char *path =
        mock_text("sys/devices/pci%d/%s/%s", count++, mock_bridges, address);

    mock_put(mock_text("%s/remove", path), "");
    mock_link(mock_text(DEVICES "%s", address), mock_path(path));
    put_attribute(address, "vendor", mock_text("0x%04x\n", id >> 16));
    put_attribute(address, "device", mock_text("0x%04x\n", id & 0xffff));
    put_attribute(address, "current_link_width", "8\n");
    put_attribute(address, "current_link_speed", "8.0 GT/s PCIe\n");
    put_attribute(address, "resource",
                  "0xfe000000 0xfe000fff 0x40200\n0x0 0x0 0x0\n"
                  "0x800000000 0x80000ffff 0x14220c\n"
                  "0x0 0x0 0x0\n0x0 0x0 0x0\n0x0 0x0 0x0\n");
}

void mock_bind_nvidia(const char *address, unsigned minor, const char *uuid)
{
    put_attribute(address, "driver/bind", "");
    mock_put(
        mock_text("proc/driver/nvidia/gpus/%s/information", address),
        mock_text("Model: \t\t NVIDIA A100-SXM4-40GB\n%sBus Location: \t %s\n"
                  "Device Minor: \t %u\nGPU Excluded:\t No\n",
                  uuid ? mock_text("GPU UUID: \t %s\n", uuid) : "", address,
                  minor));
}

void mock_bind(const char *address, const char *class, const char *name,
               unsigned major, unsigned minor)
{
    const char *directory =
        mock_text("%s/%s", class, keep(g_path_get_basename(name)));

    put_attribute(address, "driver/bind", "");
    put_attribute(address, mock_text("%s/dev", directory), "");
    put_attribute(
        address, mock_text("%s/uevent", directory),
        mock_text("MAJOR=%u\nMINOR=%u\nDEVNAME=%s\n", major, minor, name));
}

void mock_unplug(const char *address)
{
    mock_remove(mock_text(DEVICES "%s", address));
    mock_remove(mock_text("proc/driver/nvidia/gpus/%s", address));
}

void mock_event(const char *action, const char *address)
{
    inventory_take_event(
        agent_inventory(mock_agent), action,
        mock_text("/devices/pci0000:00/0000:02:05.0/%s", address), nullptr);
}

/* For the tests that are not about CUDA. */
bool __wrap_nvlibs_overwrite(const struct pci *pci, struct err *err);
bool __wrap_nvlibs_overwrite(const struct pci *pci, struct err *err)
{
    return !file_exists("%s/no-cuda", pci->root) || err_set(err, "no CUDA");
}

void mock_add_gpu(const char *address, unsigned minor)
{
    mock_plug(address, 0x10de20b0);
    mock_bind_nvidia(address, minor, mock_text("GPU-%u", minor));
    mock_event("add", address);
    mock_expect("{'address': '%s', 'state': 'ready'}", address);
}

int mock_process(void)
{
    const int parent = getpid();
    const int pid = fork();

    ck_assert_int_ge(pid, 0);
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}

void mock_hold(int pid, uid_t uid, const char *command, const char *path,
               bool mapped)
{
    const char *target = path[0] == '/' ? path : mock_path(path);

    mock_put(mock_text("proc/%d/status", pid),
             mock_text("Name:\t%s\nState:\tS (sleeping)\nPPid:\t1\n"
                       "Uid:\t%u\t0\t0\t0\nThreads:\t1\n",
                       command, uid));
    mock_link(
        mock_text(mapped ? "proc/%d/map_files/400000-401000" : "proc/%d/fd/3",
                  pid),
        target);
    if (mapped)
        mock_put(mock_text("proc/%d/maps", pid),
                 mock_text("00300000-00301000 rw-p 00000000 00:00 0\n"
                           "00400000-00401000 rw-s 00000000 00:05 77  %s\n",
                           target));
}

void mock_kill(int pid)
{
    mock_remove(mock_text("proc/%d", pid));
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
}

static json_t *parse(const char *text)
{
    json_t *value =
        json_loads(g_strdelimit(keep(g_strdup(text)), "'", '"'), 0, nullptr);

    ck_assert_msg(value, "not JSON: %s", text);
    g_ptr_array_add(messages, value);
    return value;
}

void mock_order(const char *format, ...)
{
    FORMAT(text, format);
    struct err err;

    ck_assert_msg(agent_obey(mock_agent, parse(text), &err), "%s", err.text);
}

void mock_grant(const char *run, int job, uid_t uid, const char *address,
                const char *uuid)
{
    mock_order("{'op': 'grant', 'run': '%s', 'generation': 1, 'job': %d, "
               "'uid': %u, 'slots': [{'slot': 2, 'address': '%s', "
               "'uuid': '%s', 'name': 'gpu7', 'type': 'a100'}]}",
               run, job, uid, address, uuid);
}

void mock_step(int job, uid_t uid, int pid)
{
    agent_add_step(mock_agent, GINT_TO_POINTER(pid),
                   parse(mock_text("{'op': 'step', 'job': %d, 'step': 0, "
                                   "'uid': %u, 'slots': [2]}",
                                   job, uid)),
                   pid);
}

const char *mock_dump(const json_t *message)
{
    return keep(json_dumps(message, JSON_COMPACT | JSON_ENCODE_ANY));
}

static bool matches(const json_t *message, json_t *pattern)
{
    const char *key = nullptr;
    json_t *value = nullptr;

    json_object_foreach (pattern, key, value)
        if (!json_equal(value, json_object_get(message, key)))
            return false;
    return true;
}

static gboolean wake(void *)
{
    return G_SOURCE_CONTINUE;
}

/* Returns false once the test has run too long. */
static bool turn(void)
{
    static gint64 deadline;
    const guint timer = g_timeout_add(10, wake, nullptr);

    if (!deadline)
        deadline = g_get_monotonic_time() + (gint64)PATIENCE_S * G_USEC_PER_SEC;
    g_main_context_iteration(nullptr, TRUE);
    g_source_remove(timer);
    return g_get_monotonic_time() < deadline;
}

json_t *mock_expect(const char *format, ...)
{
    FORMAT(text, format);
    json_t *pattern = parse(text);
    const json_t *last = json_null();

    do {
        for (json_t *message = nullptr; (message = g_queue_pop_head(&sent));) {
            if (matches(message, pattern))
                return message;
            last = message;
        }
    } while (turn());
    ck_abort_msg("no %s; the last was %s", text, mock_dump(last));
    return nullptr;
}

static bool is_busy(void)
{
    const struct inventory *inventory = agent_inventory(mock_agent);

    for (guint i = 0; i < inventory->devices->len; i++)
        if (!device_is_settled(inventory->devices->pdata[i]))
            return true;
    return inventory->rescan || inventory->checkup ||
           g_main_context_pending(nullptr);
}

void mock_settle(void)
{
    while (is_busy())
        ck_assert_msg(turn(), "the agent does not come to rest");
}

void mock_expect_no(const char *pattern)
{
    mock_settle();
    for (const GList *item = sent.head; item; item = item->next)
        if (matches(item->data, parse(pattern)))
            ck_abort_msg("unexpected %s", mock_dump(item->data));
}

void mock_await_file(const char *path, const char *text)
{
    while (!strstr(mock_get(path), text))
        ck_assert_msg(turn(), "no '%s' in %s", text, path);
}
