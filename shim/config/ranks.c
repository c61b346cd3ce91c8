#include "config/ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "config/typed.h"

#define NONE (-1L)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
/* No host has more workers than this, which bounds the search for their number. */
#define MOST_PER_HOST 256

/* The variables in which a launcher gives its task's rank, its place on the host, and the number
 * of tasks. The innermost comes first: torchrun's workers inherit Slurm's variables. */
static const struct launcher {
    const char *rank;
    const char *local;
    const char *size;
} launchers[] = {
    {"RANK", NULL, NULL},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},
    {"PMIX_RANK", "SLURM_LOCALID", "SLURM_NTASKS"},
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"},
};

static long number_in(const char *name)
{
    const char *value = name ? variable(name) : NULL;
    char *end = NULL;
    long number = value ? strtol(value, &end, 10) : NONE;
    return number >= 0 && number <= INT_MAX && !end[strspn(end, BLANKS)] ? number : NONE;
}

static long first_number_in(const char *const *names)
{
    long number = NONE;
    for (; *names && number < 0; names++) {
        number = number_in(*names);
    }
    return number;
}

/* Whether the launcher's task has started workers of its own, as Lightning does. They inherit the
 * task's rank, and only LOCAL_RANK tells them apart. */
static bool has_workers(const struct launcher *launcher, long local)
{
    long rank = number_in(launcher->rank);
    if (launcher == launchers) {
        /* Kubeflow's RANK is the host's. torchrun and deepspeed, which set these, replace it. */
        return rank == number_in("NODE_RANK") &&
               first_number_in(NAMES("GROUP_RANK", "CROSS_RANK")) < 0;
    }
    long tasks = number_in(launcher->size);
    long world = number_in("WORLD_SIZE");
    if (local > rank || (local > 0 && number_in(launcher->local) == 0)) {
        return true;
    }
    return tasks > 0 && world > 0 ? world > tasks
                                  : rank == first_number_in(NAMES("NODE_RANK", "GROUP_RANK"));
}

static bool fits(long per_host, long host, long local, long world)
{
    return per_host > local && world % per_host == 0 && (host + 1) * per_host <= world;
}

/* Returns NONE if it cannot be told. `tasks` is the number of those that start workers. */
static long count_per_host(struct rank *rank, long host, long tasks, long gpus)
{
    long told = first_number_in(NAMES("LOCAL_WORLD_SIZE", "LOCAL_SIZE"));
    if (told > rank->local) {
        return told;
    }
    long world = number_in("WORLD_SIZE");
    long hosts =
        first_number_in(NAMES("GROUP_WORLD_SIZE", "NNODES", "NUM_NODES", "PET_NNODES",
                              "SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"));
    hosts = hosts > host ? hosts : tasks;
    if (hosts > host && world % hosts == 0 && fits(world / hosts, host, rank->local, world)) {
        return world / hosts;
    }
    long possible = 0;
    long last = NONE;
    for (long count = 1; count <= MOST_PER_HOST; count++) {
        if (fits(count, host, rank->local, world)) {
            possible++;
            last = count;
        }
    }
    if (possible > 1 && fits(gpus, host, rank->local, world)) {
        rank->assumed_per_host = gpus;
        return gpus;
    }
    return possible == 1 ? last : NONE;
}

struct rank ranks_find(long gpus)
{
    const struct launcher *launcher = launchers;
    while (launcher + 1 < launchers + COUNT_OF(launchers) && number_in(launcher->rank) < 0) {
        launcher++;
    }
    long task = number_in(launcher->rank);
    struct rank rank = {.number = task, .local = number_in("LOCAL_RANK")};
    if (rank.local < 0 || (task >= 0 && !has_workers(launcher, rank.local))) {
        return rank;
    }
    long host = first_number_in(NAMES("NODE_RANK", "GROUP_RANK", launcher->rank));
    long per_host = host > 0 ? count_per_host(&rank, host, number_in(launcher->size), gpus) : NONE;
    if (per_host > 0) {
        rank.number = host * per_host + rank.local;
    } else if (rank.local > 0 || task < 0) {
        rank.number = rank.local;
    }
    return rank;
}

/* Returns NONE, and leaves `text` at what follows the blanks, if no number stands there. */
static long take_number(const char **text)
{
    *text += strspn(*text, BLANKS);
    size_t digits = strspn(*text, DIGITS);
    long number = digits ? strtol(*text, NULL, 10) : NONE;
    *text += digits + strspn(*text + digits, BLANKS);
    return number;
}

int ranks_list_has(const char *list, long rank)
{
    static const char separators[] = ",;[]" BLANKS;
    if (is_word(list, strlen(list), "all")) {
        return 1;
    }
    bool found = false;
    list += strspn(list, separators);
    do {
        long first = take_number(&list);
        long last = first;
        if (*list == '-') {
            list++;
            last = take_number(&list);
            last = last == NONE ? LONG_MAX : last;
        }
        if (first == NONE || last < first) {
            return -1;
        }
        found |= first <= rank && rank <= last;
        list += strspn(list, separators);
    } while (*list);
    return found;
}
