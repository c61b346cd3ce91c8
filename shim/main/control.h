/* The thread behind the triggers that come from outside: time, signals, files and `cushim start`.
 */
#pragma once

/* How long a client waits for places in full queues, and then for the answers. It waits at one
 * queue for longer than a tick, and then gives the next its turn. */
#define CONTROL_QUEUE_WAIT_MS 5000
#define CONTROL_TURN_MS 200
#define CONTROL_ANSWER_WAIT_MS 3000

void control_start(void);
/* In a forked child. */
void control_close(void);
