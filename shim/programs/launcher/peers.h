/* This user's measured processes on this host, through the sockets of shim/main/control.c. */
#pragma once

#include "base/sys.h"

struct peer {
    char address[108];
    int pid;
    int connection;
    char *reply; /* an event's pairs; empty if it did not answer */
    size_t size;
};

struct peers {
    struct peer *list;
    size_t count;
};

struct peers peers_find(void);
/* All are asked before any is heard, so that they act together. Drops those that have ended. */
void peers_tell(struct peers *peers, const char *request);
/* Keeps that process and its descendants, and the other processes of their jobs. */
void peers_keep_job_of(struct peers *peers, int pid);
/* "" if the reply lacks that key. */
const char *peer_value(const struct peer *peer, const char *key);
/* With its secrets masked, which a proxy of an earlier release does not do. It lasts until the
 * next call. */
const char *peer_command(const struct peer *peer);
