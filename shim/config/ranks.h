/* A process's rank, as its launcher means it, and lists of ranks. Any thread. */
#pragma once

struct rank {
    long number; /* -1 if there is none */
    /* If no variable tells how many processes each host has, this many were assumed. Else 0. */
    long assumed_per_host;
    long local; /* LOCAL_RANK, or -1 */
};

/* Launchers may set their variables after we load, so ask as late as possible. `gpus` is how many
 * the process can see. docs/triggers.md has the rules. */
struct rank ranks_find(long gpus);

/* Gives 1 if the list has this rank, 0 if it has not, and -1 if it is no list. */
int ranks_list_has(const char *list, long rank);
