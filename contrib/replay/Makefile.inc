# SPDX-License-Identifier: GPL-2.0-or-later
# hotgres-replay builds these when it needs them.
EXTRA_PROGRAMS += contrib/replay/play contrib/replay/read-trace
contrib_replay_play_SOURCES = contrib/replay/play.c \
	contrib/replay/request.c contrib/replay/request.h
contrib_replay_play_LDADD = -lslurm -lm $(GLIB_LIBS)
contrib_replay_read_trace_SOURCES = contrib/replay/read-trace.c \
	contrib/replay/value.c contrib/replay/value.h
contrib_replay_read_trace_LDADD = -lcsv $(GLIB_LIBS)

EXTRA_DIST += contrib/replay/hotgres-replay contrib/replay/from-alibaba \
	contrib/replay/plan.awk contrib/replay/summary.awk man/hotgres-replay.8
