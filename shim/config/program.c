#include "config/program.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/secrets.h"
#include "config/trigger.h"
#include "config/typed.h"

#define HEAD_BYTES 128
#define VARIABLE_NAME "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Finds the executable file that execvp would try first. `path` has room for PATH_MAX. */
static bool locate(const char *program, char *path)
{
    const char *folders = variable("PATH") ? variable("PATH") : "/bin:/usr/bin";
    folders = strchr(program, '/') ? "" : folders;
    while (folders) {
        size_t length = strcspn(folders, ":");
        *path = '\0';
        if (append(path, PATH_MAX, "%.*s%s%s", (int)length, folders, length ? "/" : "", program) &&
            is_file(path) && access(path, X_OK) == 0) {
            return true;
        }
        folders = strchr(folders, ':');
        folders = folders ? folders + 1 : NULL;
    }
    return false;
}

static bool is_python(const char *program)
{
    const char *dot = strrchr(program, '.');
    return dot && strcmp(dot, ".py") == 0;
}

/* `head` gets the file's first line, as far as it fits in HEAD_BYTES. False for a binary file. */
static bool read_first_line(const char *path, char *head)
{
    size_t size = read_file(path, head, HEAD_BYTES - 1);
    head[size] = '\0';
    size_t length = strcspn(head, "\n");
    bool is_text = length == size || head[length];
    head[length] = '\0';
    return is_text;
}

int cushim_execute(char *const *words, char *const *environment)
{
    char path[PATH_MAX];
    char head[HEAD_BYTES];
    /* execvpe would give these to sh too, which would run whatever lines of theirs it could. */
    if (locate(words[0], path) && (is_python(path) || !read_first_line(path, head))) {
        execve(path, words, environment);
    } else {
        execvpe(words[0], words, environment);
    }
    return errno;
}

static bool is_unit(const char *word)
{
    char amount[HEAD_BYTES] = "";
    uint64_t unused;
    return *word && !strpbrk(word, DIGITS) && append(amount, sizeof amount, "1 %s", word) &&
           (parse_duration(amount, &unused) || parse_size(amount, &unused));
}

static void add_cure(const char *program, const char *shown, int error, char *text)
{
    char path[PATH_MAX];
    char head[HEAD_BYTES];
    size_t name = strspn(program, VARIABLE_NAME);
    bool found = locate(program, path);
    if (found && read_first_line(path, head) && starts_with(head, "#!") && strchr(head, '\r')) {
        append(text, ERROR_BYTES, "Its lines end as on Windows. Convert them, as dos2unix does.");
    } else if (is_python(program) && is_file(program)) {
        append(text, ERROR_BYTES, "Did you mean `python %s`?", shown);
    } else if (found) {
        append(text, ERROR_BYTES, "Check its #! line, and that it is built for this machine.");
    } else if (is_file(program) && error == ENOENT) {
        append(text, ERROR_BYTES, "Did you mean ./%s?", shown);
    } else if (is_file(program)) {
        append(text, ERROR_BYTES, "Make it executable with chmod +x, or name its interpreter.");
    } else if (name && program[name] == '=') {
        append(text, ERROR_BYTES,
               "To set a variable, put it before cushim, or write `env %.*s=... COMMAND`.",
               (int)name, program);
    } else if (is_unit(program)) {
        append(text, ERROR_BYTES, "If it is an option's unit, join it to the number, as in 30%s.",
               shown);
    } else if (strpbrk(program, BLANKS)) {
        append(text, ERROR_BYTES,
               "It was given as one word. Leave out the quotes, or put `sh -c` before it.");
    } else {
        append(text, ERROR_BYTES, "Give a program on PATH, or its path, after the options.");
    }
}

int cushim_explain_execute(const char *program, int error, char *text)
{
    char shown[ERROR_BYTES / 4];
    cushim_mask_secrets(program, strlen(program), shown, sizeof shown);
    *text = '\0';
    append(text, ERROR_BYTES, "cannot run '%s': %s. ", shown,
           error == ENOENT ? "not found" : strerror(error));
    add_cure(program, shown, error, text);
    return error == ENOENT ? 127 : 126;
}
