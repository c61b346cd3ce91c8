/* The options of `cushim wrap`, checked by the shim's own parser. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/loader.h"
#include "config/config.h"
#include "programs/launcher/launcher.h"

static const char HELP[] =
    "usage: cushim-run [options] [--] COMMAND...\n"
    "       cushim-run start|stop|status [PID]\n"
    "\n"
    "Run a program and measure its GPU work, or steer one that is running.\n"
    "`cushim report DIR` reads the recording, on any machine.\n"
    "\n"
    "  -o, --output DIR        where to record; may hold %p, %h, %r and %q{VAR}\n"
    "  --start TRIGGER         opens a window; the first of several wins (default: launch:1)\n"
    "  --stop TRIGGER          closes it (default: exit)\n"
    "  -y, --delay SECONDS     the same as --start time:SECONDS\n"
    "  -d, --duration SECONDS  the same as --stop time:SECONDS\n"
    "  --repeat N|forever      how many windows (default: 1; any with `manual`)\n"
    "  --measure LIST          some of gpu, calls, counters, python and external, or none\n"
    "  --metrics LIST          for counters: presets and NVIDIA's names\n"
    "  --sample-rate RATE      for counters: 100Hz to 10kHz (default: 1kHz)\n"
    "  --ranks LIST            measure only these, such as 0,3 or 0-7\n"
    "  --max-size SIZE         the most that one process writes (default: 2GiB)\n"
    "  --drain-time TIME       how long to wait for a closed window's kernels\n"
    "  --plugin LIBRARY        your own code, to call at each window's edges\n"
    "\n"
    "An option that is not given comes from its variable, such as CUSHIM_START.\n"
    "Triggers: launch:N, kernel:PATTERN[:N], call:NAME[:N], time:30s, nvtx:NAME[@DOMAIN],\n"
    "profiler, signal:USR2, file:PATH, manual, steady, step:N, slow-step:1.5x, context, exit\n";

enum form { PLAIN, START, STOP };

static const struct choice {
    const char *name;
    const char *letter;
    const char *variable;
    enum form form;
    bool is_seconds;
} choices[] = {
    {"--output", "-o", "CUSHIM_OUTPUT", PLAIN, false},
    {"--start", NULL, "CUSHIM_START", START, false},
    {"--stop", NULL, "CUSHIM_STOP", STOP, false},
    {"--delay", "-y", "CUSHIM_START", START, true},
    {"--duration", "-d", "CUSHIM_STOP", STOP, true},
    {"--repeat", NULL, "CUSHIM_REPEAT", PLAIN, false},
    {"--measure", NULL, "CUSHIM_MEASURE", PLAIN, false},
    {"--metrics", NULL, "CUSHIM_METRICS", PLAIN, false},
    {"--sample-rate", NULL, "CUSHIM_SAMPLE_RATE", PLAIN, false},
    {"--ranks", NULL, "CUSHIM_RANKS", PLAIN, false},
    {"--max-size", NULL, "CUSHIM_MAX_SIZE", PLAIN, false},
    {"--drain-time", NULL, "CUSHIM_DRAIN_TIME", PLAIN, false},
    {"--plugin", NULL, "CUSHIM_PLUGIN", PLAIN, false},
};

/* `attached` is the value in --start=x or -ox, if the word has one. */
static const struct choice *choice_for(const char *word, const char **attached)
{
    for (const struct choice *each = choices; each < choices + COUNT_OF(choices); each++) {
        size_t length = strlen(each->name);
        if (starts_with(word, each->name) && (!word[length] || word[length] == '=')) {
            *attached = word[length] ? word + length + 1 : NULL;
            return each;
        }
        if (each->letter && starts_with(word, each->letter)) {
            *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
            return each;
        }
    }
    give_up(USAGE_ERROR, "there is no option %s. `cushim-run --help` lists them.", word);
}

static void set_checked(const struct choice *choice, const char *value)
{
    char error[ERROR_BYTES];
    if (!cushim_check_variable(choice->variable, value, error)) {
        give_up(USAGE_ERROR, "%s: %s", choice->name, error);
    }
    setenv(choice->variable, value, 1);
}

