#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/environment.h"
#include "config/program.h"
#include "config/spelling.h"
#include "programs/launcher/launcher.h"

static void tell(const char *format, va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "cushim: %s\n", text);
}

void tell_user(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(format, arguments);
    va_end(arguments);
}

void give_up(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(format, arguments);
    va_end(arguments);
    _exit(status);
}

char *text_of(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        give_up(1, "out of memory.");
    }
    return text;
}

static void announce(void)
{
    const char *starts = variable("CUSHIM_START");
    bool by_hand = starts && strcmp(starts, "manual\n") == 0;
    if (cushim_watches(&own_variables)) {
        tell_user("the job is watched, and recorded in %s.", variable("CUSHIM_OUTPUT"));
    } else {
        tell_user("windows will be recorded in %s%s.", variable("CUSHIM_OUTPUT"),
                  by_hand ? ", once `cushim-run start` opens one" : "");
    }
    /* We are gone before the job's ranks are known, and so cannot say that none was chosen. */
    if (variable("CUSHIM_RANKS")) {
        tell_user("only ranks %s will record anything. A process with no rank counts as rank 0.",
                  variable("CUSHIM_RANKS"));
    }
}

static int launch(char **words)
{
    char **command = read_options(words);
    char text[ERROR_BYTES];
    if (command == words && strcmp(*command, "watch") == 0) {
        tell_user("this runs the program named `watch`. To watch a job, write `cushim-run --watch "
                  "COMMAND`.");
    }
    if (cushim_find_misspelt(text)) {
        tell_user("%s. It has no effect.", text);
    }
    if (prepare_libraries()) {
        prepare_output();
        announce();
    } else {
        tell_user("there is no CUDA driver (libcuda.so.1) on the library path, so the program runs "
                  "unmeasured. If there is one, set CUSHIM_REAL_LIBCUDA to it.");
    }
    /* With nobody in between, signals and the exit status are the program's own. */
    int status = cushim_explain_execute(command[0], cushim_execute(command, environ), text);
    give_up(status, "%s", text);
}

int main(int count, char **words)
{
    const char *first = count > 1 ? words[1] : "";
    bool steers = !strcmp(first, "start") || !strcmp(first, "stop") || !strcmp(first, "status");
    /* A sanitizer would report what a process this brief does not free. */
    int status = steers ? steer(first, words + 2) : launch(words + (count > 0));
    _exit(fflush(stdout) != 0 ? 1 : status);
}
