#include "config/recovery.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sys.h"

#define MOST_BYTES ((size_t)1 << 20)

/* Moves our variables to the front, and returns whether they are those of a job. */
static bool keep_ours(char *entries, size_t size)
{
    bool has_job = false;
    char *kept = entries;
    for (char *entry = entries, *next; entry < entries + size; entry = next) {
        next = entry + strlen(entry) + 1;
        if (starts_with(entry, "CUSHIM_")) {
            has_job |= starts_with(entry, "CUSHIM_JOB=");
            memmove(kept, entry, (size_t)(next - entry));
            kept += next - entry;
        }
    }
    *kept = '\0';
    return has_job;
}

/* The variables can name a plugin, so nobody else may have written them. */
static bool recover_from(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) {
        return false;
    }
    struct stat status;
    bool is_ours = fstat(file, &status) == 0 && status.st_uid == geteuid();
    char *entries = is_ours ? calloc(1, MOST_BYTES + 2) : NULL;
    ssize_t size = entries ? read(file, entries, MOST_BYTES) : 0;
    close(file);
    if (size <= 0 || !keep_ours(entries, (size_t)size)) {
        free(entries);
        return false;
    }
    variables_fall_back_on(entries);
    return true;
}

/* `cushim-run` leaves no file, but becomes the job's first process. */
static bool recover_from_ancestors(void)
{
    for (int pid = getppid(); pid > 0; pid = parent_of(pid)) {
        char path[32] = "";
        append(path, sizeof path, "/proc/%d/environ", pid);
        if (recover_from(path)) {
            return true;
        }
    }
    return false;
}

enum recovery recover_variables(void)
{
    const char *folders = variable("LD_LIBRARY_PATH");
    if (!folders || variable("CUSHIM_JOB")) {
        return NOTHING_LOST;
    }
    const char *job = strstr(folders, "/" JOB_FOLDER_PREFIX);
    const char *links = strstr(folders, "/" LINKS_FOLDER_PREFIX);
    /* Where one job runs inside another, the inner one's folder comes first. */
    if (links && (!job || links < job)) {
        return recover_from_ancestors() ? RECOVERED : LOST;
    }
    if (!job) {
        return NOTHING_LOST;
    }
    const char *start = memrchr(folders, ':', (size_t)(job - folders));
    start = start ? start + 1 : folders;
    char path[PATH_MAX] = "";
    append(path, sizeof path, "%.*s/" VARIABLES_FILE, (int)strcspn(start, ":"), start);
    return recover_from(path) ? RECOVERED : LOST;
}
