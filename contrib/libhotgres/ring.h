/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A round trip that keeps to a graph's edges. */
#pragma once

/* Fills `order` with each vertex once. `joined` is a symmetric matrix of
 * `count` rows. The result depends on nothing else, and has no more steps off
 * the edges than 0, 1, 2... has. */
void ring_find(const bool *joined, int count, int *order);
