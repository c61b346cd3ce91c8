#include "measure/python/source.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/sys.h"

#define MAX_SOURCE_BYTES (4 << 20)
#define FORKED_WITHOUT_EXEC 0x40
#define MAX_ANCESTORS 16

static uint64_t loaded_at;

__attribute__((constructor)) static void note_loading(void)
{
    loaded_at = wall_now();
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* In clock ticks since boot, or 0. A forked child runs what its parent imported. */
static unsigned long long program_start(void)
{
    unsigned long long start = 0;
    unsigned flags = FORKED_WITHOUT_EXEC;
    char path[32] = "/proc/self/stat";
    for (unsigned i = 0; i < MAX_ANCESTORS && flags & FORKED_WITHOUT_EXEC; i++) {
        char text[1024] = "";
        read_file(path, text, sizeof text - 1);
        const char *fields = strrchr(text, ')');
        int parent = 0;
        if (!fields || sscanf(fields,
                              ") %*s %d %*s %*s %*s %*s %u "
                              "%*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %llu",
                              &parent, &flags, &start) != 3) {
            break;
        }
        snprintf(path, sizeof path, "/proc/%d/stat", parent);
    }
    return start;
}

/* On the wall clock. Some sandboxes do not tell, and the nearest then is when we were loaded. */
static uint64_t began_at(void)
{
    static uint64_t began;
    if (!began) {
        uint64_t ticks = program_start();
        uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
        struct timespec up;
        bool known = ticks && clock_gettime(CLOCK_BOOTTIME, &up) == 0;
        began = known ? wall_now() - nanoseconds(up) + (ticks + 1) * tick : loaded_at;
        began = began < loaded_at ? began : loaded_at;
    }
    return began;
}

static uint32_t crc32_of(int file)
{
    static uint32_t table[256];
    for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
        table[byte] = byte;
        for (unsigned bit = 0; bit < 8; bit++) {
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320 : 0);
        }
    }
    static uint8_t piece[32768];
    uint32_t sum = UINT32_MAX;
    ssize_t size;
    for (size_t total = 0; (size = read(file, piece, sizeof piece)) > 0;) {
        total += (size_t)size;
        if (total > MAX_SOURCE_BYTES) {
            return 0;
        }
        for (ssize_t i = 0; i < size; i++) {
            sum = sum >> 8 ^ table[(sum ^ piece[i]) & 0xFF];
        }
    }
    return size < 0 ? 0 : ~sum;
}

static uint32_t sum_of(const char *path)
{
    /* A relative path may mean another file by now, and to open a pipe or device disturbs it. */
    struct stat status;
    if (*path != '/' || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size) {
        return 0;
    }
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return 0;
    }
    uint32_t sum = crc32_of(file);
    bool unchanged = fstat(file, &status) == 0 && nanoseconds(status.st_ctim) <= began_at();
    close(file);
    return unchanged ? sum : 0;
}

uint32_t python_source_sum(struct source *source)
{
    if (!source->summed) {
        source->summed = true;
        source->sum = sum_of(source->path);
    }
    return source->sum;
}
