/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one thread that talks to the broker. No call here waits for it, except
 * link_stop(), and none needs a lock. */
#pragma once

#include "slurm_plugin/select/state.h"

/* Starts the thread if it is not running. */
void link_start(void);

/* The thread ends by itself when slurmctld steps down. */
bool link_is_running(void);

/* The caller holds no lock at all. */
void link_stop(void);

/* Has the thread start a new connection, with the whole state. */
void link_reconnect(void);

/* Takes the message. It is dropped while there is no connection. */
void link_send(json_t *message);

/* Has the scheduler run again after some seconds. */
void link_wake_later(int seconds);

/* Has the thread call select_settle() soon, in case Slurm calls no plugin. */
void link_settle_soon(void);

/* In select.c: undoes what a start that did not happen left on a job. */
void select_settle(void);
