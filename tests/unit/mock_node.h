/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A node for the agent to run on: sysfs, /proc and /dev in a temporary
 * directory, with the test as kernel, broker and job steps. Only root can make
 * device nodes, so the tests are linked with a mknod() that makes sparse files
 * and with stat calls that show those as nodes. */
#pragma once

#include "agent/agent.h"
#include "agent/file.h"
#include "daemon/channel.h"
#include "tests/unit/main.h"

#define GPU "0000:03:00.0"
#define GPU2 "0000:04:00.0"
#define NVIDIA_TYPE "[type a100]\npci_id = 10de:20b0\n"
#define AMD_TYPE "[type mi210]\npci_id = 1002:740f\n"
#define OTHER_TYPE "[type shm]\npci_id = 1af4:1110\nchar_drivers = uio\n"
/* After the types: makes detach_timeout one second. */
#define IMPATIENT "; impatient\n"
#define DEVICES "sys/bus/pci/devices/"

enum {
    ALICE = 61001,
    BOB = 61002,
    UIO_MAJOR = 243,
    BAR_SIZE = 1 << 16,
};

extern const char *mock_root;
extern const char *mock_bridges; /* above the devices that are plugged next */
extern struct agent *mock_agent;

/* Makes a node with these [type] sections; mock_start() starts an agent on it,
 * in place of the last. Everything is removed when the test ends. */
void mock_boot(const char *types);
void mock_start(void);
void mock_stop(void);
const char *mock_start_failure(void);

/* Paths are relative to the node's root. Returned text lives as long as the
 * test. */
const char *mock_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
const char *mock_path(const char *path);
void mock_put(const char *path, const char *text);
void mock_put_bytes(const char *path, const void *bytes, size_t size);
void mock_link(const char *path, const char *target);
const char *mock_get(const char *path);
void mock_remove(const char *path);
void mock_command(const char *name, const char *script);
void mock_make_node(const char *path, unsigned major, unsigned minor);
/* The node's access list, on one line. */
const char *mock_access(const char *path);

/* The kernel. Each but mock_event() only changes the files. */
void mock_plug(const char *address, uint32_t id);
void mock_bind_nvidia(const char *address, unsigned minor, const char *uuid);
void mock_bind(const char *address, const char *class, const char *name,
               unsigned major, unsigned minor);
void mock_unplug(const char *address);
void mock_event(const char *action, const char *address);

/* Plugs in an NVIDIA GPU with the UUID GPU-MINOR and waits until it is ready.
 */
void mock_add_gpu(const char *address, unsigned minor);

/* A process that lives until mock_kill(). mock_hold() shows it in /proc with
 * the file open or mapped. */
int mock_process(void);
void mock_hold(int pid, uid_t uid, const char *command, const char *path,
               bool mapped);
void mock_kill(int pid);

/* In messages and patterns, ' stands for ". */
void mock_order(const char *format, ...) G_GNUC_PRINTF(1, 2);
void mock_grant(const char *run, int job, uid_t uid, const char *address,
                const char *uuid);
void mock_step(int job, uid_t uid, int pid);

/* Runs the loop until the agent sends a message with all of the pattern's
 * fields, and returns it. Earlier messages are dropped. */
json_t *mock_expect(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Runs the loop until the agent has nothing in hand, and then fails if such a
 * message has been sent. */
void mock_expect_no(const char *pattern);
void mock_settle(void);
/* Runs the loop until the file holds this text. */
void mock_await_file(const char *path, const char *text);

const char *mock_dump(const json_t *message);

#define ASSERT_HAS(text, part)                                                 \
    do {                                                                       \
        const char *whole = text;                                              \
        ck_assert_msg(whole && strstr(whole, part), "no '%s' in: %s", part,    \
                      whole);                                                  \
    } while (0)
#define REASON(message) json_string_value(json_object_get(message, "reason"))
