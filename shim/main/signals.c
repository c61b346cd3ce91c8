#include "main/signals.h"

#include <signal.h>

#include "base/sys.h"
#include "config/config.h"
#include "state/wake.h"

typedef void plain_handler(int number);
typedef void informed_handler(int number, siginfo_t *info, void *context);

/* The program's own handler: at most one of the two is set. */
static struct {
    plain_handler *_Atomic plain;
    informed_handler *_Atomic informed;
    void *_Atomic running; /* the signal's information, while we pass it on */
} theirs[NSIG];

static _Atomic uint64_t arrived;

static void handle(int number, siginfo_t *info, void *context)
{
    /* A handler that replaced ours may pass the signal back to the one that it replaced. */
    if (atomic_exchange(&theirs[number].running, info) == info) {
        return;
    }
    arrived |= UINT64_C(1) << (number - 1);
    wake(&control_bell);
    plain_handler *plain = theirs[number].plain;
    informed_handler *informed = theirs[number].informed;
    if (informed) {
        informed(number, info, context);
    } else if (plain) {
        plain(number);
    }
    theirs[number].running = NULL;
}

static void install(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_sigaction == handle) {
        return;
    }
    bool handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    bool informed = action.sa_flags & SA_SIGINFO;
    theirs[number].informed = handled && informed ? action.sa_sigaction : NULL;
    theirs[number].plain = handled && !informed ? action.sa_handler : NULL;
    /* The program's handler keeps its mask and flags. Without one, its calls are not interrupted.
     */
    action.sa_flags = (handled ? action.sa_flags & ~(int)SA_RESETHAND : SA_RESTART) | SA_SIGINFO;
    action.sa_sigaction = handle;
    sigaction(number, &action, NULL);
}

void signals_install(void)
{
    EACH_TRIGGER (trigger, config.of_kind[TRIGGER_SIGNAL]) {
        install(trigger->signal);
    }
}

uint64_t signals_take(void)
{
    return atomic_exchange(&arrived, 0);
}
