/* Our rarer paths, the loader and CUPTI need far more stack than a thread or a fiber of the program
 * may have. Any thread; each `struct stack` belongs to one. */
#pragma once

#include "base/sys.h"

struct stack {
    /* Between these addresses, enough of the thread's own stack is left. */
    uintptr_t floor;
    uintptr_t span;
    struct spare *spare; /* made when it is first needed */
};

/* For the calling thread. It keeps the spare. */
void stack_measure(struct stack *stack);

static inline bool stack_is_short(const struct stack *stack)
{
    return (uintptr_t)__builtin_frame_address(0) - stack->floor >= stack->span;
}

/* Calls the function where there is room: on the spare stack, if need be. */
void stack_run(struct stack *stack, void (*run)(void *), void *argument);
