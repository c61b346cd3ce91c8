/* `cushim-run start`, `stop` and `status`, which choose processes as cli/remote.py does. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/launcher/json.h"
#include "programs/launcher/launcher.h"
#include "programs/launcher/peers.h"

#define WHO                                                                                        \
    "A process can be reached once it has initialised CUDA, by its own user on its own host."

static bool says(const struct peer *peer, const char *key, const char *value)
{
    return strcmp(peer_value(peer, key), value) == 0;
}

/* A command line must not be able to steer the terminal. */
static void print_plain(FILE *file, const char *text, size_t most)
{
    bool is_cut = strlen(text) > most;
    for (size_t i = 0; text[i] && (!is_cut || i + 1 < most || (text[i] & 0xc0) == 0x80); i++) {
        unsigned char byte = (unsigned char)text[i];
        bool is_c1 = byte == 0xc2 && ((unsigned char)text[i + 1] & 0xe0) == 0x80;
        fputc(byte < ' ' || byte == 0x7f || is_c1 ? '?' : byte, file);
        i += is_c1;
    }
    fputs(is_cut ? "…" : "", file);
}

static void print_peer(FILE *file, const struct peer *peer)
{
    if (!peer->size) {
        fprintf(file, "%d: no answer\n", peer->pid);
        return;
    }
    const char *rank = peer_value(peer, "rank");
    fprintf(file, "%d%s%s (", peer->pid, *rank ? ", rank " : "", rank);
    print_plain(file, peer_command(peer), 60);
    const char *watch = peer_value(peer, "watch");
    const char *incident = peer_value(peer, "incident");
    fprintf(file, "): %s, %s window%s, ",
            *watch && !says(peer, "state", "recording") ? "watching"
            : says(peer, "state", "off")                ? "not measured"
            : says(peer, "state", "armed")              ? "waiting for a start trigger"
                                                        : peer_value(peer, "state"),
            peer_value(peer, "windows"), says(peer, "windows", "1") ? "" : "s");
    const char *recording = peer_value(peer, "recording");
    print_plain(file, *recording ? recording : "no recording yet", PATH_MAX);
    fputs(*incident ? "\n  Incident: " : "", file);
    print_plain(file, incident, PATH_MAX);
    fputs(*watch ? "\n  " : "", file);
    print_plain(file, watch, PATH_MAX);
    fputc('\n', file);
}

/* Returns the PID, or 0. */
static int read_words(const char *request, char **words, bool *as_json)
{
    long pid = 0;
    for (; *words; words++) {
        answer_question(*words);
        if (strcmp(*words, "--json") == 0) {
            *as_json = true;
            continue;
        }
        char *end = NULL;
        pid = pid ? -1 : strtol(*words, &end, 10);
        if (pid < 1 || pid > INT_MAX || *end) {
            give_up(USAGE_ERROR,
                    "usage: cushim-run %s [PID] [--json]. To measure a program of that name, put "
                    "-- before it.",
                    request);
        }
    }
    return (int)pid;
}

static void insist_on_one_job(const struct peers *peers)
{
    const char *job = NULL;
    bool several = false;
    for (const struct peer *peer = peers->list; peer < peers->list + peers->count; peer++) {
        if (peer->size) {
            job = job ? job : peer_value(peer, "job");
            several |= !says(peer, "job", job);
        }
    }
    for (size_t i = 0; several && i < peers->count; i++) {
        print_peer(stderr, &peers->list[i]);
    }
    if (several) {
        give_up(USAGE_ERROR, "several jobs are running. Give the PID of one.");
    }
}

int steer(const char *request, char **words)
{
    bool as_json = false;
    int pid = read_words(request, words, &as_json);
    static struct peers peers;
    peers = peers_find();
    peers_tell(&peers, "status");
    if (pid) {
        peers_keep_job_of(&peers, pid);
    }
    if (strcmp(request, "status") != 0) {
        if (!pid) {
            insist_on_one_job(&peers);
        }
        peers_tell(&peers, request);
    }
    if (!peers.count && pid) {
        give_up(1, "no measured process belongs to %d. " WHO, pid);
    } else if (!peers.count) {
        give_up(1, "no measured process is running. " WHO);
    }

    bool silent = false;
    bool opened = false;
    for (const struct peer *peer = peers.list; peer < peers.list + peers.count; peer++) {
        if (!as_json) {
            print_peer(stdout, peer);
        }
        silent |= !peer->size;
        opened |= says(peer, "state", "recording") || says(peer, "changed", "1");
    }
    if (as_json) {
        print_json(&peers);
    }
    fflush(stdout);
    if (silent) {
        give_up(
            1,
            "a process gave no answer. Is it stopped, in a debugger, or flooded with connections?");
    }
    if (strcmp(request, "start") == 0 && !opened) {
        give_up(1, "no window opened: the job has had all of its windows. %s",
                "Run it with a higher --repeat.");
    }
    return 0;
}
