#include "base/detach.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int detach(void)
{
    setsid(); /* Ctrl-C is for the program, which may want its last samples */
    DIR *open_files = opendir("/proc/self/fd");
    for (const struct dirent *entry; open_files && (entry = readdir(open_files));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (number > 0 && number != dirfd(open_files)) {
            close(number);
        }
    }
    if (open_files) {
        closedir(open_files);
    }
    int client = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(STDIN_FILENO);
    for (int number = 0; number <= STDERR_FILENO; number++) {
        open("/dev/null", O_RDWR);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return client;
}
