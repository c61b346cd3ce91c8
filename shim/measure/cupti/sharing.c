#include "measure/cupti/sharing.h"

#include <string.h>

#include "base/loader.h"
#include "base/symbols.h"
#include "state/thread.h"

static void (*_Atomic step_aside)(void);
static struct extent intercepted_code;
static _Thread_local bool in_their_call;

/* What we know of the other clients. */
static _Atomic uint64_t enabled_kinds; /* a bit for each kind of activity, modulo 64 */
/* Its first call came before we could see it, and it has not been seen to stop since. */
static _Atomic bool began_unseen;
static _Atomic bool has_enabled;
static _Atomic bool was_used;
static _Atomic bool displaced;
static void *_Atomic their_buffers[2];
static void *_Atomic their_clock;

/* Each of the intercepted functions takes at most four words. */
typedef int function(void *, void *, void *, void *);

enum action { BEGINS, LENDS, SETS_CLOCK, ENABLES, DISABLES, ENDS };

/* A row has a function's name, what it does, and which of its arguments is a kind of activity. */
#define INTERCEPTED(ROW)                                                                           \
    ROW(Subscribe, BEGINS, 0)                                                                      \
    ROW(Subscribe_v2, BEGINS, 0)                                                                   \
    ROW(ActivityRegisterCallbacks, LENDS, 0)                                                       \
    ROW(ActivityRegisterCallbacks_v2, BEGINS, 0)                                                   \
    ROW(ActivityRegisterTimestampCallback, SETS_CLOCK, 0)                                          \
    ROW(ActivityEnable, ENABLES, 0)                                                                \
    ROW(ActivityEnable_v2, ENABLES, 1)                                                             \
    ROW(ActivityEnableContext, ENABLES, 1)                                                         \
    ROW(ActivityDisable, DISABLES, 0)                                                              \
    ROW(ActivityDisable_v2, DISABLES, 1)                                                           \
    ROW(ActivityDisableContext, DISABLES, 1)                                                       \
    ROW(Finalize, ENDS, 0)

#define AS_REAL(name, action, kind_at) _Atomic(function *)(name);
static struct {
    INTERCEPTED(AS_REAL)
} real;

static void give_back_callbacks(void)
{
    if (!atomic_exchange(&displaced, false)) {
        return;
    }
    if (their_clock) {
        real.ActivityRegisterTimestampCallback(their_clock, NULL, NULL, NULL);
    }
    if (their_buffers[0]) {
        real.ActivityRegisterCallbacks(their_buffers[0], their_buffers[1], NULL, NULL);
    }
}

static void note(enum action action, void *const *words, uint64_t kind)
{
    switch (action) {
    case LENDS:
        their_buffers[0] = words[0];
        their_buffers[1] = words[1];
        break;
    case SETS_CLOCK:
        their_clock = words[0];
        break;
    case ENABLES:
        enabled_kinds |= kind;
        has_enabled = true;
        break;
    case DISABLES:
        enabled_kinds &= ~kind;
        began_unseen = false;
        break;
    case ENDS:
        enabled_kinds = 0;
        began_unseen = has_enabled = displaced = false;
        their_buffers[0] = their_clock = NULL;
        break;
    default:
        break;
    }
}

static int pass_on(function *call, enum action action, unsigned kind_at, void *const *words,
                   const void *caller)
{
    const struct thread *thread = thread_get();
    if (in_their_call || (thread && thread->ours) || extent_contains(&intercepted_code, caller)) {
        return call(words[0], words[1], words[2], words[3]);
    }
    was_used = true;
    step_aside();
    in_their_call = true;
    if (action != DISABLES && action != ENDS) {
        give_back_callbacks();
    }
    int result = call(words[0], words[1], words[2], words[3]);
    in_their_call = false;
    if (!result) {
        note(action, words, UINT64_C(1) << (uintptr_t)words[kind_at] % 64);
    }
    return result;
}

#define AS_FUNCTION(name, action, kind_at)                                                         \
    static int our_##name(void *a, void *b, void *c, void *d)                                      \
    {                                                                                              \
        return pass_on(real.name, action, kind_at, (void *[]){a, b, c, d}, CUSHIM_CALLER);         \
    }
INTERCEPTED(AS_FUNCTION)

#define AS_ROW(name, action, kind_at) {"cupti" #name, our_##name, &real.name},
static const struct {
    const char *name;
    function *ours;
    function *_Atomic *real;
} rows[] = {INTERCEPTED(AS_ROW)};

static void *choose_export(const char *name, void *address, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (strcmp(name, rows[i].name) == 0) {
            *rows[i].real = (function *)address;
            return (void *)rows[i].ours;
        }
    }
    return address;
}

static void *choose_import(const char *name)
{
    for (size_t i = 0; starts_with(name, "cupti") && i < COUNT_OF(rows); i++) {
        if (*rows[i].real && strcmp(name, rows[i].name) == 0) {
            return (void *)rows[i].ours;
        }
    }
    return NULL;
}

static bool redirect_imports(void *handle, void *unused)
{
    (void)unused;
    symbols_redirect(loader_map(handle), choose_import);
    return true;
}

void sharing_intercept(void *library, void (*before)(void))
{
    if (!atomic_exchange(&step_aside, before)) {
        extent_measure(&intercepted_code, library);
        /* For lookups still to come, and for those that the loader has already made. */
        symbols_retarget(loader_map(library), choose_export, NULL);
        loader_each_dependent("libcupti", redirect_imports, NULL);
    }
}

void sharing_note_caller(const void *address, void (*before)(void))
{
    char path[PATH_MAX];
    for (unsigned skip = 0; loader_find_loaded("libcupti", skip, path); skip++) {
        void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        struct extent code = {0};
        if (library) {
            extent_measure(&code, library);
        }
        /* CUPTI may make more such calls later, on threads of its own. */
        if (extent_contains(&code, address) && !extent_contains(&intercepted_code, address)) {
            began_unseen = true;
            was_used = true;
            sharing_intercept(library, before);
        }
    }
}

bool sharing_is_taken(void)
{
    /* If we missed its buffers' callbacks, we could not give them back. */
    return began_unseen || enabled_kinds || (has_enabled && !their_buffers[0]);
}

bool sharing_was_used(void)
{
    return was_used;
}

void sharing_displace(void)
{
    displaced = true;
}
