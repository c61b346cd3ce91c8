#include "dispatch/demangle.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/loader.h"
#include "state/event.h"
#include "state/helper.h"

/* The demangler limits its own time. This is for a machine that does not let it run. */
#define ANSWER_WAIT SECOND
#define MANGLED_ONLY "incidents and kernel: triggers see only mangled names"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

/* The words that a demangler writes in place of short codes. */
static const char SPELT_OUT[] =
    "void wchar_t bool unsigned signed char8_t char16_t char32_t short long __int128 __float128 "
    "double _Float16 _Float32x _Float64x _Float128 bfloat16_t decimal32 decimal64 decimal128 half "
    "const volatile restrict true false nullptr decltype auto sizeof alignof noexcept throw "
    "operator "
    "new delete lambda anonymous namespace unnamed type std allocator basic_string char_traits "
    "basic_istream basic_ostream basic_iostream _Complex _Imaginary __vector abi clone parm this "
    "static_cast const_cast dynamic_cast reinterpret_cast default arg literal requires ull";

bool demangling_can_reveal(const char *text)
{
    bool is_identifier = strspn(text, LETTERS) && !text[strspn(text, LETTERS "0123456789")];
    return !is_identifier || strstr(SPELT_OUT, text);
}

/* The program's own copy may be the only one, or a newer one. */
static void find_library(struct helper *demangler)
{
    loader_find_loaded("libstdc++.so", 0, demangler->words[0]);
}

/* It makes bare system calls, in which a thread of the program cannot be cancelled. */
static bool exchange(int socket, const char *name, char *answer)
{
    if (syscall(SYS_sendto, socket, name, strlen(name), MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0) < 0) {
        return false;
    }
    for (uint64_t deadline = now() + ANSWER_WAIT; now() < deadline;) {
        struct timespec pause = {.tv_nsec = 10 * MILLISECOND};
        syscall(SYS_ppoll, &(struct pollfd){.fd = socket, .events = POLLIN}, 1, &pause, NULL, 0);
        long got =
            syscall(SYS_recvfrom, socket, answer, MAX_DEMANGLED_BYTES, MSG_DONTWAIT, NULL, NULL);
        if (got >= 0 || errno != EAGAIN) {
            return got > 0;
        }
    }
    return false;
}

char *demangle(const char *name)
{
    static const struct helper demangler = {
        DEMANGLER_PROGRAM, "demangler", MANGLED_ONLY, {""}, find_library};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct descriptor link = {.number = -1};
    static char answer[MAX_DEMANGLED_BYTES];
    static bool failed;
    if (!starts_with(name, "_Z") || strlen(name) >= MAX_DEMANGLED_BYTES) {
        return NULL;
    }
    int error = errno;
    pthread_mutex_lock(&lock);
    if (!failed && !descriptor_is_ours(&link)) {
        link = helper_start(&demangler);
    }
    if (!failed && !exchange(link.number, name, answer)) {
        failed = true;
        descriptor_close(&link);
        warn("demangler",
             MANGLED_ONLY ": " DEMANGLER_PROGRAM " does not run, or finds no "
                          "libstdc++.so.6. Give a pattern that occurs in the mangled name.");
    }
    char *readable = !failed && *answer ? copy_text(answer) : NULL;
    pthread_mutex_unlock(&lock);
    errno = error;
    return readable;
}
