#include "base/ending.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/sys.h"

#define LOOK_EVERY (500 * MILLISECOND)

static _Atomic bool adopting; /* a thread of the program has our name for the moment */

/* Whether this is a live thread of the program's. When in doubt, it is. */
static bool is_the_programs(const char *thread)
{
    char path[64] = "";
    char status[64] = ""; /* "ID (NAME) STATE ..." */
    append(path, sizeof path, "/proc/self/task/%s/stat", thread);
    read_file(path, status, sizeof status - 1);
    const char *name_end = strrchr(status, ')');
    return !name_end || (name_end[2] != 'Z' && !strstr(status, " (cushim:"));
}

static bool program_has_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    bool found = !tasks;
    for (const struct dirent *task; !found && (task = readdir(tasks));) {
        found = *task->d_name != '.' && is_the_programs(task->d_name);
    }
    if (tasks) {
        closedir(tasks);
    }
    return found || adopting;
}

void ending_exit_if_alone(void)
{
    static uint64_t next_look;
    if (now() < next_look) {
        return;
    }
    next_look = now() + LOOK_EVERY;
    /* This link is gone once main has called pthread_exit, and reading it takes no descriptor.
     * The list is read twice, since a thread that starts another and ends can slip through one. */
    char letter;
    if (readlink("/proc/self/exe", &letter, 1) < 0 && !program_has_threads()) {
        nap(10 * MILLISECOND);
        if (!program_has_threads()) {
            exit(0);
        }
    }
}

void ending_adopt_threads(char *own_name)
{
    adopting = true;
    prctl(PR_GET_NAME, own_name);
    prctl(PR_SET_NAME, "cushim:cupti");
}

void ending_stop_adopting(const char *own_name)
{
    prctl(PR_SET_NAME, own_name);
    adopting = false;
}
