/* Reads the command line. What the options mean is config/command.c's to say. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/loader.h"
#include "programs/launcher/launcher.h"

static void set_variable(const char *name, const char *value)
{
    setenv(name, value, 1);
}

const struct cushim_variables own_variables = {variable, set_variable};

static void print_help(void)
{
    puts("usage: cushim-run [options] [--] COMMAND...\n"
         "       cushim-run start|stop|status [PID] [--json]\n\n"
         "Run a program and measure its GPU work, or steer one that is running.\n"
         "`cushim report DIR` reads the recording, on any machine.\n");
    EACH_OPTION (option) {
        char form[64] = "";
        append(form, sizeof form, "%s%s%s%s%s", option->letter ? option->letter : "",
               option->letter ? ", " : "", option->name, option->form == FORM_SWITCH ? "" : " ",
               option->value_name);
        printf("  %-24s%s\n", form, option->help);
    }
    char tables[HELP_BYTES];
    cushim_write_help(tables);
    printf("\nAn option that is not given comes from its variable, such as CUSHIM_START.\n\n%s",
           tables);
}

void answer_question(const char *word)
{
    if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0) {
        print_help();
    } else if (strcmp(word, "--version") == 0) {
        puts("cushim-run " CUSHIM_VERSION);
    } else {
        return;
    }
    _exit(fflush(stdout) != 0);
}

/* `attached` is the value in --start=x or -ox, if the word has one. */
static const char *option_in(const char *word, const char **attached)
{
    EACH_OPTION (option) {
        size_t length = strlen(option->name);
        if (starts_with(word, option->name) && (!word[length] || word[length] == '=')) {
            *attached = word[length] ? word + length + 1 : option->form == FORM_SWITCH ? "1" : NULL;
            return option->name;
        }
        if (option->letter && starts_with(word, option->letter)) {
            *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
            return option->name;
        }
    }
    give_up(USAGE_ERROR, "there is no option %s. `cushim-run --help` lists them.", word);
}

static const char *plugin_at(const char *given)
{
    static char path[PATH_MAX];
    if (!realpath(given, path) || !cushim_is_real_library(path)) {
        give_up(USAGE_ERROR, "there is no plugin at %s. Give the path of a shared library.", given);
    }
    return path;
}

char **read_options(char **words)
{
    size_t count = 0;
    while (words[count]) {
        count++;
    }
    const char *given[2 * count + 1];
    const char **next = given;
    bool has_plugin = false;
    while (*words && **words == '-') {
        const char *word = *words++;
        if (strcmp(word, "--") == 0) {
            break;
        }
        answer_question(word);
        const char *value = NULL;
        const char *name = *next++ = option_in(word, &value);
        if (strcmp(word, "--watch") == 0 && *words && strcmp(*words, "exact") == 0) {
            value = *words++;
        }
        *next++ = value ? value : *words ? *words++ : "";
        has_plugin |= strcmp(name, "--plugin") == 0;
    }
    *next = NULL;
    char error[ERROR_BYTES];
    if (!cushim_take_options(&own_variables, given, error)) {
        give_up(USAGE_ERROR, "%s", error);
    }
    if (has_plugin) {
        set_variable("CUSHIM_PLUGIN", plugin_at(variable("CUSHIM_PLUGIN")));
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
}