static void add_trigger(const struct choice *choice, const char *value)
{
    static char *lists[STOP + 1];
    const char *rest = value + strspn(value, "0.");
    if (choice->is_seconds && *value == '0' && (!*rest || strcmp(rest, "s") == 0)) {
        return; /* as for nsys, 0 means none */
    }
    char *trigger = text_of("%s%s", choice->is_seconds ? "time:" : "", value);
    char error[ERROR_BYTES];
    if (!cushim_check_trigger(trigger, choice->form == STOP, error)) {
        give_up(USAGE_ERROR, "%s: %s", choice->name, error);
    }
    char *before = lists[choice->form];
    lists[choice->form] = text_of("%s%s\n", before ? before : "", trigger);
    free(before);
    free(trigger);
    set_checked(choice, lists[choice->form]);
}

static void set_plugin(const struct choice *choice, const char *value)
{
    char path[PATH_MAX];
    if (!realpath(value, path) || !cushim_is_real_library(path)) {
        give_up(USAGE_ERROR, "there is no plugin at %s. Give the path of a shared library.", value);
    }
    set_checked(choice, path);
}

void answer_question(const char *word)
{
    bool wants_help = strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0;
    if (wants_help || strcmp(word, "--version") == 0) {
        fputs(wants_help ? HELP : "cushim-run " CUSHIM_VERSION "\n", stdout);
        _exit(fflush(stdout) != 0);
    }
}

char **read_options(char **words)
{
    bool tunes_counters = false;
    while (*words && **words == '-') {
        const char *word = *words++;
        if (strcmp(word, "--") == 0) {
            break;
        }
        answer_question(word);
        const char *value = NULL;
        const struct choice *choice = choice_for(word, &value);
        value = value || !*words ? value : *words++;
        if (!value || !*value) {
            give_up(USAGE_ERROR, "%s is empty. Give it a value, or leave it out.", choice->name);
        }
        if (choice->form != PLAIN) {
            add_trigger(choice, value);
        } else if (strcmp(choice->name, "--plugin") == 0) {
            set_plugin(choice, value);
        } else {
            set_checked(choice, value);
        }
        tunes_counters |=
            !strcmp(choice->name, "--metrics") || !strcmp(choice->name, "--sample-rate");
    }
    const char *measures = variable("CUSHIM_MEASURE");
    if (tunes_counters && !(measures && strstr(measures, "counters"))) {
        give_up(USAGE_ERROR, "--metrics and --sample-rate need --measure gpu,counters.");
    }
    if (!*words) {
        give_up(USAGE_ERROR, "there is no command to run. Try `cushim-run python train.py`.");
    }
    return words;
}

/* Cuts a path down to the nearest folder that exists, above any placeholder. */
static const char *nearest_folder(char *path)
{
    char *cut = strchr(path, '%');
    while (cut || (access(path, F_OK) != 0 && errno == ENOENT)) {
        cut = memrchr(path, '/', cut ? (size_t)(cut - path) : strlen(path));
        if (!cut || cut == path) {
            return cut ? "/" : ".";
        }
        *cut = '\0';
        cut = NULL;
    }
    return path;
}

void prepare_output(void)
{
    for (unsigned number = 1; !variable("CUSHIM_OUTPUT"); number++) {
        char name[32] = "";
        append(name, sizeof name, "cushim-%u", number);
        if (access(name, F_OK) != 0) {
            setenv("CUSHIM_OUTPUT", name, 1);
        }
    }
    char *path = text_of("%s", variable("CUSHIM_OUTPUT"));
    char *inside = text_of("%s/.", nearest_folder(path));
    if (access(inside, W_OK | X_OK) != 0) {
        give_up(USAGE_ERROR, "cannot record into %s: %s. Give -o a folder that you can write to.",
                variable("CUSHIM_OUTPUT"), strerror(errno));
    }
    free(inside);
    free(path);
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder)) {
        setenv("CUSHIM_WORKING_FOLDER", folder, 1);
    }
}
