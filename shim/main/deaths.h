/* The ways in which a process ends without running its exit handlers: _exit, and SIGTERM, SIGINT or
 * SIGHUP that it does not handle. The recording is finished first, and the process then ends as it
 * would have. */
#pragma once

/* As the recording begins, with no lock of ours held. */
void deaths_intercept(void);

/* Once process_dying_of is set, any thread that is outside the driver calls this. It finishes the
 * recording and dies of that signal. It is safe in a signal handler. */
void deaths_die(void);
/* Dies of that signal at once, if there is one. */
void deaths_resume(void);
