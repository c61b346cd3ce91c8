#include "programs/launcher/peers.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "config/secrets.h"
#include "main/control.h"
#include "programs/launcher/launcher.h"

#define REPLY_BYTES 65536

/* In place of a connection: its queue is full, or it has ended or is not ours. */
enum { CROWDED = -1, GONE = -2 };

static bool is_listed(const struct peers *peers, const char *address)
{
    for (size_t i = 0; i < peers->count; i++) {
        if (strcmp(peers->list[i].address, address) == 0) {
            return true;
        }
    }
    return false;
}

static int by_pid(const void *one, const void *other)
{
    return ((const struct peer *)one)->pid - ((const struct peer *)other)->pid;
}

struct peers peers_find(void)
{
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table) {
        give_up(1, "cannot read /proc/net/unix, which lists the jobs. Mount /proc.");
    }
    struct peers peers = {0};
    char prefix[32] = "";
    append(prefix, sizeof prefix, " @cushim-%u-", geteuid());
    for (char line[512]; fgets(line, sizeof line, table);) {
        line[strcspn(line, "\n")] = '\0';
        const char *found = strstr(line, prefix);
        struct peer peer = {.pid = found ? (int)strtol(found + strlen(prefix), NULL, 10) : 0};
        if (peer.pid > 0 && append(peer.address, sizeof peer.address, "%s", found + 2) &&
            !is_listed(&peers, peer.address)) {
            struct peer *longer = realloc(peers.list, (peers.count + 1) * sizeof peer);
            peer.reply = malloc(REPLY_BYTES + 2);
            if (!longer || !peer.reply) {
                give_up(1, "out of memory.");
            }
            peers.list = longer;
            peers.list[peers.count++] = peer;
        }
    }
    fclose(table);
    if (peers.count) {
        qsort(peers.list, peers.count, sizeof *peers.list, by_pid);
    }
    return peers;
}

static bool is_our_process(int pid)
{
    char path[32] = "";
    append(path, sizeof path, "/proc/%d", pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

/* Anyone can take such a name, so the kernel must vouch for its owner. Returns the connection,
 * CROWDED or GONE. */
static int ask(struct peer *peer, const char *request, bool waits)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(peer->address);
    memcpy(address.sun_path + 1, peer->address, length);
    struct timeval wait = {.tv_usec = CONTROL_TURN_MS * 1000L};
    struct ucred owner;
    socklen_t size = sizeof owner;
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (waits ? 0 : SOCK_NONBLOCK), 0);
    if (connection < 0) {
        give_up(1, "cannot make a socket for each process. Raise `ulimit -n`.");
    }
    errno = 0;
    if (setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) != 0 ||
        connect(connection, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) != 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &owner, &size) != 0 ||
        owner.uid != geteuid() || send(connection, request, strlen(request), MSG_NOSIGNAL) < 0) {
        bool is_full = errno == EAGAIN;
        close(connection);
        return is_full && is_our_process(peer->pid) ? CROWDED : GONE;
    }
    peer->pid = owner.pid ? owner.pid : peer->pid; /* 0 from outside our pid namespace */
    return connection;
}

static void hear(struct peer *peer, uint64_t deadline)
{
    peer->size = 0;
    for (ssize_t got = peer->connection != CROWDED; got > 0;
         peer->size += got > 0 ? (size_t)got : 0) {
        uint64_t time = now();
        int wait = time < deadline ? (int)((deadline - time) / MILLISECOND) : 0;
        got = poll(&(struct pollfd){.fd = peer->connection, .events = POLLIN}, 1, wait) == 1
                  ? recv(peer->connection, peer->reply + peer->size, REPLY_BYTES - peer->size, 0)
                  : 0;
    }
    memset(peer->reply + peer->size, 0, 2);
    close(peer->connection);
}

void peers_tell(struct peers *peers, const char *request)
{
    struct peer *end = peers->list + peers->count;
    for (struct peer *peer = peers->list; peer < end; peer++) {
        peer->connection = ask(peer, request, false);
    }
    uint64_t deadline = now() + CONTROL_QUEUE_WAIT_MS * MILLISECOND;
    for (bool waited = true; waited;) {
        waited = false;
        for (struct peer *peer = peers->list; peer < end && now() < deadline; peer++) {
            if (peer->connection == CROWDED) {
                peer->connection = ask(peer, request, true);
                waited = true;
            }
        }
    }
    size_t asked = 0;
    for (struct peer *peer = peers->list; peer < end; peer++) {
        if (peer->connection != GONE) {
            peers->list[asked++] = *peer;
        }
    }
    peers->count = asked;
    deadline = now() + CONTROL_ANSWER_WAIT_MS * MILLISECOND;
    for (size_t i = 0; i < asked; i++) {
        hear(&peers->list[i], deadline);
    }
}

const char *peer_value(const struct peer *peer, const char *key)
{
    for (const char *at = peer->reply; at < peer->reply + peer->size;) {
        const char *value = at + strlen(at) + 1;
        if (strcmp(at, key) == 0) {
            return value;
        }
        at = value + strlen(value) + 1;
    }
    return "";
}

const char *peer_command(const struct peer *peer)
{
    static char masked[REPLY_BYTES];
    const char *command = peer_value(peer, "command");
    cushim_mask_secrets(command, strlen(command), masked, sizeof masked);
    return masked;
}

static bool descends(int pid, int ancestor)
{
    while (pid && pid != ancestor) {
        pid = parent_of(pid);
    }
    return pid != 0;
}

static bool belongs(const struct peers *peers, const struct peer *peer, int pid)
{
    const char *job = peer_value(peer, "job");
    char *end = NULL;
    bool found = strtol(job, &end, 10) == pid && *end == '-';
    for (const struct peer *other = peers->list; other < peers->list + peers->count; other++) {
        bool shares_job = other == peer || (*job && strcmp(job, peer_value(other, "job")) == 0);
        found = found || (shares_job && descends(other->pid, pid));
    }
    return found;
}

void peers_keep_job_of(struct peers *peers, int pid)
{
    bool chosen[peers->count + 1];
    size_t count = peers->count;
    for (size_t i = 0; i < count; i++) {
        chosen[i] = belongs(peers, &peers->list[i], pid);
    }
    peers->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]) {
            peers->list[peers->count++] = peers->list[i];
        }
    }
}
