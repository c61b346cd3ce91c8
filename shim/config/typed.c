#include "config/typed.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define LARGEST (UINT64_C(1) << 62)
#define MOST_DIGITS 19
#define LONGEST_WORD 31

struct unit {
    const char *names; /* Spaces part them. A bare number has the unit whose name is empty. */
    uint64_t factor;
};

bool is_word(const char *text, size_t length, const char *word)
{
    size_t start = strspn(text, BLANKS);
    size_t end = start + strlen(word);
    return end <= length && strncasecmp(text + start, word, strlen(word)) == 0 &&
           end + strspn(text + end, BLANKS) >= length;
}

size_t edits_between(const char *known, const char *text, size_t length)
{
    size_t row[LONGEST_WORD + 1];
    size_t last = strnlen(known, LONGEST_WORD);
    for (size_t i = 0; i <= last; i++) {
        row[i] = i;
    }
    for (const char *at = text; at < text + length; at++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= last; i++) {
            size_t best = diagonal + ((known[i - 1] | ' ') != (*at | ' '));
            best = row[i] + 1 < best ? row[i] + 1 : best;
            diagonal = row[i];
            row[i] = row[i - 1] + 1 < best ? row[i - 1] + 1 : best;
        }
    }
    return row[last];
}

/* Returns 0 if no unit has that name. */
static uint64_t factor_of(const char *name, size_t length, const struct unit *units)
{
    for (; units->names; units++) {
        const char *known = units->names;
        do {
            size_t size = strcspn(known, " ");
            if (size == length && strncasecmp(known, name, length) == 0) {
                return units->factor;
            }
            known += size;
        } while (*known++);
    }
    return 0;
}

/* Reads a number and its unit, and returns what follows them, or NULL. It does not use strtod,
 * which follows the program's locale. */
static const char *read_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    text += strspn(text, BLANKS);
    size_t whole = strspn(text, DIGITS);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    if (whole + decimals == 0 || whole + decimals > MOST_DIGITS) {
        return NULL;
    }
    unsigned __int128 value = 0;
    for (const char *end = text + whole + (decimals ? decimals + 1 : 0); text < end; text++) {
        value = *text == '.' ? value : value * 10 + (unsigned)(*text - '0');
    }
    text += strspn(text, BLANKS);
    size_t length = strcspn(text, DIGITS BLANKS);
    uint64_t factor = factor_of(text, length, units);
    value *= factor;
    while (decimals--) {
        value /= 10;
    }
    *result = (uint64_t)value;
    return factor && value <= LARGEST ? text + length + strspn(text + length, BLANKS) : NULL;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    const char *rest = read_quantity(text, units, result);
    return rest && !*rest;
}

bool parse_count(const char *text, uint64_t *count)
{
    static const struct unit units[] = {{"", 1}, {"k", 1000}, {NULL, 0}};
    char plain[64] = "";
    bool fits = true;
    for (const char *at = text; *at && fits; at++) {
        bool parts_thousands = at > text && strchr(",_", *at) && strspn(at + 1, DIGITS) == 3;
        fits = parts_thousands || append(plain, sizeof plain, "%c", *at);
    }
    return fits && !strchr(plain, '.') && parse_quantity(plain, units, count) && *count > 0;
}

bool parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"", SECOND},
        {"us µs μs usec usecs microsecond microseconds", MICROSECOND},
        {"ms msec msecs millisecond milliseconds", MILLISECOND},
        {"s sec secs second seconds", SECOND},
        {"m min mins minute minutes", 60 * SECOND},
        {"h hr hrs hour hours", 3600 * SECOND},
        {NULL, 0},
    };
    if (parse_quantity(text, units, nanoseconds)) {
        return true;
    }
    /* Each part of 1m30s needs its unit, since 1h30 could mean either of two things. */
    *nanoseconds = 0;
    do {
        uint64_t part = 0;
        text = read_quantity(text, units + 1, &part);
        *nanoseconds += part;
    } while (text && *text && *nanoseconds <= LARGEST);
    return text && *nanoseconds <= LARGEST;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},
        {"B byte bytes", 1},
        {"K Ki KiB", 1 << 10},
        {"KB", 1000},
        {"M Mi MiB", 1 << 20},
        {"MB", 1000000},
        {"G Gi GiB", 1 << 30},
        {"GB", 1000000000},
        {"T Ti TiB", 1UL << 40},
        {"TB", 1000000000000},
        {NULL, 0},
    };
    return parse_quantity(text, units, bytes);
}

bool parse_factor(const char *text, uint64_t *thousandths)
{
    static const struct unit units[] = {{"", 1000}, {"x ×", 1000}, {NULL, 0}};
    return parse_quantity(text, units, thousandths);
}

bool parse_rate(const char *text, uint64_t *hertz)
{
    static const struct unit units[] = {{"", 1}, {"Hz", 1}, {"k kHz", 1000}, {NULL, 0}};
    return parse_quantity(text, units, hertz);
}

const char *split_home(const char *path, char *home)
{
    *home = '\0';
    if (*path != '~') {
        return path;
    }
    size_t length = strcspn(path, "/");
    const char *folder = length == 1 ? variable("HOME") : NULL;
    char texts[1024];
    if (!folder) {
        char user[LOGIN_NAME_MAX];
        snprintf(user, sizeof user, "%.*s", (int)length - 1, path + 1);
        struct passwd entry;
        struct passwd *found = NULL;
        if (*user) {
            getpwnam_r(user, &entry, texts, sizeof texts, &found);
        } else {
            getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found);
        }
        folder = found ? found->pw_dir : NULL;
    }
    /* As in a shell, a name that is no user's stays as it is. */
    append(home, PATH_MAX, "%s", folder ? folder : "");
    return folder ? path + length : path;
}
