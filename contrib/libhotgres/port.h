/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One thread's connections to all ranks, over any provider of libfabric. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/err.h"

struct fi_info;
struct fid_mr;

/* How many messages may be under way to a rank, each in its own lane. */
enum port_lane {
    LANE_CALL,
    LANE_PING,
    LANES,
};

/* Memory as another rank names it. */
struct window {
    uint64_t key, origin;
};

struct port_event {
    enum {
        PORT_TIMEOUT,
        PORT_STOPPED,
        PORT_CONNECTED,
        PORT_MESSAGE,
        PORT_READ,
        PORT_LOST,
    } kind;
    int rank;            /* -1 if the port itself has failed */
    int error;           /* of PORT_LOST: libfabric's number, or 0 */
    const void *message; /* valid until the next event */
};

/* The interface that this host would use with a provider, or NULL. The caller
 * frees it with fi_freeinfo(). */
struct fi_info *port_find(const char *provider, bool loopback);

/* `data_size` is that of port_data(). `info` must outlive the port. */
struct port *port_new(struct fi_info *info, int ranks, size_t message_size,
                      size_t data_size, struct err *err);
void port_free(struct port *port);

/* Where reads end and writes start. */
void *port_data(const struct port *port);

/* Admits each rank once, and then stops listening. Returns a new invitation,
 * which has the secret that port_connect() must show. */
json_t *port_listen(struct port *port, struct err *err);
bool port_connect(struct port *port, int self, int rank,
                  const json_t *invitation, struct err *err);

/* Lets the ranks read, or else write, memory until port_withdraw(). Any thread
 * may call these. Returns 0 or libfabric's error number, as those below do. */
int port_expose(struct port *port, void *memory, size_t size, bool writable,
                struct fid_mr **handle, struct window *window);
void port_withdraw(struct fid_mr *handle);

/* A write is in place before a later message to that rank arrives. */
int port_send(struct port *port, int rank, enum port_lane lane,
              const void *message, size_t size);
int port_read(struct port *port, int rank, struct window from, size_t size);
int port_write(struct port *port, int rank, struct window to, size_t size);

/* Also does the provider's work. The timeout is in milliseconds, or -1. */
struct port_event port_next(struct port *port, int timeout);

/* Makes port_next() return PORT_STOPPED. Any thread may call it. */
void port_stop(struct port *port);

const char *port_strerror(int error);
