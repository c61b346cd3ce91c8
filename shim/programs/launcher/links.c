/* The program takes our place, so nobody is left to remove its links. They are therefore named by
 * their targets, and all of a user's jobs share them. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/environment.h"
#include "config/recovery.h"
#include "programs/launcher/launcher.h"

/* Whoever else could write to it could put code into the program. */
static bool make_private(const char *folder)
{
    struct stat status;
    mkdir(folder, 0700);
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool leads_to(const char *link, const char *target)
{
    char found[PATH_MAX] = "";
    return readlink(link, found, sizeof found - 1) > 0 && strcmp(found, target) == 0;
}

const char *link_to(const char *target, const char *name)
{
    const char *parents[] = {variable("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        char path[PATH_MAX] = "";
        if (parents[i] && *parents[i] == '/' && cushim_fits_loader(parents[i]) &&
            append(path, sizeof path, "%s/" LINKS_FOLDER_PREFIX "%u", parents[i], geteuid()) &&
            make_private(path) && append(path, sizeof path, "/%016" PRIx64, hash_text(target)) &&
            make_private(path) && append(path, sizeof path, "/%s", name) &&
            (symlink(target, path) == 0 || (errno == EEXIST && leads_to(path, target)))) {
            return text_of("%s", path);
        }
    }
    return NULL;
}
